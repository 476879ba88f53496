"""Additive attention scores, without their `(B, T, T, units)` intermediate."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kerasgx.layers.internals import under_xla
from kerasgx.layers.operations.neighbours import Tensor

_PIECE_VALUES = 2**18
_MAX_TERMS = 64
_KEYS_PER_TERM = 8


def additive_scores(queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
    """Gives `tanh(queries[:, i] + keys[:, j]) . vector` for all pairs, as `(B, queries, keys)`.

    Nothing is kept for the gradient, which computes what it needs again.
    """

    @tf.custom_gradient
    def scores(*inputs: Tensor) -> tuple[Tensor, Any]:
        def gradient(upstream: Tensor) -> Any:
            upstream = tf.convert_to_tensor(upstream)
            parts = _by_cheaper_method(inputs, lambda method: method.gradients(upstream))
            return [tf.ensure_shape(part, x.shape) for part, x in zip(parts, inputs, strict=True)]

        constants = list(map(tf.stop_gradient, inputs))
        return _by_cheaper_method(constants, lambda method: method.scores()), gradient

    return scores(queries, keys, tf.convert_to_tensor(vector))


def _by_cheaper_method(inputs: Any, compute: Callable[[Any], Any]) -> Any:
    """Calls `compute` with a `_Series` if that needs few terms, and else with a `_PairByPair`."""
    keys = inputs[1]
    # XLA needs shapes that do not depend on the data, and the series is cut for float32.
    if under_xla() or keys.dtype != "float32":
        return compute(_PairByPair(*inputs))
    series = _Series(*inputs)
    affordable = tf.minimum(tf.shape(keys)[1] // _KEYS_PER_TERM, _MAX_TERMS)
    return tf.cond(
        series.terms <= tf.cast(affordable, "float64"),
        lambda: compute(series),
        lambda: compute(_PairByPair(*inputs)),
    )


class _Series:
    """Expands `tanh(q + k)` in Chebyshev polynomials of `k`, over the range that the keys span.

    Each term is a function of `q` times one of `k`, so all pairs take one matrix product.
    """

    def __init__(self, queries: Tensor, keys: Tensor, vector: Tensor) -> None:
        self._inputs = [queries, keys, vector]
        low, high = (op(tf.stop_gradient(keys), 1, True) for op in (tf.reduce_min, tf.reduce_max))
        # The margin keeps acos's slope finite.
        self._centre, self._radius = (low + high) / 2, 0.55 * tf.reduce_max(high - low) + 1e-2
        # tanh's poles, pi/2 away, set how soon the terms fall below float32's precision.
        terms = tf.math.ceil(17 / tf.asinh(math.pi / 2 / self._radius)) + 1
        self.terms = tf.cast(terms, "float64")

    def scores(self) -> Tensor:
        queries, keys, vector = self._inputs
        degrees = tf.range(self.terms)[:, None]
        angles = (degrees + 0.5) * math.pi / self.terms
        transform = tf.cos(degrees * angles[:, 0]) * tf.minimum(degrees + 1, 2) / self.terms
        degrees, nodes, transform = (
            tf.cast(x, "float32")
            for x in (degrees[..., None], tf.cos(angles[..., None]), transform)
        )
        # (B, terms, units, T): with T last, the innermost loops are long.
        queries, keys = (
            tf.transpose(x, (0, 2, 1))[:, None]
            for x in (queries + self._centre, keys - self._centre)
        )
        samples = tf.tanh(queries + self._radius * nodes) * vector
        coefficients = tf.reshape(tf.matmul(transform, _merge(samples, 2)), tf.shape(samples))
        polynomials = tf.cos(tf.acos(keys / self._radius) * degrees)
        return tf.matmul(_merge(coefficients, 1), _merge(polynomials, 1), transpose_a=True)

    def gradients(self, upstream: Tensor) -> list[Tensor]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._inputs)
            scores = self.scores()
        return list(tape.gradient(scores, self._inputs, upstream))


def _merge(x: Tensor, axis: int) -> Tensor:
    """Merges `axis` and the next axis into one."""
    shape = tf.unstack(tf.shape(x))
    return tf.reshape(x, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])


class _PairByPair:
    """Takes every pair's tanh, a few queries at a time."""

    def __init__(self, queries: Tensor, keys: Tensor, vector: Tensor) -> None:
        self._count, self._vector = tf.shape(queries)[1], vector
        self._size = tf.clip_by_value(_PIECE_VALUES // tf.maximum(tf.size(keys), 1), 1, self._count)
        self._pieces = self._cut(queries)
        # Units come before keys, so that the innermost loops are long.
        self._keys = tf.transpose(keys, (0, 2, 1))

    def _cut(self, rows: Tensor) -> Tensor:
        """Cuts `(B, queries, n)` into `(pieces, size, B, n)`, padding the last piece."""
        rows = tf.pad(
            tf.transpose(rows, (1, 0, 2)), [(0, -self._count % self._size), (0, 0), (0, 0)]
        )
        return tf.reshape(rows, (-1, self._size, *tf.unstack(tf.shape(rows)[1:])))

    def _join(self, pieces: Tensor) -> Tensor:
        return tf.transpose(_merge(pieces, 0)[: self._count], (1, 0, 2))

    def _hidden(self, piece: Tensor) -> Tensor:
        return tf.tanh(piece[..., None] + self._keys)

    def scores(self) -> Tensor:
        def score(piece: Tensor) -> Tensor:
            return tf.matmul(self._vector, self._hidden(piece), transpose_a=True)[..., 0, :]

        return self._join(tf.map_fn(score, self._pieces))

    def gradients(self, upstream: Tensor) -> list[Tensor]:
        weights, vector = self._cut(upstream), self._vector[:, 0]

        def add(i: Tensor, d_queries: Any, d_keys: Tensor, d_vector: Tensor) -> tuple[Any, ...]:
            values, weight = self._hidden(self._pieces[i]), weights[i][..., None, :]
            weighted = values * weight
            slopes = weight - weighted * values
            return (
                i + 1,
                d_queries.write(i, tf.reduce_sum(slopes, axis=-1)),
                d_keys + tf.reduce_sum(slopes, axis=0),
                d_vector + tf.reduce_sum(tf.reduce_sum(weighted, axis=-1), axis=(0, 1)),
            )

        total = tf.shape(self._pieces)[0]
        start = (0, tf.TensorArray(vector.dtype, total), tf.zeros_like(self._keys), 0 * vector)
        _, d_queries, d_keys, d_vector = tf.while_loop(
            lambda i, *_: i < total, add, start, maximum_iterations=total
        )
        d_keys = tf.transpose(d_keys, (0, 2, 1))
        return [self._join(d_queries.stack()) * vector, d_keys * vector, d_vector[:, None]]
