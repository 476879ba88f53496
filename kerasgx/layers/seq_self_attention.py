from typing import Any

import keras
import keras_self_attention
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import check_count
from kerasgx.layers.operations.additive_scores import additive_scores
from kerasgx.layers.operations.groups import Axis, masked_softmax
from kerasgx.layers.operations.neighbours import Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class SeqSelfAttention(keras_self_attention.SeqSelfAttention):
    """keras-self-attention's layer, with its arguments, weights and output on unpadded input.

    Unlike it, this one never attends to padding, gives zeros at padded positions, and keeps no
    `(B, T, T, units)` tensor. With `attention_width`, memory grows with length times width, unless
    the scores are returned or regularised.

    Call arguments:
        inputs: `(B, T, F)`.
        mask: `(B, T)`, false for padding; by default the Keras mask of `inputs`.
        return_attention_scores: Also return the `(B, T, T)` weights, as `return_attention=True`
            does for every call.

    Returns:
        `(B, T, F)`, and on request the weights too.

    Raises:
        ValueError: If `units` or `attention_width` is below 1.

    Example:
        >>> layer = gx.layers.SeqSelfAttention()
        >>> output, scores = layer(np.ones((1, 2, 3)), return_attention_scores=True)
        >>> scores.numpy().tolist()
        [[[0.5, 0.5], [0.5, 0.5]]]
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_count("units", self.units)
        if self.attention_width is not None:
            check_count("attention_width", self.attention_width)

    def call(
        self, inputs: Tensor, mask: Tensor | None = None, return_attention_scores: bool = False
    ) -> Any:
        """Runs the layer. The class's docstring has the arguments and the result."""
        real = ops.ones_like(inputs[..., 0], "bool") if mask is None else ops.cast(mask, "bool")
        x = inputs if mask is None else ops.where(real[..., None], inputs, 0)
        length = tf.shape(inputs)[1]
        returns_scores = self.return_attention or return_attention_scores
        whole = returns_scores or self.attention_regularizer_weight > 0
        query_at, key_at = self._blocks(length, whole)

        def pick(sequences: Tensor, positions: Tensor) -> Tensor:
            """Cuts `(B, T, ...)` into `(B * blocks, positions, ...)`, with zeros past the ends."""
            if self.attention_width is None:
                return sequences
            padding = [(0, 0), (1, 1)] + [(0, 0)] * (len(sequences.shape) - 2)
            inside = tf.clip_by_value(positions + 1, 0, length + 1)
            blocks = tf.gather(tf.pad(sequences, padding), inside, axis=1)
            return tf.reshape(blocks, (-1, tf.shape(positions)[1], *sequences.shape[2:]))

        values = pick(x, key_at)
        if self.attention_type == self.ATTENTION_TYPE_ADD:
            queries = ops.matmul(x, self.Wt) + (self.bh if self.use_additive_bias else 0)
            keys = pick(ops.matmul(x, self.Wx), key_at)
            scores = additive_scores(pick(queries, query_at), keys, self.Wa.value)
        else:
            scores = tf.matmul(pick(ops.matmul(x, self.Wa), query_at), values, transpose_b=True)
        scores = self.attention_activation(scores + self.ba if self.use_attention_bias else scores)

        allowed = pick(real, query_at)[:, :, None] & pick(real, key_at)[:, None, :]
        if self.attention_width is not None:
            ahead = key_at[0] - query_at[0][:, None] + self._behind
            allowed &= (ahead >= 0) & (ahead < self.attention_width)
        all_allowed = mask is None and self.attention_width is None
        weights = (
            tf.nn.softmax(scores) if all_allowed else masked_softmax(scores, allowed, Axis(-1))
        )
        output = tf.reshape(tf.matmul(weights, values), (tf.shape(x)[0], -1, x.shape[-1]))
        output = tf.ensure_shape(output[:, :length], x.shape)

        if self.attention_regularizer_weight > 0:
            overlap = tf.matmul(weights, weights, transpose_b=True)
            excess = ops.cast(overlap, "float32") - tf.linalg.diag(ops.cast(real, "float32"))
            self.add_loss(self.attention_regularizer_weight * ops.mean(ops.sum(excess**2, (1, 2))))
        return [output, weights] if returns_scores else output

    @property
    def _behind(self) -> int:
        """How many earlier positions a window covers."""
        return int(self.attention_width - 1 if self.history_only else self.attention_width // 2)

    def _blocks(self, length: Tensor, whole: bool) -> tuple[Tensor, Tensor]:
        """The positions of each block of queries, and of the keys that their windows cover."""
        everything = tf.range(length)[None]
        if whole or self.attention_width is None:
            return everything, everything
        banded = length > 2 * self.attention_width
        size = tf.where(banded, self.attention_width, length)
        starts = tf.range(0, length, size)[:, None]
        behind, span = tf.where(banded, self._behind, 0), tf.where(banded, 2 * size - 1, length)
        return starts + tf.range(size), starts - behind + tf.range(span)

    def compute_output_spec(
        self, inputs: Tensor, mask: Tensor | None = None, return_attention_scores: bool = False
    ) -> Any:
        """Tells Keras the shape of the result, without running the layer."""
        batch, length, _ = inputs.shape
        output = keras.KerasTensor(inputs.shape, self.compute_dtype)
        if self.return_attention or return_attention_scores:
            return [output, keras.KerasTensor((batch, length, length), self.compute_dtype)]
        return output

    @staticmethod
    def get_custom_objects() -> dict[str, Any]:
        """Gives this class by name, as keras-self-attention's method gives its own."""
        return {"SeqSelfAttention": SeqSelfAttention}
