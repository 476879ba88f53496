"""A table's columns, and beside them its texts."""

import keras
import tensorflow as tf

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.encoders.encoder import RowEncoder, Tensors
from kerasgx.encoders.texts import TextEncoder

_PREFIX = "text_"


class TextColumnsEncoder(RowEncoder):
    """The model's network takes the other columns. The texts' models answer beside it.

    A row's gates are those of its columns, and then those of each text's words in turn.

    Args:
        text_network: The layer that takes what `texts` gives. It is tuned apart from the network.
    """

    def __init__(
        self, columns: ColumnEncoder, texts: TextEncoder, text_network: keras.Layer
    ) -> None:
        super().__init__(dtype="float32")
        self.columns, self.texts, self.text_network = columns, texts, text_network
        self.text_network.trainable = False
        self._num_columns = len(columns.features.columns)
        self.built = True

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        return self.columns.raw_spec | self.texts.raw_spec

    @property
    def num_side_parts(self) -> int:
        return 1 + self.texts.num_side_parts

    def encode_raw(self, arrays: Tensors) -> Tensors:
        return self._joined(self.columns.encode_raw(arrays), arrays)

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        """Encodes the columns, and any texts. The batches that train the network have no texts."""
        encoded = self.columns(batch, training=training)
        return self._joined(encoded, batch) if "words" in batch else encoded

    def _joined(self, encoded: Tensors, batch: Tensors) -> Tensors:
        texts = self.texts({name: batch[name] for name in self.texts.raw_spec})
        counts = self._num_columns + tf.reduce_sum(tf.cast(texts["real"], "int32"), (1, 2))
        real = tf.sequence_mask(counts, tf.maximum(tf.reduce_max(counts), 1))
        return encoded | {"real": real} | _prefixed(texts)

    def side_outputs(self, encoded: Tensors) -> list[tf.Tensor]:
        if not (texts := _of_texts(encoded)):
            shape = tf.shape(encoded["real"])[0], self.text_network.output_bias.shape[0]
            return [tf.zeros(shape)] * self.num_side_parts
        return [self.text_network(encoded=texts, training=False), *self.texts.side_outputs(texts)]

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        texts = _of_texts(encoded)
        is_word = tf.reshape(tf.cast(texts["real"], "int32"), (tf.shape(gates)[0], -1))
        places = is_word * (self._num_columns + tf.cumsum(is_word, axis=1, exclusive=True))
        own = tf.gather(gates, places, batch_dims=1) * tf.cast(is_word, gates.dtype)
        texts = self.texts.gated(texts, tf.reshape(own, tf.shape(texts["real"])))
        return self.columns.gated(encoded, gates) | _prefixed(texts)


def _prefixed(texts: Tensors) -> Tensors:
    return {_PREFIX + name: tensor for name, tensor in texts.items()}


def _of_texts(encoded: Tensors) -> Tensors:
    return {
        name.removeprefix(_PREFIX): x for name, x in encoded.items() if name.startswith(_PREFIX)
    }
