"""Each form in which graphs reach a model, and the one form in which they reach its network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import tensorflow as tf
from keras import ops

from kerasgx.encoders.encoder import Encoder, Tensors
from kerasgx.graphs.edge_scaling import EdgeScaling
from kerasgx.graphs.schema import GraphSchema
from kerasgx.layers.operations.neighbours import EdgeList, Tensor
from kerasgx.layers.operations.sparse_features import Slices, SparseFeatures


@dataclass(frozen=True)
class EncodedGraph:
    """Nodes and their links, and which answers are wanted."""

    features: Tensor | SparseFeatures
    links: dict[str, Any]
    """The arguments of a graph layer: `edges`, or `adjacency` and `mask`."""
    rows: Tensor | None = None
    """The nodes or graphs to answer for, in an array of any shape. None means all of them."""
    real_nodes: Tensor | None = None
    """If nodes are padded, the flat positions of the real ones. `rows` counts only those."""
    graph_ids: Tensor | None = None
    num_graphs: Tensor | None = None


def edge_list(
    scaling: EdgeScaling,
    ends: Sequence[Tensor],
    data: Tensor,
    count: Tensor,
    is_sorted: bool = True,
) -> EdgeList:
    """Makes an `EdgeList` of `ends`, (sources, targets), with their scaled features and weights."""
    edges = EdgeList(ends[0], ends[1], (count,), is_sorted=is_sorted)
    if scaling.num_values:
        edges.features = data[:, : scaling.num_values]
    if scaling.weighted:
        edges.weights = data[:, -1:]
    return edges


def _edges_of(batch: Any, scaling: EdgeScaling, count: Tensor) -> EdgeList:
    return edge_list(scaling, (batch.sources, batch.targets), batch.edge_data, count)


class WholeGraph(NamedTuple):
    """A whole graph with dense features, whose edges are sorted by target."""

    features: Tensor
    sources: Tensor
    targets: Tensor
    edge_data: Tensor
    rows: Tensor

    def encoded(self, scaling: EdgeScaling) -> EncodedGraph:
        """The network's input."""
        edges = _edges_of(self, scaling, self.features.shape[0])
        return EncodedGraph(self.features, {"edges": edges}, self.rows)


class SparseGraph(NamedTuple):
    """A whole graph whose features are mostly zeros, and whose edges are sorted by target."""

    slices: tuple[Slices, ...]
    """The features by row and, for training, by column too."""
    size: Tensor
    """An empty `(nodes, features, 0)` array, because XLA needs these numbers before it runs."""
    sources: Tensor
    targets: Tensor
    edge_data: Tensor
    rows: Tensor

    def encoded(self, scaling: EdgeScaling) -> EncodedGraph:
        """The network's input."""
        num_nodes, num_features, _ = self.size.shape
        features = SparseFeatures((num_nodes, num_features), *self.slices)
        return EncodedGraph(features, {"edges": _edges_of(self, scaling, num_nodes)}, self.rows)


class PaddedGraphs(NamedTuple):
    """Graphs as padded adjacency matrices."""

    features: Tensor
    adjacency: Tensor
    mask: Tensor
    real_nodes: Tensor
    rows: Tensor

    def encoded(self, scaling: EdgeScaling) -> EncodedGraph:
        """The network's input."""
        links = {"adjacency": self.adjacency, "mask": self.mask}
        return EncodedGraph(self.features, links, self.rows, self.real_nodes)


class GraphBlock(NamedTuple):
    """Some nodes of a large graph, with all of their edges or a sample."""

    features: Tensor
    sources: Tensor
    targets: Tensor
    edge_data: Tensor
    edge_factors: Tensor
    """How many edges of the whole graph each sampled edge stands for."""
    degrees: Tensor
    """Each node's degree in the whole graph."""
    rows: Tensor

    def encoded(self, scaling: EdgeScaling) -> EncodedGraph:
        """The network's input."""
        edges = _edges_of(self, scaling, tf.size(self.degrees))
        edges.whole_degrees, edges.gates = self.degrees[:, None], self.edge_factors
        return EncodedGraph(self.features, {"edges": edges}, self.rows)


class JoinedGraphs(NamedTuple):
    """Small graphs joined into one by `GraphSet.batch`. A last, spare graph may pad the batch."""

    features: Tensor
    sources: Tensor
    targets: Tensor
    edge_data: Tensor
    graph_ids: Tensor
    node_counts: Tensor

    def encoded(self, scaling: EdgeScaling) -> EncodedGraph:
        """The network's input."""
        edges = _edges_of(self, scaling, ops.shape(self.features)[0])
        count = ops.shape(self.node_counts)[0]
        return EncodedGraph(
            self.features, {"edges": edges}, tf.range(count), None, self.graph_ids, count + 1
        )


