"""Graphs, and converters from other libraries. Nothing here imports TensorFlow."""

from kerasgx.graphs.graph import Graph

__all__ = ["Graph"]
