from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.internals import under_xla
from kerasgx.layers.operations.lstm_scan import lstm_scan
from kerasgx.layers.operations.neighbours import Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class BiLSTM(keras.layers.Bidirectional):
    """`Bidirectional(LSTM(units))` with the same weights, outputs and gradients, faster on a CPU.

    With a GPU (cuDNN), under XLA and in float64, Keras's own code runs instead.

    Args:
        units: Size of each direction; the output has twice this.
        return_sequences: Return every step's output, and zeros at masked steps.
        dropout: Dropout rate of the inputs, with one mask for all steps, as in Keras.

    Call arguments:
        sequences: `(B, T, F)`.
        mask: `(B, T)`, false for padding; by default the Keras mask of `sequences`.

    Returns:
        `(B, 2 * units)`, or with `return_sequences` `(B, T, 2 * units)`.

    Raises:
        ValueError: If `units` is below 1, or `dropout` is not from 0 to below 1.

    Example:
        >>> tuple(gx.layers.BiLSTM(4)(np.ones((2, 5, 3))).shape)
        (2, 8)
    """

    def __init__(
        self, units: int, *, return_sequences: bool = False, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        check_count("units", units)
        check_rate("dropout", dropout)
        if kwargs.get("merge_mode", "concat") != "concat" or "backward_layer" in kwargs:
            raise ValueError("BiLSTM always concatenates two like directions. Use `Bidirectional`.")
        one_way = keras.layers.LSTM(
            units, return_sequences=return_sequences, dropout=dropout, dtype=kwargs.get("dtype")
        )
        super().__init__(one_way, **kwargs)
        self.units, self.dropout = units, dropout
        for layer in (self, self.forward_layer, self.backward_layer):
            layer.supports_masking = True  # They do use the mask, but Keras 3.16 warns.

    def build(self, sequences_shape: Any) -> None:
        """Makes the weights, for inputs of this shape."""
        # Keras matches these arguments to `call`'s, and ours takes no initial state.
        super().build(sequences_shape)

    def call(
        self, sequences: Tensor, mask: Tensor | None = None, training: bool | None = None
    ) -> Tensor:
        """Runs the layer. The class's docstring has the arguments and the result."""
        if under_xla() or self.compute_dtype == "float64" or tf.config.list_logical_devices("GPU"):
            return super().call(sequences, mask=mask, training=training)
        outputs = []
        for layer in (self.forward_layer, self.backward_layer):
            x, cell = sequences, layer.cell
            if training and self.dropout:
                x = keras.random.dropout(x, self.dropout, (None, 1, None), cell.seed_generator)
            weights = [cell.kernel.value, cell.bias.value[None], cell.recurrent_kernel.value]
            kernel = tf.cast(tf.concat(weights, axis=0), "float32")
            order = _TimeOrder(mask, layer.go_backwards)
            states = lstm_scan(order.packed(x), kernel, self.return_sequences)
            outputs.append(order.unpacked(states) if self.return_sequences else states)
        return ops.cast(ops.concatenate(outputs, axis=-1), self.compute_dtype)

    def compute_output_shape(self, sequences_shape: Any) -> Any:
        """Tells Keras the shape of the result, without running the layer."""
        return (*sequences_shape[: 2 if self.return_sequences else 1], 2 * self.units)

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | {
            "units": self.units,
            "return_sequences": self.return_sequences,
            "dropout": self.dropout,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> BiLSTM:
        return cls(**config)


def _slots(real: Tensor, backwards: bool) -> Tensor:
    """Gives each of `(B, T)` steps its position among `T * B` in time order, and padding -1.

    All sequences end at the last step. The zeros before them leave the state at zero, so the
    recurrence needs no mask.
    """
    batch, length = tf.unstack(tf.shape(real))
    times = length - tf.cumsum(tf.cast(real, "int32"), axis=1, reverse=not backwards)
    return tf.where(real, times * batch + tf.range(batch)[:, None], -1)


class _TimeOrder:
    """Turns `(B, T, F)` into the steps of one direction, and their states back."""

    def __init__(self, mask: Tensor | None, backwards: bool) -> None:
        self._slots = None if mask is None else _slots(ops.cast(mask, "bool"), backwards)
        self._backwards = backwards

    def packed(self, x: Tensor) -> Tensor:
        """Gives `(T, B, F + 1)` steps. The last feature, 1 at real steps, carries the bias."""
        x = tf.cast(x, "float32")
        x = tf.concat([x, tf.ones(tf.concat([tf.shape(x)[:2], [1]], 0))], axis=-1)
        if self._slots is None:
            steps = tf.transpose(x, (1, 0, 2))
            return tf.reverse(steps, [0]) if self._backwards else steps
        batch, length = tf.unstack(tf.shape(self._slots))
        packed = tf.math.unsorted_segment_sum(x, self._slots, length * batch)
        return tf.reshape(packed, (x.shape[1] or length, batch, x.shape[-1]))

    def unpacked(self, states: Tensor) -> Tensor:
        """Gives `(B, T, units)` states. Padding gets its sequence's first state, which is zeros."""
        if self._slots is None:
            return tf.transpose(tf.reverse(states, [0]) if self._backwards else states, (1, 0, 2))
        first = tf.range(tf.shape(self._slots)[0])[:, None]
        rows = tf.reshape(states, (-1, states.shape[-1]))
        return tf.gather(rows, tf.where(self._slots < 0, first, self._slots))
