"""The two forms of a graph, behind the few operations that message passing needs.

A layer states its rule once, in terms of `at_sources`, `at_targets`, `softmax` and `aggregate`.
Node tensors are `(..., N, heads, units)` or `(..., N, heads)`. Edge tensors lead with
`(..., N, N)` for an adjacency matrix and with `(E,)` for an edge list.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import tensorflow as tf
from keras import ops

from kerasgx.layers.internals import under_xla
from kerasgx.layers.operations.groups import MASKED_SCORE, Axis, Segments, masked_softmax, widen
from kerasgx.layers.operations.xla import Tensor, weighted_sum


class EdgeScores(NamedTuple):
    """Attention over an edge list: one row for each edge that counts, added self-loops included.

    Example:
        >>> layer, edges = gx.layers.GraphAttention(4), np.array([[0, 2], [1, 2]])
        >>> _, attention = layer(np.ones((3, 2)), edges=edges, return_attention_scores=True)
        >>> attention.scores.numpy().tolist()
        [[0.5], [0.5]]
    """

    edges: Tensor
    """`(E, 2)` rows of (source, target); for a batch, `(E, 3)` rows of (graph, source, target)."""
    scores: Tensor
    """`(E, heads)`: each head's attention weight for each edge."""


class Neighbours(ABC):
    """A graph, with what its edges carry. Edge tensors here end in an axis of size 1 or more."""

    present: Tensor
    features: Tensor | None = None
    weights: Tensor | None = None
    gates: Tensor | None = None
    """Factors of the messages, without the last axis. Explanations turn edges down by them."""
    whole_degrees: Tensor | None = None
    """The nodes' degrees in a larger graph, if this one is a part of it."""
    _by_target: Axis | Segments

    def carry(self, features: Tensor | None, weights: Tensor | None, dtype: str) -> None:
        """Takes a caller's edge data. An added self-loop has no features, and a weight of 1."""
        if features is not None:
            self.features = self._align(ops.cast(features, dtype), 0)
        if weights is not None:
            self.weights = self._align(ops.cast(weights, "float32")[..., None], 1)

    def strengths(self, dtype: str = "float32") -> Tensor:
        """Each edge's weight, which is 1 if it has none, and 0 if it is absent."""
        present = ops.cast(self.present, dtype)
        return present if self.weights is None else present * ops.cast(self.weights, dtype)

    def degrees(self) -> Tensor:
        """`(..., N, 1)`: the total weight of each node's incoming edges, whatever their gates."""
        if self.whole_degrees is not None:
            return self.whole_degrees
        return self._per_node(self._by_target.sum(self.strengths()))

    def softmax(self, scores: Tensor) -> Tensor:
        """Shares of each target's attention, in which an edge counts as often as its weight."""
        if self.weights is None:
            return masked_softmax(scores, self.present, self._by_target)
        counts = self.weights > 0
        weighted = widen(scores) + ops.log(ops.where(counts, self.weights, 1))
        shares = masked_softmax(weighted, self.present & counts, self._by_target)
        return ops.cast(shares, scores.dtype)

    def sum(self, messages: Tensor) -> Tensor:
        """Each target's sum of `(edges, units)` messages, each times its weight and its gate."""
        factors = self._gated(self.strengths(messages.dtype))
        return self._per_node(self._by_target.sum(factors * messages))

    def sum_of_sources(self, nodes: Tensor, weights: Tensor | None = None) -> Tensor:
        """Gives `sum(at_sources(nodes))`, where possible without a tensor of messages."""
        weights = self.strengths(nodes.dtype) if weights is None else weights
        return ops.squeeze(self.aggregate(weights, ops.expand_dims(nodes, -2)), -2)

    def as_mean(self, sums: Tensor) -> Tensor:
        """Divides each node's sum of messages by the total weight of its incoming edges."""
        degrees = self.degrees()
        return sums * ops.cast(1 / ops.where(degrees > 0, degrees, 1), sums.dtype)

    def max(self, messages: Tensor) -> Tensor:
        """Each target's largest message in each unit, weighted and gated; zeros with no edges."""
        weighted = widen(self._gated(self.strengths(messages.dtype)) * messages)
        largest = self._by_target.max(ops.where(self.present, weighted, MASKED_SCORE))
        has_edges = self._by_target.sum(ops.cast(self.present, "float32")) > 0
        return ops.cast(self._per_node(ops.where(has_edges, largest, 0)), messages.dtype)

    def _gated(self, weights: Tensor) -> Tensor:
        if self.gates is None:
            return weights
        return weights * ops.cast(self.gates, weights.dtype)[..., None]

    def _per_node(self, rows: Tensor) -> Tensor:
        """Reshapes one row for each target to the shape of the nodes."""
        return rows

    @abstractmethod
    def _align(self, values: Tensor, of_added_loops: float) -> Tensor:
        """Arranges a caller's values for each edge as an edge tensor."""

    @abstractmethod
    def at_sources(self, nodes: Tensor) -> Tensor:
        """Gives each edge the row of `nodes` for its source."""

    @abstractmethod
    def at_targets(self, nodes: Tensor) -> Tensor:
        """Gives each edge the row of `nodes` for its target."""

    @abstractmethod
    def aggregate(self, weights: Tensor, nodes: Tensor, edge_terms: Tensor | None = None) -> Tensor:
        """Each target's weighted sum of its sources' `nodes` (plus `edge_terms`), head by head."""

    @abstractmethod
    def report(self, weights: Tensor) -> Tensor | EdgeScores:
        """Puts attention weights in the form that a layer returns."""


