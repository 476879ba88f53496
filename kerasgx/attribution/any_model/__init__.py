"""Integrated gradients for a Keras model that is not from the zoo."""
