"""A multilayer perceptron."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.networks.network import Network


class DenseNetwork(Network):
    """Dense layers with ReLU and dropout, which `stack` holds as a plain Keras model."""

    def __init__(
        self,
        num_features: int,
        num_outputs: int,
        units: Sequence[int],
        l1: float,
        dropout: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        policy, penalty = {"dtype": self.dtype_policy}, keras.regularizers.L1(l1) if l1 else None
        layers = [keras.Input((num_features,))]
        for size in units:
            layers.append(keras.layers.Dense(size, "relu", kernel_regularizer=penalty, **policy))
            layers.append(keras.layers.Dropout(dropout, **policy))
        head = keras.layers.Dense(num_outputs, kernel_regularizer=penalty, dtype="float32")
        self.stack = keras.Sequential([*layers, head])
        self.built = True

    @property
    def output_bias(self) -> keras.Variable:
        return self.stack.layers[-1].bias

    def call(self, encoded: Tensors, training: bool = False) -> tf.Tensor:
        return self.stack(encoded["features"], training=training)
