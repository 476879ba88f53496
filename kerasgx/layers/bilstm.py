from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.neighbours import Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class BiLSTM(keras.layers.Bidirectional):
    """`Bidirectional(LSTM(units))` with the same weights, outputs and gradients, faster on a CPU.

    Only the recurrence itself is left in the loop over time: the input projection and both weight
    gradients are single large products. With a GPU, Keras's own (cuDNN) code runs instead.

    Args:
        units: Size of each direction; the output has twice this.
        return_sequences: Return every step's output, and zeros at masked steps.
        dropout: Dropout rate of the inputs, with one mask for all steps, as in Keras.

    Call arguments:
        sequences: `(B, T, F)`.
        mask: `(B, T)`, false for padding; by default the Keras mask of `sequences`.
    """

    def __init__(
        self, units: int, *, return_sequences: bool = False, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        check_count("units", units)
        check_rate("dropout", dropout)
        one_way = keras.layers.LSTM(
            units, return_sequences=return_sequences, dropout=dropout, dtype=kwargs.get("dtype")
        )
        super().__init__(one_way, **kwargs)
        self.units, self.dropout = units, dropout
        for layer in (self, self.forward_layer, self.backward_layer):
            layer.supports_masking = True  # They do use the mask, but Keras 3.16 warns.

    def build(self, sequences_shape: Any) -> None:
        # Keras matches these arguments to `call`'s, and ours takes no initial state.
        super().build(sequences_shape)

    def call(
        self, sequences: Tensor, mask: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        if tf.config.list_logical_devices("GPU"):
            return super().call(sequences, mask=mask, training=training)
        steps = ops.transpose(sequences, (1, 0, 2))
        real = ops.ones_like(steps[..., 0], "bool") if mask is None else ops.transpose(mask)
        real = ops.expand_dims(ops.cast(real, "bool"), -1)
        steps, outputs = steps if mask is None else ops.where(real, steps, 0), []
        for cell, reverse in ((self.forward_layer.cell, False), (self.backward_layer.cell, True)):
            x = steps
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, (1, None, None), cell.seed_generator)
            projected = tf.nn.bias_add(ops.matmul(x, cell.kernel), cell.bias)
            kernel = tf.convert_to_tensor(cell.recurrent_kernel.value)
            states = _recurrence(projected, kernel, real, reverse)
            outputs.append(states if self.return_sequences else states[0 if reverse else -1])
        joined = ops.concatenate(outputs, axis=-1)
        return (
            ops.transpose(ops.where(real, joined, 0), (1, 0, 2))
            if self.return_sequences
            else joined
        )

    def compute_output_shape(self, sequences_shape: Any) -> Any:
        return (*sequences_shape[: 2 if self.return_sequences else 1], 2 * self.units)

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | {
            "units": self.units,
            "return_sequences": self.return_sequences,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "BiLSTM":
        return cls(**config)


def _recurrence(projected: Tensor, kernel: Tensor, real: Tensor, reverse: bool) -> Tensor:
    """The hidden state after each step, `(T, B, units)`. States carry over padding."""
    units, length = kernel.shape[0], tf.shape(projected)[0]

    def loop(body: Any, state: tuple[Any, ...], reverse: bool) -> Any:
        def step(i: Tensor, state: tuple[Any, ...]) -> tuple[Any, ...]:
            return i + 1, body(length - 1 - i if reverse else i, *state)

        return tf.while_loop(lambda i, _: i < length, step, (0, state), maximum_iterations=length)[
            1
        ]

    def by_step(width: int) -> tf.TensorArray:
        return tf.TensorArray(kernel.dtype, length, element_shape=(projected.shape[1], width))

    @tf.custom_gradient
    def run(projected: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        def forward(t: Tensor, h: Tensor, c: Tensor, hs: Any, kept: Any) -> tuple[Any, ...]:
            enter, forget, candidate, leave = tf.split(projected[t] + tf.matmul(h, kernel), 4, -1)
            enter, forget, leave = map(tf.sigmoid, (enter, forget, leave))
            candidate, keep = tf.tanh(candidate), real[t, :, 0]
            new_c = forget * c + enter * candidate
            values = (enter, forget, candidate, leave, c)
            kept = [array.write(t, value) for array, value in zip(kept, values, strict=True)]
            h = tf.compat.v1.where(keep, leave * tf.tanh(new_c), h)
            return h, tf.compat.v1.where(keep, new_c, c), hs.write(t, h), kept

        zeros = tf.zeros_like(projected[0, :, :units])
        start = (zeros, zeros, by_step(units), [by_step(units) for _ in range(5)])
        *_, hs, kept = loop(forward, start, reverse)
        hs = hs.stack()

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            upstream, transposed = tf.convert_to_tensor(upstream), tf.transpose(kernel)
            weights = tf.cast(real, kernel.dtype)

            def backward(t: Tensor, d_h: Tensor, d_c: Tensor, d_zs: Any) -> tuple[Any, ...]:
                enter, forget, candidate, leave, c = (array.read(t) for array in kept)
                squashed = tf.tanh(forget * c + enter * candidate)
                d_h, keep = d_h + upstream[t], weights[t]
                own_h, own_c = keep * d_h, keep * d_c
                d_new_c = own_c + tf.raw_ops.TanhGrad(y=squashed, dy=own_h * leave)
                parts = [
                    tf.raw_ops.SigmoidGrad(y=enter, dy=d_new_c * candidate),
                    tf.raw_ops.SigmoidGrad(y=forget, dy=d_new_c * c),
                    tf.raw_ops.TanhGrad(y=candidate, dy=d_new_c * enter),
                    tf.raw_ops.SigmoidGrad(y=leave, dy=own_h * squashed),
                ]
                d_z = tf.concat(parts, axis=-1)
                d_h = d_h - own_h + tf.matmul(d_z, transposed)
                return d_h, d_c - own_c + d_new_c * forget, d_zs.write(t, d_z)

            d_zs = loop(backward, (zeros, zeros, by_step(4 * units)), not reverse)[-1].stack()
            before, after = (hs[1:], d_zs[:-1]) if reverse else (hs[:-1], d_zs[1:])
            rows = tf.reshape(before, (-1, units)), tf.reshape(after, (-1, 4 * units))
            return d_zs, tf.matmul(*rows, transpose_a=True)

        return hs, gradient

    return run(projected, kernel)
