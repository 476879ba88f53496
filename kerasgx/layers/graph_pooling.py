from typing import Any

import keras
from keras import ops

from kerasgx.layers.checks import check_choice
from kerasgx.layers.message_passing import Shape
from kerasgx.layers.operations.groups import MASKED_SCORE, Axis, Segments, masked_softmax, widen
from kerasgx.layers.operations.neighbours import Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphPooling(keras.layers.Layer):
    """Reduces each graph's nodes to one vector. Padding never counts; no nodes give zeros.

    Args:
        method: `"sum"`, `"mean"`, `"max"`, or `"attention"`: a mean weighted by
            `softmax_i(w . x_i)`, with `w` learned.

    Call arguments:
        x: Node features, `(B, N, F)` or `(N, F)`.
        mask: `(B, N)` or `(N,)`, false for padding; by default the Keras mask of `x`.
        graph_ids, num_graphs: For several graphs joined into one `(N, F)`: each node's graph,
            from 0 to `num_graphs - 1`.

    Returns:
        `(B, F)`, `(F,)` or `(num_graphs, F)`.

    Raises:
        ValueError: If the method is unknown, or only one of `graph_ids` and `num_graphs` is given.

    Example:
        >>> gx.layers.GraphPooling("mean")(np.array([[1.0], [3.0]])).numpy().tolist()
        [2.0]
    """

    def __init__(self, method: str = "sum", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("method", method, ("sum", "mean", "max", "attention"))
        self.method = method
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
        """Makes the weights, for inputs of this shape."""
        if self.method == "attention":
            self.kernel = self.add_weight((x_shape[-1], 1), "glorot_uniform", name="kernel")

    def call(
        self,
        x: Tensor,
        mask: Tensor | None = None,
        graph_ids: Tensor | None = None,
        num_graphs: Tensor | None = None,
        x_mask: Tensor | None = None,
    ) -> Tensor:
        """Runs the layer. The class's docstring has the arguments and the result."""
        mask = x_mask if mask is None else mask
        if (graph_ids is None) != (num_graphs is None):
            raise ValueError("Pass both `graph_ids` and `num_graphs`, or neither.")
        graphs = Axis(-2) if graph_ids is None else Segments(graph_ids, num_graphs)
        real = ops.ones_like(x[..., 0], "bool") if mask is None else ops.cast(mask, "bool")
        real = real[..., None]
        wide = widen(x) if mask is None else ops.where(real, widen(x), 0)
        if self.method == "sum":
            pooled = graphs.sum(wide)
        elif self.method == "mean":
            pooled = graphs.sum(wide) / ops.maximum(graphs.sum(ops.cast(real, wide.dtype)), 1)
        elif self.method == "max":
            has_nodes = graphs.sum(ops.cast(real, wide.dtype)) > 0
            pooled = ops.where(has_nodes, graphs.max(ops.where(real, wide, MASKED_SCORE)), 0)
        else:
            scores = ops.matmul(wide, widen(self.kernel.value))
            pooled = graphs.sum(wide * masked_softmax(scores, real, graphs))
        return ops.cast(pooled, x.dtype)

    def compute_mask(self, x: Tensor, previous_mask: Tensor | None) -> None:
        """Ends the mask, because no padding is left after pooling."""
        return

    def compute_output_spec(
        self, x: Tensor, mask: Any = None, graph_ids: Any = None, **kwargs: Any
    ) -> Tensor:
        """Tells Keras the shape of the result, without running the layer."""
        graphs = x.shape[:-2] if graph_ids is None else (None,)
        return keras.KerasTensor((*graphs, x.shape[-1]), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"method": self.method}
