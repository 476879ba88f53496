"""The path integral, and a model as a function of gates."""