GraphBatch = WholeGraph | SparseGraph | PaddedGraphs | GraphBlock | JoinedGraphs


class GraphEncoder(Encoder):
    """The encoder of whole graphs. Its gates are on the edges, and on all features."""

    def __init__(self, schema: GraphSchema) -> None:
        super().__init__()
        self.schema = schema
        self.built = True

    def call(self, batch: GraphBatch, training: bool = False) -> EncodedGraph:
        return batch.encoded(self.schema.edge_scaling)

    def scaled(self, features: Tensor) -> Tensor:
        """Applies the schema's `scaling` to a tensor whose last axis is the features."""
        scaling = self.schema.scaling
        if scaling.method == "rows":
            return tf.math.divide_no_nan(features, tf.reduce_sum(tf.abs(features), -1, True))
        return scaling.standardised(features) if scaling.method else features

    @property
    def field_spec(self) -> dict[str, tf.TensorSpec]:
        """The tensors of a padded batch of `Field`s, which explanations and exports work on."""
        return {
            "features": tf.TensorSpec((None, None, self.schema.scaling.num_features)),
            "edges": tf.TensorSpec((None, None, 2), "int32"),
            "edge_data": tf.TensorSpec((None, None, self.schema.edge_scaling.width)),
            "degrees": tf.TensorSpec((None, None)),
            "real": tf.TensorSpec((None, None), "bool"),
            "focus": tf.TensorSpec((None,), "int32"),
        }

    @staticmethod
    def unpadded(fields: Tensors) -> tuple[Tensor, Tensor]:
        """The places of the real nodes and of the real edges, in the order that layers see them."""
        return tf.where(fields["real"]), tf.where(fields["edges"][..., 0] >= 0)

    @staticmethod
    def node_rows(fields: Tensors) -> Tensor:
        """`(B, N)`: where layers see each node. Padding repeats its graph's last real node."""
        real = tf.cast(fields["real"], "int32")
        return tf.reshape(tf.cumsum(tf.reshape(real, [-1])) - 1, tf.shape(real))

    def encode_fields(self, fields: Tensors, edge_gates: Tensor | None = None) -> EncodedGraph:
        """Joins padded fields into one graph without the padding, which can be most of a batch.

        Added self-loops come after the other edges, and have no gates.
        """
        nodes, listed = self.unpadded(fields)
        sizes = tf.reduce_sum(tf.cast(fields["real"], "int32"), axis=1)
        firsts = tf.gather(tf.cumsum(sizes, exclusive=True), listed[:, :1])
        sources, targets = tf.unstack(tf.gather_nd(fields["edges"], listed) + firsts, axis=1)
        count = tf.shape(nodes)[0]
        loops = tf.range(count if self.schema.self_loops else 0)
        ends, scaling = (
            [tf.concat([x, loops], 0) for x in (sources, targets)],
            self.schema.edge_scaling,
        )
        data = None
        if scaling.width:
            of_loops = tf.tile(scaling.of_a_loop[None], (tf.size(loops), 1))
            data = tf.concat([tf.gather_nd(fields["edge_data"], listed), of_loops], 0)
        edges = edge_list(scaling, ends, data, count, is_sorted=False)
        edges.whole_degrees = tf.gather_nd(fields["degrees"], nodes)[:, None]
        if edge_gates is not None:
            edges.gates = tf.concat([tf.gather_nd(edge_gates, listed), tf.ones(tf.shape(loops))], 0)
        return EncodedGraph(
            tf.gather_nd(fields["features"], nodes),
            {"edges": edges},
            graph_ids=tf.cast(nodes[:, 0], "int32"),
            num_graphs=tf.size(sizes),
        )

    def read_from(self, fields: Tensors) -> Tensor:
        """`(B, N)`: 1 at the nodes that each answer is read from."""
        return tf.cast(fields["real"], "float32")


class NodeEncoder(GraphEncoder):
    """The encoder for answers about nodes: a field's `focus` or, with none, all of its nodes."""

    def encode_fields(self, fields: Tensors, edge_gates: Tensor | None = None) -> EncodedGraph:
        rows = self.node_rows(fields)
        if "focus" in fields:
            rows = tf.gather(rows, fields["focus"], batch_dims=1)
        return replace(super().encode_fields(fields, edge_gates), rows=rows)

    def read_from(self, fields: Tensors) -> Tensor:
        return tf.one_hot(fields["focus"], tf.shape(fields["real"])[1])
