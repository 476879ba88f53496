from typing import Any

from kerasgx.layers.graph_convolution import normalized_sum
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.layers.operations.neighbours import Neighbours, Tensor


class PageRank(MessagePassing):
    """APPNP's propagation (Gasteiger et al., 2019), which has no weights.

        h_0 = x;  h_k+1 = (1 - teleport) D^-1/2 A D^-1/2 h_k + teleport x

    `edge_dropout` drops edges anew in each of the `steps`.
    """

    def __init__(
        self, units: int, steps: int, teleport: float, edge_dropout: float, **kwargs: Any
    ) -> None:
        super().__init__(units, self_loops=True, use_bias=False, **kwargs)
        self.steps, self.teleport, self.edge_dropout = steps, teleport, edge_dropout

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        h = x
        for _ in range(self.steps):
            h = self.step(h, x, graph, training)
        return h

    def step(self, h: Tensor, x: Tensor, graph: Neighbours, training: bool | None = None) -> Tensor:
        weights = self.drop(graph.strengths(x.dtype), self.edge_dropout, training)
        return (1 - self.teleport) * normalized_sum(graph, h, weights) + self.teleport * x
