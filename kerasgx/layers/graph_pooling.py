from typing import Any

import keras
from keras import ops

from kerasgx.layers.checks import check_choice
from kerasgx.layers.message_passing import Shape
from kerasgx.layers.neighbours import Tensor, masked_softmax, widen


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphPooling(keras.layers.Layer):
    """Reduces each graph's nodes to one vector. Padding never counts; no nodes give zeros.

    Args:
        method: `"sum"`, `"mean"`, `"max"`, or `"attention"`: a mean weighted by
            `softmax_i(w . x_i)`, with `w` learned.

    Call arguments:
        x: Node features, `(B, N, F)` or `(N, F)`.
        mask: `(B, N)` or `(N,)`, false for padding; by default the Keras mask of `x`.

    Returns:
        `(B, F)` or `(F,)`.
    """

    def __init__(self, method: str = "sum", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("method", method, ("sum", "mean", "max", "attention"))
        self.method = method
        self.supports_masking = True

    def build(self, x_shape: Shape) -> None:
        if self.method == "attention":
            self.kernel = self.add_weight((x_shape[-1], 1), "glorot_uniform", name="kernel")

    def call(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        real = ops.ones_like(x[..., :1], "bool") if mask is None else mask[..., None]
        real = ops.cast(real, "bool")
        if self.method == "max":
            peak = ops.max(ops.where(real, x, float("-inf")), axis=-2)
            return ops.where(ops.any(real, axis=-2), peak, 0)
        x = ops.where(real, x, 0)
        if self.method == "attention":
            x *= masked_softmax(ops.matmul(x, self.kernel), real, axis=-2)
        total = ops.sum(widen(x), axis=-2)
        if self.method == "mean":
            total /= ops.maximum(ops.sum(ops.cast(real, total.dtype), axis=-2), 1)
        return ops.cast(total, x.dtype)

    def compute_mask(self, x: Tensor, previous_mask: Tensor | None) -> None:
        return None

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:-2], x_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"method": self.method}