class Adjacency(Neighbours):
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
        self.present, self._by_target = present[..., None], Axis(-2)

    def ends(self) -> tuple[Tensor, Tensor, Tensor]:
        """The graph, source and target of each entry, in the shape of `gates`."""
        shape = tf.shape(self.present)[:-1]
        places = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)
        return places // shape[-1] ** 2, places % shape[-1], places // shape[-1] % shape[-1]

    def at_sources(self, nodes: Tensor) -> Tensor:
        return ops.expand_dims(nodes, self._node_axis)

    def at_targets(self, nodes: Tensor) -> Tensor:
        return ops.expand_dims(nodes, self._node_axis + 1)

    def _align(self, values: Tensor, of_added_loops: float) -> Tensor:
        return ops.where(self._given[..., None], values, of_added_loops)

    def aggregate(self, weights: Tensor, nodes: Tensor, edge_terms: Tensor | None = None) -> Tensor:
        weights = self._gated(weights)
        total = ops.einsum("...tsh,...shu->...thu", weights, nodes)
        if edge_terms is not None:
            total += ops.sum(weights[..., None] * edge_terms, axis=-3)
        return total

    def report(self, weights: Tensor) -> Tensor:
        return ops.moveaxis(weights, -1, self._node_axis)


class EdgeList(Neighbours):
    """A graph as (source, target) rows. A batch is treated as one graph of `B * N` nodes.

    The constructor trusts that the edges are in range and, if `is_sorted`, in the order of their
    targets. Models that check their data once build it directly and pass it as `edges=`; all else
    goes through `from_pairs`.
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
        self.sources, self.targets = sources, targets
        self._node_shape = node_shape
        self._num_nodes = node_shape[0] if len(node_shape) == 1 else node_shape[0] * node_shape[1]
        self._feature_rows = feature_rows
        self._by_target = Segments(targets, self._num_nodes, is_sorted)
        self.present = (ops.ones_like(sources, "bool") if present is None else present)[:, None]

    @classmethod
    def _from_padded(cls, edges: Tensor, node_shape: tuple[Tensor, ...]) -> EdgeList:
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
        are_parallel: bool = False,
    ) -> EdgeList:
        """Adds the self-loops that are missing, and masks edges that touch a masked node.

        A repeated edge counts once, unless the rows `are_parallel` edges.
        """
        given = cls._from_padded(ops.cast(edges, "int32"), node_shape)
        sources, targets, present = given.sources, given.targets, given.present[:, 0]
        if self_loops:
            nodes = ops.arange(given._num_nodes, dtype="int32")
            is_loop = ops.cast(present & ops.equal(sources, targets), "float32")
            loops = tf.math.unsorted_segment_sum(is_loop, targets, given._num_nodes)
            sources, targets = ops.concatenate([sources, nodes]), ops.concatenate([targets, nodes])
            present = ops.concatenate([present, ops.equal(loops, 0)])
        if node_mask is not None:
            real = ops.reshape(node_mask, (-1,))
            present = present & ops.take(real, sources) & ops.take(real, targets)

        # Sorting brings repeats together without a shape that depends on the data (XLA).
        keys = ops.cast(targets, "int64") * ops.cast(given._num_nodes, "int64")
        keys = ops.where(present, keys + ops.cast(sources, "int64"), -1)
        order = ops.argsort(keys)
        keys = ops.take(keys, order)
        earlier = -1 if are_parallel else ops.pad(keys, [[1, 0]], constant_values=-1)[:-1]
        counts = ops.not_equal(keys, earlier)
        return cls(ops.take(sources, order), ops.take(targets, order), node_shape, counts, order)

    def _flatten(self, nodes: Tensor) -> Tensor:
        return ops.reshape(nodes, (self._num_nodes, *nodes.shape[len(self._node_shape) :]))

    def _per_node(self, rows: Tensor) -> Tensor:
        return ops.reshape(rows, (*self._node_shape, *rows.shape[1:]))

    def at_sources(self, nodes: Tensor) -> Tensor:
        return tf.gather(self._flatten(nodes), self.sources)

    def at_targets(self, nodes: Tensor) -> Tensor:
        return tf.gather(self._flatten(nodes), self.targets)

    def _align(self, values: Tensor, of_added_loops: float) -> Tensor:
        rows = ops.reshape(values, (-1, values.shape[-1]))
        if self._feature_rows is not None:
            added = ops.minimum(self._feature_rows, ops.shape(rows)[0])
            padded = ops.pad(rows, [[0, 1], [0, 0]], constant_values=of_added_loops)
            rows = ops.take(padded, added, axis=0)
        return ops.where(self.present, rows, 0)

    def aggregate(self, weights: Tensor, nodes: Tensor, edge_terms: Tensor | None = None) -> Tensor:
        weights = self._gated(weights)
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
        return self._per_node(self._by_target.sum(ops.expand_dims(weights, -1) * messages))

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
