"""Graph layers for any Keras model."""

from kerasgx.layers.graph_attention import GraphAttention
from kerasgx.layers.graph_convolution import GraphConvolution
from kerasgx.layers.graph_pooling import GraphPooling
from kerasgx.layers.neighbours import EdgeScores

__all__ = ["EdgeScores", "GraphAttention", "GraphConvolution", "GraphPooling"]
