"""Additive attention scores, without their `(B, T, T, units)` intermediate."""

from typing import Any

import tensorflow as tf

from kerasgx.layers.neighbours import Tensor

_PIECE_VALUES = 2**18


def additive_scores(queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
    """`tanh(queries[:, i] + keys[:, j]) . vector`, as `(B, queries, keys)`.

    A few queries are scored at a time, and the gradient computes their tanh again.
    """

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

    return scores(queries, keys, tf.convert_to_tensor(vector))
