"""The two forms of a graph, behind the few operations that message passing needs.

A layer states its rule once, in terms of `at_sources`, `at_targets`, `softmax` and `aggregate`.
Node tensors are `(..., N, heads, units)` or `(..., N, heads)`. Edge tensors lead with
`(..., N, N)` for an adjacency matrix and with `(E,)` for an edge list.
"""

from typing import NamedTuple

import tensorflow as tf
from keras import ops

from kerasgx.layers.groups import Axis, Segments, masked_softmax
from kerasgx.layers.internals import under_xla
from kerasgx.layers.xla import Tensor, weighted_sum


class EdgeScores(NamedTuple):
    """Attention over an edge list: one row for each distinct edge, added self-loops included.

    Example:
        >>> layer, edges = gx.layers.GraphAttention(4), np.array([[0, 2], [1, 2]])
        >>> _, attention = layer(np.ones((3, 2)), edges=edges, return_attention_scores=True)
        >>> attention.scores.numpy().tolist()
        [[0.5], [0.5]]
    """

    edges: Tensor
    """`(E, 2)` rows of (source, target); for a batch, `(E, 3)` rows of (graph, source, target)."""
    scores: Tensor
    """`(E, heads)`."""


class Adjacency:
    """A graph, or a batch of graphs, whose row i marks the nodes that node i attends to."""

    def __init__(self, adjacency: Tensor, node_mask: Tensor | None, self_loops: bool) -> None:
        self._given = present = ops.cast(adjacency, "bool")
        if self_loops:
            nodes = ops.arange(ops.shape(adjacency)[-1])
            present = ops.logical_or(present, ops.equal(nodes[:, None], nodes))
        if node_mask is not None:
            both_real = ops.logical_and(node_mask[..., :, None], node_mask[..., None, :])
            present = ops.logical_and(present, both_real)
        self._node_axis = len(adjacency.shape) - 2
        self.present = present[..., None]
        self.gates: Tensor | None = None
        """`(..., N, N)` factors of the messages, by which explanations turn edges down."""

    def ends(self) -> tuple[Tensor, Tensor, Tensor]:
        """The graph, source and target of each entry, in the shape of `gates`."""
        shape = tf.shape(self.present)[:-1]
        places = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)
        return places // shape[-1] ** 2, places % shape[-1], places // shape[-1] % shape[-1]

    def at_sources(self, nodes: Tensor) -> Tensor:
        return ops.expand_dims(nodes, self._node_axis)

    def at_targets(self, nodes: Tensor) -> Tensor:
        return ops.expand_dims(nodes, self._node_axis + 1)

    def align(self, edge_features: Tensor) -> Tensor:
        """The caller's edge features, with zeros for added self-loops."""
        return ops.where(self._given[..., None], edge_features, 0)

    def degrees(self) -> Tensor:
        """`(..., N, 1)`: how many neighbours each node aggregates."""
        return ops.sum(ops.cast(self.present, "float32"), axis=-2)

    def softmax(self, scores: Tensor) -> Tensor:
        return masked_softmax(scores, self.present, Axis(-2))

    def aggregate(self, weights: Tensor, nodes: Tensor, edge_terms: Tensor | None = None) -> Tensor:
        """Each target's weighted sum of its sources' `nodes` (plus `edge_terms`)."""
        if self.gates is not None:
            weights *= ops.cast(self.gates, weights.dtype)[..., None]
        total = ops.einsum("...tsh,...shu->...thu", weights, nodes)
        if edge_terms is not None:
            total += ops.sum(weights[..., None] * edge_terms, axis=-3)
        return total

    def report(self, weights: Tensor) -> Tensor:
        return ops.moveaxis(weights, -1, self._node_axis)


