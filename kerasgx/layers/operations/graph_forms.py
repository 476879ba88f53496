"""Converts sparse adjacencies and bipartite graphs to edge lists and square adjacencies."""

from typing import Any

import scipy.sparse
import tensorflow as tf
from keras import ops

from kerasgx.layers.operations.neighbours import EdgeScores, Tensor


def as_tensor(matrix: Any) -> Any:
    """Converts a SciPy matrix to a `tf.SparseTensor`, keeping the order of its stored entries."""
    if not scipy.sparse.issparse(matrix):
        return matrix
    entries = matrix.tocoo()
    indices = tf.cast(tf.stack(entries.coords, axis=1), "int64")
    return tf.SparseTensor(indices, entries.data, entries.shape)


def listed(adjacency: tf.SparseTensor, *values: Tensor | None) -> list[Tensor | None]:
    """Converts a sparse adjacency, and `values` for its stored entries, to an edge list's form.

    A stored zero is no edge, and becomes padding.
    """
    indices = tf.cast(adjacency.indices, "int32")
    pairs = tf.stack([indices[:, -1], indices[:, -2]], axis=1)
    rows = [tf.where(tf.cast(adjacency.values, "bool")[:, None], pairs, -1), *values]
    if len(adjacency.shape) == 2:
        return rows
    count = tf.cast(adjacency.dense_shape[0], "int32")

    def by_graph(one: Tensor, padding: int) -> Tensor:
        return tf.ragged.stack_dynamic_partitions(one, indices[:, 0], count).to_tensor(padding)

    return [by_graph(rows[0], -1), *(x if x is None else by_graph(x, 0) for x in values)]


class Bipartite:
    """A bipartite graph as an ordinary one, whose nodes are the sources and then the targets."""

    def __init__(self, x: Tensor, x_target: Tensor) -> None:
        self._x, self._x_target = x, ops.cast(x_target, x.dtype)
        self._num_sources, self._num_targets = ops.shape(x)[-2], ops.shape(x_target)[-2]
        self._batch = [(0, 0)] * (len(x.shape) - 2)

    def nodes(self, share_features: bool) -> Tensor:
        """Stacks all nodes' features. Without `share_features`, each side has its own columns."""
        x, x_target = self._x, self._x_target
        if not share_features:
            whole = [*self._batch, (0, 0)]
            x = tf.pad(x, [*whole, (0, self._x_target.shape[-1])])
            x_target = tf.pad(x_target, [*whole, (self._x.shape[-1], 0)])
        return ops.concatenate([x, x_target], axis=-2)

    def mask(self, of_sources: Tensor) -> Tensor:
        return tf.pad(of_sources, [*self._batch, (0, self._num_targets)], constant_values=True)

    def edges(self, edges: Tensor) -> Tensor:
        edges = ops.cast(edges, "int32")
        return ops.where(edges < 0, -1, edges + tf.stack([0, self._num_sources]))

    def square(self, matrix: Tensor | None) -> Tensor | None:
        """Pads an adjacency, or values for its entries, from (targets, sources) to all nodes."""
        if matrix is None:
            return None
        sides = [*self._batch, (self._num_sources, 0), (0, self._num_targets)]
        return tf.pad(matrix, sides + [(0, 0)] * (len(matrix.shape) - len(sides)))


def of_targets(scores: Tensor | EdgeScores, x: Tensor) -> Tensor | EdgeScores:
    """Numbers the targets from 0 again in a `Bipartite` graph's attention. `x` is the sources."""
    count = ops.shape(x)[-2]
    if not isinstance(scores, EdgeScores):
        return scores[..., count:, :count]
    offsets = tf.stack([0] * (scores.edges.shape[-1] - 1) + [count])
    return EdgeScores(scores.edges - offsets, scores.scores)
