"""The path integral, and a model as a function of gates."""

FIRST_STEPS = 8
"""The steps that every example gets. It is here so that reading it imports no TensorFlow."""
