"""Keras layers that turn a schema's arrays into features, and hold an explanation's gates."""
