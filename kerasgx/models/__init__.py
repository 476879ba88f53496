"""The zoo: Keras models that take raw data, and that `gx.explain` can explain."""

from kerasgx.models.graph_classifier import GraphClassifier
from kerasgx.models.node_classifier import NodeClassifier
from kerasgx.models.table_classifier import TableClassifier
from kerasgx.models.text_attention_classifier import TextAttentionClassifier
from kerasgx.models.text_graph_classifier import TextGraphClassifier

__all__ = [
    "GraphClassifier",
    "NodeClassifier",
    "TableClassifier",
    "TextAttentionClassifier",
    "TextGraphClassifier",
]