class EdgeList:
    """A graph as (source, target) rows. A batch is treated as one graph of `B * N` nodes.

    The constructor trusts its arguments: in range, no present edge twice and, if `is_sorted`, in
    the order of their targets. Models that check their data once build it directly and pass it as
    `edges=`; all else goes through `from_pairs`.
    """

    def __init__(
        self,
        sources: Tensor,
        targets: Tensor,
        node_shape: tuple[Tensor, ...],
        present: Tensor | None = None,
        feature_rows: Tensor | None = None,
        is_sorted: bool = False,
    ) -> None:
        self.gates: Tensor | None = None
        """`(E,)` factors of the messages, by which explanations turn edges down."""
        self.whole_degrees: Tensor | None = None
        """For part of a larger graph: what `degrees` gives there."""
        self.sources, self.targets = sources, targets
        self._node_shape = node_shape
        self._num_nodes = node_shape[0] if len(node_shape) == 1 else node_shape[0] * node_shape[1]
        self._feature_rows = feature_rows
        self._by_target = Segments(targets, self._num_nodes, is_sorted)
        self.present = (ops.ones_like(sources, "bool") if present is None else present)[:, None]

    @classmethod
    def _from_padded(cls, edges: Tensor, node_shape: tuple[Tensor, ...]) -> "EdgeList":
        """Takes `(E, 2)` or `(B, E, 2)` pairs in which `(-1, -1)` is padding."""
        present = ops.reshape(edges[..., 0] >= 0, (-1,))
        edges = ops.maximum(edges, 0)
        if len(node_shape) == 2:
            edges += (ops.arange(node_shape[0], dtype="int32") * node_shape[1])[:, None, None]
        edges = ops.reshape(edges, (-1, 2))
        return cls(edges[:, 0], edges[:, 1], node_shape, present)

    @classmethod
    def from_pairs(
        cls,
        edges: Tensor,
        node_shape: tuple[Tensor, ...],
        node_mask: Tensor | None,
        self_loops: bool,
    ) -> "EdgeList":
        """Adds self-loops, and masks repeated edges and those that touch a masked node."""
        given = cls._from_padded(ops.cast(edges, "int32"), node_shape)
        sources, targets, present = given.sources, given.targets, given.present[:, 0]
        if self_loops:
            nodes = ops.arange(given._num_nodes, dtype="int32")
            sources, targets = ops.concatenate([sources, nodes]), ops.concatenate([targets, nodes])
            present = ops.concatenate([present, ops.ones_like(nodes, "bool")])
        if node_mask is not None:
            real = ops.reshape(node_mask, (-1,))
            present = present & ops.take(real, sources) & ops.take(real, targets)

        # Sorting brings repeats together without a shape that depends on the data (XLA).
        keys = ops.cast(targets, "int64") * ops.cast(given._num_nodes, "int64")
        keys = ops.where(present, keys + ops.cast(sources, "int64"), -1)
        order = ops.argsort(keys)
        keys = ops.take(keys, order)
        first = ops.not_equal(keys, ops.pad(keys, [[1, 0]], constant_values=-1)[:-1])
        return cls(ops.take(sources, order), ops.take(targets, order), node_shape, first, order)

    def _flatten(self, nodes: Tensor) -> Tensor:
        return ops.reshape(nodes, (self._num_nodes, *nodes.shape[len(self._node_shape) :]))

    def _sum_at_targets(self, edge_values: Tensor) -> Tensor:
        total = self._by_target.sum(edge_values)
        return ops.reshape(total, (*self._node_shape, *edge_values.shape[1:]))

    def at_sources(self, nodes: Tensor) -> Tensor:
        return tf.gather(self._flatten(nodes), self.sources)

    def at_targets(self, nodes: Tensor) -> Tensor:
        return tf.gather(self._flatten(nodes), self.targets)

    def align(self, edge_features: Tensor) -> Tensor:
        """The caller's edge features in this list's order, with zeros for added self-loops."""
        rows = ops.reshape(edge_features, (-1, edge_features.shape[-1]))
        if self._feature_rows is not None:
            added = ops.minimum(self._feature_rows, ops.shape(rows)[0])
            rows = ops.take(ops.pad(rows, [[0, 1], [0, 0]]), added, axis=0)
        return ops.where(self.present, rows, 0)

    def degrees(self) -> Tensor:
        """`(..., N, 1)`: how many neighbours each node aggregates."""
        if self.whole_degrees is not None:
            return self.whole_degrees
        return self._sum_at_targets(ops.cast(self.present, "float32"))

    def softmax(self, scores: Tensor) -> Tensor:
        return masked_softmax(scores, self.present, self._by_target)

    def aggregate(self, weights: Tensor, nodes: Tensor, edge_terms: Tensor | None = None) -> Tensor:
        """Each target's weighted sum of its sources' `nodes` (plus `edge_terms`)."""
        if self.gates is not None:
            weights *= ops.cast(self.gates, weights.dtype)[:, None]
        if (
            edge_terms is None
            and under_xla()
            and weights.shape[0]
            and nodes.shape.is_fully_defined()
        ):
            total = weighted_sum(weights, self._flatten(nodes), self.sources, self.targets)
            return ops.reshape(total, nodes.shape)
        messages = self.at_sources(nodes)
        if edge_terms is not None:
            messages += edge_terms
        return self._sum_at_targets(ops.expand_dims(weights, -1) * messages)

    def ends(self) -> tuple[Tensor, Tensor, Tensor]:
        """The graph, source and target of each entry, in the shape of `gates`."""
        size = self._node_shape[-1]
        return self.targets // size, self.sources % size, self.targets % size

    def report(self, weights: Tensor) -> EdgeScores:
        columns = self.ends() if len(self._node_shape) == 2 else (self.sources, self.targets)
        rows = tf.where(self.present[:, 0])[:, 0]
        return EdgeScores(
            ops.take(ops.stack(list(columns), axis=1), rows, axis=0),
            ops.take(weights, rows, axis=0),
        )


Neighbours = Adjacency | EdgeList
