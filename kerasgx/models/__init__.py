"""The zoo: Keras models that take raw data, and that `gx.explain` can explain."""

from kerasgx.models.graph import GraphClassifier, GraphRegressor
from kerasgx.models.link import LinkPredictor
from kerasgx.models.model import Model
from kerasgx.models.node import NodeClassifier, NodeRegressor
from kerasgx.models.table import TableClassifier, TableRegressor
from kerasgx.models.text_attention import TextAttentionClassifier, TextAttentionRegressor
from kerasgx.models.text_default import TextClassifier, TextRegressor
from kerasgx.models.text_graph import TextGraphClassifier, TextGraphRegressor

__all__ = [
    "GraphClassifier",
    "GraphRegressor",
    "LinkPredictor",
    "Model",
    "NodeClassifier",
    "NodeRegressor",
    "TableClassifier",
    "TableRegressor",
    "TextAttentionClassifier",
    "TextAttentionRegressor",
    "TextClassifier",
    "TextGraphClassifier",
    "TextGraphRegressor",
    "TextRegressor",
]
