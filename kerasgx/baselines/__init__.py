"""Ordinary models to set beside a network, to show whether it earned its keep."""
