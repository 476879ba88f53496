"""A user's files as what training and questions take: labels, texts, tables and graphs."""
