from typing import Any

import keras
from keras import ops

from kerasgx.layers.message_passing import MessagePassing, Shape, project
from kerasgx.layers.neighbours import Neighbours, Tensor


def normalized_sum(graph: Neighbours, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """`D^-1/2 A D^-1/2 x`, where D counts incoming edges, and at least 1."""
    scale = ops.cast(ops.rsqrt(ops.maximum(graph.degrees(), 1.0)), x.dtype)
    weights = ops.cast(graph.present, x.dtype) if weights is None else weights
    return ops.squeeze(graph.aggregate(weights, ops.expand_dims(x * scale, -2)), -2) * scale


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

    Raises:
        ValueError: If the shapes do not agree, an edge names no node, or an adjacency is too large.

    Example:
        >>> tuple(gx.layers.GraphConvolution(4)(np.ones((2, 3, 5)), np.ones((2, 3, 3))).shape)
        (2, 3, 4)
    """

    def __init__(self, units: int, *, self_loops: bool = True, **kwargs: Any) -> None:
        super().__init__(units, self_loops=self_loops, **kwargs)

    def build(self, x_shape: Shape) -> None:
        """Makes the weights, for inputs of this shape."""
        self.kernel = self.add_kernel("kernel", (x_shape[-1], self.units))
        super().build(x_shape)

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        return normalized_sum(graph, project(x, self.kernel))
