from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops

from kerasgx.layers.checks import check_choice
from kerasgx.layers.message_passing import Shape
from kerasgx.layers.neighbours import MASKED_SCORE, Tensor, widen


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
    """

    def __init__(self, method: str = "sum", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("method", method, ("sum", "mean", "max", "attention"))
        self.method = method
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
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
        mask = x_mask if mask is None else mask
        total, peak, at_nodes = _reductions(graph_ids, num_graphs)

        def real(values: Tensor, fill: float = 0) -> Tensor:
            return (
                values
                if mask is None
                else ops.where(ops.cast(mask, "bool")[..., None], values, fill)
            )

        wide = real(widen(x))
        weights = real(ops.ones_like(wide[..., :1]))
        if self.method == "sum":
            pooled = total(wide)
        elif self.method == "max":
            pooled = ops.where(total(weights) > 0, peak(real(wide, MASKED_SCORE)), 0)
        else:
            if self.method == "attention":
                scores = real(ops.matmul(wide, widen(self.kernel.value)), MASKED_SCORE)
                weights *= ops.exp(scores - at_nodes(ops.stop_gradient(peak(scores))))
            # A graph with any node has a weight of 1 among them.
            sums = total(weights)
            pooled = total(wide * weights) / ops.where(sums > 0, sums, 1)
        return ops.cast(pooled, x.dtype)

    def compute_mask(self, x: Tensor, previous_mask: Tensor | None) -> None:
        return None

    def compute_output_spec(
        self, x: Tensor, mask: Any = None, graph_ids: Any = None, **kwargs: Any
    ) -> Tensor:
        graphs = x.shape[:-2] if graph_ids is None else (None,)
        return keras.KerasTensor((*graphs, x.shape[-1]), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"method": self.method}


def _reductions(graph_ids: Tensor | None, num_graphs: Tensor | None) -> list[Callable[..., Tensor]]:
    """Sum and maximum over each graph's nodes, and the way back from graphs to nodes."""
    if (graph_ids is None) != (num_graphs is None):
        raise ValueError("Pass both `graph_ids` and `num_graphs`, or neither.")
    if graph_ids is None:
        return [partial(op, axis=-2) for op in (ops.sum, ops.max, ops.expand_dims)]
    segments = {"segment_ids": graph_ids, "num_segments": num_graphs}
    return [
        partial(ops.segment_sum, **segments),
        partial(ops.segment_max, **segments),
        partial(ops.take, indices=graph_ids, axis=0),
    ]
