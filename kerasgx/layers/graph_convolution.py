from typing import Any

import keras
from keras import ops

from kerasgx.layers.message_passing import MessagePassing, Shape, project
from kerasgx.layers.operations.neighbours import Neighbours, Tensor


def normalized_sum(
    graph: Neighbours, x: Tensor, weights: Tensor | None = None, edge_terms: Tensor | None = None
) -> Tensor:
    """Gives `D^-1/2 A D^-1/2 x`. D totals the weights of a node's incoming edges, or else is 1."""
    degrees = graph.degrees()
    scale = ops.cast(ops.rsqrt(ops.where(degrees > 0, degrees, 1)), x.dtype)
    total = graph.sum_of_sources(x * scale, weights)
    if edge_terms is not None:
        total += graph.sum(graph.at_sources(scale) * edge_terms)
    return total * scale


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphConvolution(MessagePassing):
    """Graph convolution (GCN; Kipf and Welling, 2017).

        h_i = activation(sum_j w_ij (W x_j + W_edge e_ij) / sqrt(d_i d_j) + bias)

    `w` is an edge's weight, or 1. `d` totals those of a node's incoming edges, self-loop included,
    and is 1 if it has none. Pass the plain adjacency: unlike Spektral's, this layer normalises by
    itself.

    Args:
        units: Size of the output.
        self_loops: Count each node among its own neighbours.
        **kwargs: `activation`, `use_bias`, `dropout` (of the input features), `seed`, and
            `kernel_` and `bias_` `initializer` and `regularizer`, as elsewhere in Keras.

    Call arguments:
        x, adjacency, edges, edge_features, edge_weights, mask: As for `GraphAttention`.

    Raises:
        ValueError: If the shapes do not agree, an edge names no node, or an adjacency is too large.

    Example:
        >>> tuple(gx.layers.GraphConvolution(4)(np.ones((2, 3, 5)), np.ones((2, 3, 3))).shape)
        (2, 3, 4)
    """

    def __init__(self, units: int, *, self_loops: bool = True, **kwargs: Any) -> None:
        super().__init__(units, self_loops=self_loops, **kwargs)

    def build(self, x_shape: Shape, edge_features_shape: Shape | None = None) -> None:
        """Makes the weights, for inputs of this shape."""
        self.kernel = self.add_kernel("kernel", (x_shape[-1], self.units))
        self.add_edge_kernel(edge_features_shape, self.units)
        super().build(x_shape)

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        terms = None if self.edge_kernel is None else self.edge_terms(graph)
        return normalized_sum(graph, project(x, self.kernel), edge_terms=terms)
