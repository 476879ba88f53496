"""Additive attention scores, without their `(B, T, T, units)` intermediate."""

import math
from typing import Any

import tensorflow as tf

from kerasgx.layers.neighbours import Tensor
from kerasgx.layers.xla import under_xla

_PIECE_VALUES = 2**18
_MAX_TERMS = 64
_KEYS_PER_TERM = 8


def additive_scores(queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
    """`tanh(queries[:, i] + keys[:, j]) . vector`, as `(B, queries, keys)`."""
    vector = tf.convert_to_tensor(vector)
    # XLA needs shapes that do not depend on the data, and the series is cut for float32.
    if under_xla() or keys.dtype != "float32":
        return _pair_by_pair(queries, keys, vector)
    fixed = tf.stop_gradient(keys)
    low, high = tf.reduce_min(fixed, 1, keepdims=True), tf.reduce_max(fixed, 1, keepdims=True)
    # The margin keeps acos's slope finite.
    centre, radius = (low + high) / 2, 0.55 * tf.reduce_max(high - low) + 1e-2
    # tanh has poles at distance pi/2, which sets how fast the terms fall below float32's precision.
    terms = tf.math.ceil(17 / tf.asinh(math.pi / 2 / radius)) + 1
    affordable = tf.minimum(tf.shape(keys)[1] // _KEYS_PER_TERM, _MAX_TERMS)
    return tf.cond(
        terms <= tf.cast(affordable, "float32"),
        lambda: _by_series(queries + centre, keys - centre, vector, radius, terms),
        lambda: _pair_by_pair(queries, keys, vector),
    )


def _by_series(
    queries: Tensor, keys: Tensor, vector: Tensor, radius: Tensor, terms: Tensor
) -> Tensor:
    """Expands `tanh(q + k)` in Chebyshev polynomials of `k`, which lies within `radius` of 0.

    Each term is a function of `q` times one of `k`, so all pairs take one matrix product.
    """
    terms = tf.cast(terms, "float64")
    degrees = tf.range(terms)[:, None]
    angles = (degrees + 0.5) * math.pi / terms
    to_coefficients = tf.cos(degrees * angles[:, 0]) * tf.minimum(degrees + 1, 2) / terms
    degrees, nodes, to_coefficients = (
        tf.cast(x, "float32") for x in (degrees[..., None], tf.cos(angles[..., None]), to_coefficients)
    )
    # (B, terms, units, T): with T last, the innermost loops are long.
    queries, keys = (tf.transpose(x, (0, 2, 1))[:, None] for x in (queries, keys))
    samples = tf.tanh(queries + radius * nodes) * vector
    polynomials = tf.cos(tf.acos(keys / radius) * degrees)

    def merge(x: Tensor, axis: int) -> Tensor:
        shape = tf.unstack(tf.shape(x))
        return tf.reshape(x, [*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]])

    coefficients = tf.reshape(tf.matmul(to_coefficients, merge(samples, 2)), tf.shape(samples))
    return tf.matmul(merge(coefficients, 1), merge(polynomials, 1), transpose_a=True)


def _pair_by_pair(queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
    """Scores a few queries at a time. The gradient computes their tanh again."""

    @tf.custom_gradient
    def scores(queries: Tensor, keys: Tensor, vector: Tensor) -> tuple[Tensor, Any]:
        count = tf.shape(queries)[1]
        size = tf.clip_by_value(_PIECE_VALUES // tf.maximum(tf.size(keys), 1), 1, count)
        # Units come before keys, so that the innermost loops are long.
        by_unit = tf.transpose(keys, (0, 2, 1))

        def cut(rows: Tensor) -> Tensor:
            """`(B, queries, n)` as `(pieces, size, B, n)`."""
            rows = tf.pad(tf.transpose(rows, (1, 0, 2)), [(0, -count % size), (0, 0), (0, 0)])
            return tf.reshape(rows, (-1, size, *tf.unstack(tf.shape(rows)[1:])))

        def join(pieces: Tensor) -> Tensor:
            rows = tf.reshape(pieces, (-1, *tf.unstack(tf.shape(pieces)[2:])))
            return tf.transpose(rows[:count], (1, 0, 2))

        def hidden(piece: Tensor) -> Tensor:
            return tf.tanh(piece[..., None] + by_unit)

        def score(piece: Tensor) -> Tensor:
            return tf.matmul(vector, hidden(piece), transpose_a=True)[..., 0, :]

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            pieces, weights = cut(queries), cut(tf.convert_to_tensor(upstream))

            def add(i: Tensor, d_queries: Any, d_keys: Tensor, d_vector: Tensor) -> tuple[Any, ...]:
                values, weight = hidden(pieces[i]), weights[i][..., None, :]
                weighted = values * weight
                slopes = weight - weighted * values
                return (
                    i + 1,
                    d_queries.write(i, tf.reduce_sum(slopes, axis=-1)),
                    d_keys + tf.reduce_sum(slopes, axis=0),
                    d_vector + tf.reduce_sum(tf.reduce_sum(weighted, axis=-1), axis=(0, 1)),
                )

            total = tf.shape(pieces)[0]
            start = (0, tf.TensorArray(keys.dtype, total), tf.zeros_like(by_unit), 0 * vector[:, 0])
            _, d_queries, d_keys, d_vector = tf.while_loop(
                lambda i, *_: i < total, add, start, maximum_iterations=total
            )
            d_keys = tf.transpose(d_keys, (0, 2, 1))
            return join(d_queries.stack()) * vector[:, 0], d_keys * vector[:, 0], d_vector[:, None]

        return join(tf.map_fn(score, cut(queries))), gradient

    return scores(queries, keys, vector)
