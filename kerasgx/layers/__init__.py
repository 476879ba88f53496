"""Graph and sequence layers for any Keras model."""

from kerasgx.layers.bilstm import BiLSTM
from kerasgx.layers.graph_attention import GraphAttention
from kerasgx.layers.graph_convolution import GraphConvolution
from kerasgx.layers.graph_isomorphism import GraphIsomorphism
from kerasgx.layers.graph_pooling import GraphPooling
from kerasgx.layers.operations.neighbours import EdgeScores
from kerasgx.layers.seq_self_attention import SeqSelfAttention
from kerasgx.layers.transformer import Transformer

__all__ = [
    "BiLSTM",
    "EdgeScores",
    "GraphAttention",
    "GraphConvolution",
    "GraphIsomorphism",
    "GraphPooling",
    "SeqSelfAttention",
    "Transformer",
]
