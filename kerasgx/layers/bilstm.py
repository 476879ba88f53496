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
        steps, outputs = ops.where(real, steps, 0), []
        for cell, reverse in ((self.forward_layer.cell, False), (self.backward_layer.cell, True)):
            x = steps
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, (1, None, None), cell.seed_generator)
            projected = ops.matmul(x, cell.kernel) + cell.bias
            kernel = tf.convert_to_tensor(cell.recurrent_kernel.value)
            states = _recurrence(projected, kernel, ops.cast(real, x.dtype), reverse)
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
    """The hidden state after each step, `(T, B, units)`. Where `real` is 0, states carry over."""
    units = kernel.shape[0]

    def previous(states: Tensor) -> Tensor:
        zeros = tf.zeros_like(states[:1])
        return tf.concat([states[1:], zeros] if reverse else [zeros, states[:-1]], axis=0)

    def gates(z: Tensor) -> tuple[Tensor, ...]:
        enter, forget, candidate, leave = tf.split(z, 4, axis=-1)
        return tf.sigmoid(enter), tf.sigmoid(forget), tf.tanh(candidate), tf.sigmoid(leave)

    @tf.custom_gradient
    def run(projected: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        def forward(state: tuple[Tensor, ...], step: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            (h, c, _), (z, keep) = state, step
            z += tf.matmul(h, kernel)
            enter, forget, candidate, leave = gates(z)
            new_c = forget * c + enter * candidate
            return h + keep * (leave * tf.tanh(new_c) - h), c + keep * (new_c - c), z

        wide = tf.zeros_like(projected[0])
        zeros = wide[:, :units]
        hs, cs, zs = tf.scan(forward, (projected, real), (zeros, zeros, wide), reverse=reverse)

        def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
            transposed = tf.transpose(kernel)

            def backward(state: tuple[Tensor, ...], step: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                (d_h, d_c, _), (d_output, z, c, old_c, keep) = state, step
                enter, forget, candidate, leave = gates(z)
                squashed, d_h = tf.tanh(c), d_h + d_output
                own_h, own_c = keep * d_h, keep * d_c
                d_new_c = own_c + tf.raw_ops.TanhGrad(y=squashed, dy=own_h * leave)
                parts = [
                    tf.raw_ops.SigmoidGrad(y=enter, dy=d_new_c * candidate),
                    tf.raw_ops.SigmoidGrad(y=forget, dy=d_new_c * old_c),
                    tf.raw_ops.TanhGrad(y=candidate, dy=d_new_c * enter),
                    tf.raw_ops.SigmoidGrad(y=leave, dy=own_h * squashed),
                ]
                d_z = tf.concat(parts, axis=-1)
                return d_h - own_h + tf.matmul(d_z, transposed), d_c - own_c + d_new_c * forget, d_z

            saved = (tf.convert_to_tensor(upstream), zs, cs, previous(cs), real)
            *_, d_zs = tf.scan(backward, saved, (zeros, zeros, wide), reverse=not reverse)
            rows = tf.reshape(previous(hs), (-1, units)), tf.reshape(d_zs, (-1, 4 * units))
            return d_zs, tf.matmul(*rows, transpose_a=True)

        return hs, gradient

    return run(projected, kernel)
