"""Keras layers that turn features into raw outputs. None knows what the outputs mean."""
