"""The zoo: Keras models that take raw data, and that `gx.explain` can explain."""

from kerasgx.models.text_graph_classifier import TextGraphClassifier

__all__ = ["TextGraphClassifier"]
