"""A pretrained transformer, and a linear layer on what it makes of a whole text."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.encoders.reader import Reader, ReaderSettings
from kerasgx.networks.network import Network
from kerasgx.pretrained.precision import training_precision


class PooledNetwork(Network):
    """Averages a transformer's states over each text, and gives the outputs by a linear layer.

    The vectors of a table's text columns are concatenated.

    Args:
        activation: The activation of a published classifier's hidden layer. Such a model takes each
            window's first state through that layer, and averages over a text's windows.
    """

    def __init__(
        self,
        reader: ReaderSettings,
        num_outputs: int,
        num_columns: int = 1,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.reader = Reader(reader, dtype=self.dtype_policy)
        self.size = num_columns * self.reader.width
        self.hidden = None
        if activation is not None:
            self.hidden = keras.layers.Dense(self.size, activation, dtype="float32")
            self.hidden.build((None, self.size))
        self.centre = self.add_weight(
            (self.size,), "zeros", "float32", trainable=False, autocast=False
        )
        self.head = keras.layers.Dense(num_outputs, kernel_initializer="zeros", dtype="float32")
        self.head.build((None, self.size))
        self.built = True

    def vectors(
        self, encoded: Tensors, training: bool = False, precision: str | None = None
    ) -> tf.Tensor:
        """`(B, size)`: what the last layer takes."""
        if self.hidden is None:
            vectors = self.reader.mean_states(encoded, training, precision)
        else:
            states, texts = self.reader.first_states(encoded, training, precision)
            vectors = tf.math.segment_mean(self.hidden(states), texts)
        return tf.reshape(vectors, (-1, self.size))

    def outputs(self, vectors: tf.Tensor | np.ndarray) -> tf.Tensor:
        """Applies only the last layer, to vectors that `vectors` has given."""
        return self.head(vectors - self.centre.value)

    def call(self, encoded: Tensors, training: bool = False) -> tf.Tensor:
        precision = training_precision() if training else None
        return self.outputs(self.vectors(encoded, training, precision))
