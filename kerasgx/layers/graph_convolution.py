from typing import Any

import keras
from keras import ops

from kerasgx.layers.message_passing import MessagePassing, Shape
from kerasgx.layers.neighbours import Neighbours, Tensor


def normalized_sum(graph: Neighbours, x: Tensor) -> Tensor:
    """`D^-1/2 A D^-1/2 x`, where D counts incoming edges, and at least 1."""
    scale = ops.cast(ops.rsqrt(ops.maximum(graph.degrees(), 1.0)), x.dtype)
    weights = ops.cast(graph.present, x.dtype)
    return graph.aggregate(weights, (x * scale)[..., None, :])[..., 0, :] * scale


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphConvolution(MessagePassing):
    """Graph convolution (GCN; Kipf and Welling, 2017).

        h_i = activation(sum_j W x_j / sqrt(d_i d_j) + bias)

    `d` counts a node's incoming edges, self-loop included, and is at least 1. Pass the plain
    adjacency: unlike Spektral's, this layer normalises by itself.

    Args:
        units: Size of the output.
        self_loops: Count each node among its own neighbours.
        **kwargs: `activation`, `use_bias`, `dropout` (of the input features), `seed`, and
            `kernel_` and `bias_` `initializer` and `regularizer`, as elsewhere in Keras.

    Call arguments:
        x, adjacency, edges, mask: As for `GraphAttention`.
    """

    def __init__(self, units: int, *, self_loops: bool = True, **kwargs: Any) -> None:
        super().__init__(units, self_loops=self_loops, **kwargs)

    def build(self, x_shape: Shape) -> None:
        self.kernel = self.add_kernel("kernel", (x_shape[-1], self.units))
        super().build(x_shape)

    def call(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        training: bool | None = None,
        mask: Tensor | None = None,
        x_mask: Tensor | None = None,
    ) -> Tensor:
        mask = x_mask if mask is None else mask
        x, graph = self.prepare(x, adjacency, edges, mask, training)
        return self.finish(normalized_sum(graph, ops.matmul(x, self.kernel)), mask)
