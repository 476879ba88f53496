"""Measures of how far to trust an explanation."""
