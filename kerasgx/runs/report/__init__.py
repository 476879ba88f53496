"""What a report says: its verdict, its sections, and its examples."""
