"""Aggregation in a form that suits XLA on a CPU."""

from typing import Any

import keras
import tensorflow as tf

type Tensor = tf.Tensor | keras.KerasTensor

# Messages are made and summed in pieces that fit the cache, and never kept for the gradient.
_PIECE_VALUES = 2**18


def weighted_sum(weights: Tensor, nodes: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """`out[target] += weight * nodes[source]`, for weights `(E, heads)` and `(N, heads, units)`."""
    count, heads = weights.shape
    pieces = max(1, count * heads * nodes.shape[2] // _PIECE_VALUES)
    size = -(-count // pieces)

    def cut(per_edge: Tensor) -> Tensor:
        padding = [(0, pieces * size - count)] + [(0, 0)] * (per_edge.shape.rank - 1)
        return tf.reshape(tf.pad(per_edge, padding), (pieces, size, *per_edge.shape[1:]))

    def scatter(weights: Tensor, values: Tensor, origins: Tensor, ends: Tensor) -> Tensor:
        def add(total: Tensor, piece: tuple[Tensor, ...]) -> Tensor:
            messages = piece[0][..., None] * tf.gather(values, piece[1])
            return tf.tensor_scatter_nd_add(total, piece[2][:, None], messages)

        return tf.foldl(add, (cut(weights), cut(origins), cut(ends)), tf.zeros_like(values))

    @tf.custom_gradient
    def forward(weights: Tensor, nodes: Tensor) -> tuple[Tensor, Any]:
        def backward(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream = tf.convert_to_tensor(upstream)
            head_sums = tf.repeat(tf.eye(heads, dtype=nodes.dtype), nodes.shape[2], axis=0)

            def dots(piece: tuple[Tensor, Tensor]) -> Tensor:
                products = tf.gather(nodes, piece[0]) * tf.gather(upstream, piece[1])
                return tf.matmul(tf.reshape(products, (size, -1)), head_sums)

            by_piece = tf.map_fn(
                dots, (cut(sources), cut(targets)), fn_output_signature=nodes.dtype
            )
            return (
                tf.reshape(by_piece, (-1, heads))[:count],
                scatter(weights, upstream, targets, sources),
            )

        return scatter(weights, nodes, sources, targets), backward

    return forward(weights, nodes)
