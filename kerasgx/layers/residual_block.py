from typing import Any

from keras import ops

from kerasgx.layers.message_passing import MessagePassing, Shape
from kerasgx.layers.operations.groups import widen
from kerasgx.layers.operations.neighbours import Neighbours, Tensor

# Short rows stay nearly as they are, so that the path from an explanation's baseline is not steep.
_SOFTNESS = 1.0


def normalized(x: Tensor) -> Tensor:
    """Scales each row to a root mean square below 1. The next kernel can learn any other scale."""
    wide = widen(x)
    return ops.cast(wide * ops.rsqrt(ops.mean(wide * wide, -1, keepdims=True) + _SOFTNESS), x.dtype)


class ResidualBlock(MessagePassing):
    """A node's own state beside its neighbours', through an MLP (after Platonov et al., 2023).

        n = normalized(x);  m_ij = n_j, or with edge features SiLU(n_j + W_edge e_ij)
        h_i = x_i + W SiLU(W_hidden [n_i, mean_j m_ij, log(1 + degree_i)] + bias_hidden) + bias

    The degree is counted through the edges' gates, so an explanation credits the edges with it.

    Args:
        sums: Whether to take half the sum in place of the mean, which suits small degrees.
        hidden_dropout: Dropout rate inside the MLP.
    """

    def __init__(self, units: int, sums: bool, hidden_dropout: float, **kwargs: Any) -> None:
        super().__init__(units, self_loops=False, **kwargs)
        self.sums, self.hidden_dropout = sums, hidden_dropout

    def build(self, x_shape: Shape, edge_features_shape: Shape | None = None) -> None:
        self.own_kernel = self.add_kernel("own", (self.units, self.units))
        self.heard_kernel = self.add_kernel("heard", (self.units, self.units))
        self.degree_kernel = self.add_kernel("degree", (1, self.units))
        self.hidden_bias = self.add_weight((self.units,), "zeros", name="hidden_bias")
        self.kernel = self.add_kernel("kernel", (self.units, self.units))
        self.add_edge_kernel(edge_features_shape, self.units)
        super().build(x_shape)

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        own = normalized(x)
        if self.edge_kernel is None:
            total = graph.sum_of_sources(own)
        else:
            total = graph.sum(ops.silu(graph.at_sources(own) + self.edge_terms(graph)))
        degrees = graph.sum(ops.ones_like(graph.present, "float32"))
        hidden = ops.silu(
            ops.matmul(own, self.own_kernel)
            + ops.matmul(total / 2 if self.sums else graph.as_mean(total), self.heard_kernel)
            + ops.cast(ops.log1p(degrees), x.dtype) * self.degree_kernel[0]
            + self.hidden_bias
        )
        return x + ops.matmul(self.drop(hidden, self.hidden_dropout, training), self.kernel)
