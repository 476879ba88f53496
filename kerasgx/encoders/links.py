"""The form in which a graph and pairs of its nodes reach a model of links."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.encoders.graphs import EncodedGraph, GraphEncoder, SparseGraph, WholeGraph
from kerasgx.graphs.link_schema import LinkSchema
from kerasgx.layers.operations.neighbours import Tensor
from kerasgx.layers.operations.sparse_features import Slices


class Rivals(NamedTuple):
    """Random nodes, above which each pair's second node is to be ranked."""

    nodes: Tensor
    anchors: Tensor
    """The nodes that are scored against the random ones."""
    anchor_of: Tensor
    """For each pair, the position of its first node among the `anchors`."""


class LinkBatch(NamedTuple):
    """A whole graph, whose `rows` are pairs. Each of the lists has one item or none."""

    graph: WholeGraph | SparseGraph
    node_numbers: list[Tensor]
    shown_edges: list[Tensor]
    """Marks the edges that carry messages in this step."""
    rivals: list[Rivals]
    slices: list[Slices]
    """The adjacency, whose values are the edges' rows counted from 1."""


@dataclass(frozen=True)
class EncodedPairs:
    """A graph whose `rows` end in an axis of two nodes."""

    graph: EncodedGraph
    node_numbers: Tensor | None
    node_gates: Tensor | float = 1.0
    rivals: Rivals | None = None
    slices: Slices | None = None


class LinkEncoder(GraphEncoder):
    """The encoder for answers about links. A field's `focus` is a pair of nodes, or several."""

    schema: LinkSchema

    def call(self, batch: LinkBatch, training: bool = False) -> EncodedPairs:  # type: ignore[override]
        graph = batch.graph.encoded(self.schema.edge_scaling)
        for shown in batch.shown_edges:
            graph.links["edges"].present = shown[:, None]
        lists = batch.node_numbers, batch.rivals, batch.slices
        numbers, rivals, slices = (next(iter(one), None) for one in lists)
        return EncodedPairs(graph, numbers, rivals=rivals, slices=slices)

    def scaled(self, features: Tensor) -> Tensor:
        # A last feature of ones is the gate of each known node's own embedding.
        added = [(0, 0), (0, 0), (0, 1 if self.schema.known_nodes else 0)]
        return tf.pad(super().scaled(features), added, constant_values=1)

    @property
    def field_spec(self) -> dict[str, tf.TensorSpec]:
        spec = super().field_spec | {"focus": tf.TensorSpec((None, 2), "int32")}
        if not self.schema.known_nodes:
            return spec
        return spec | {
            "features": tf.TensorSpec((None, None, self.schema.scaling.num_features + 1)),
            "node_numbers": tf.TensorSpec((None, None), "int32"),
        }

    def encode_fields(self, fields: Tensors, edge_gates: Tensor | None = None) -> Any:
        graph = super().encode_fields(fields, edge_gates)
        rows = tf.gather(self.node_rows(fields), fields["focus"], batch_dims=1)
        if not self.schema.known_nodes:
            return EncodedPairs(EncodedGraph(graph.features, graph.links, rows), None)
        numbers = tf.gather_nd(fields["node_numbers"], self.unpadded(fields)[0])
        features, gates = tf.split(graph.features, [self.schema.scaling.num_features, 1], axis=1)
        return EncodedPairs(EncodedGraph(features, graph.links, rows), numbers, gates)
