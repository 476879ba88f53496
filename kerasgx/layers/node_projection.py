from typing import Any

from kerasgx.layers.message_passing import MessagePassing, Shape, project
from kerasgx.layers.neighbours import Tensor


class NodeProjection(MessagePassing):
    """A `Dense` layer that is called like the graph layers, and so takes sparse features too."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(units, self_loops=False, **kwargs)

    def build(self, x_shape: Shape) -> None:
        self.kernel = self.add_kernel("kernel", (x_shape[-1], self.units))
        super().build(x_shape)

    def propagate(self, x: Tensor, graph: Any, training: bool | None) -> Tensor:
        return project(x, self.kernel)
