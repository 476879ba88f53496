from typing import Any

from keras import ops

from kerasgx.layers.graph_convolution import normalized_sum
from kerasgx.layers.message_passing import MessagePassing, Shape
from kerasgx.layers.operations.neighbours import Tensor


class IdentityConvolution(MessagePassing):
    """GCNII's layer (Chen et al., 2020), which can be stacked very deep.

    s = (1 - teleport) D^-1/2 A D^-1/2 x + teleport initial
    h = activation((1 - strength) s + strength s W)
    """

    def __init__(self, units: int, teleport: float, strength: float, **kwargs: Any) -> None:
        super().__init__(units, self_loops=True, use_bias=False, **kwargs)
        self.teleport, self.strength = teleport, strength

    def build(self, x_shape: Shape) -> None:
        self.kernel = self.add_kernel("kernel", (self.units, self.units))
        super().build(x_shape)

    def call(  # type: ignore[override]
        self,
        x: Tensor,
        initial: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        training: bool | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        x, graph = self.prepare(x, adjacency, edges, mask, training)
        mixed = (1 - self.teleport) * normalized_sum(graph, x) + self.teleport * initial
        h = (1 - self.strength) * mixed + self.strength * ops.matmul(mixed, self.kernel)
        return self.finish(h, mask)
