"""What an export computes: its inputs, their checks, and its outputs."""
