from typing import Any

from kerasgx.layers.message_passing import MessagePassing, Shape, project
from kerasgx.layers.operations.neighbours import Neighbours, Tensor


class NodeProjection(MessagePassing):
    """A `Dense` layer that is called like the graph layers, and so takes sparse features too.

    If it is built for edge features, it adds their mean over each node's incoming edges.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, self_loops=False, **kwargs)

    def build(self, x_shape: Shape, edge_features_shape: Shape | None = None) -> None:
        self.kernel = self.add_kernel("kernel", (x_shape[-1], self.units))
        self.add_edge_kernel(edge_features_shape, self.units)
        super().build(x_shape)

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        h = project(x, self.kernel)
        if self.edge_kernel is None:
            return h
        return h + graph.as_mean(graph.sum(self.edge_terms(graph)))
