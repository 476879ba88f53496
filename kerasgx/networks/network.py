"""What every network can do."""

from typing import Any

import keras
import tensorflow as tf


class Network(keras.layers.Layer):
    """Takes what an encoder gives, and returns raw float32 outputs with one row an example."""

    @property
    def output_bias(self) -> keras.Variable:
        """The bias of the layer that gives the outputs."""
        return self.head.bias

    @property
    def attention_methods(self) -> tuple[str, ...]:
        """The methods of `gx.explain` that look at this network's attention."""
        return ()

    def call(self, encoded: Any, training: bool = False) -> tf.Tensor:
        raise NotImplementedError


def small_head(num_inputs: int, num_outputs: int) -> keras.layers.Dense:
    """A last layer that starts small, because sums over many tokens or nodes are large."""
    small = keras.initializers.RandomNormal(stddev=0.01)
    head = keras.layers.Dense(num_outputs, kernel_initializer=small, dtype="float32")
    head.build((None, num_inputs))
    return head


class ConstantNetwork(Network):
    """The same outputs for every example, in the place of a network that has nothing to read."""

    def __init__(self, num_outputs: int) -> None:
        super().__init__(dtype="float32")
        self.bias = self.add_weight((num_outputs,), "zeros", name="bias")
        self.built = True

    @property
    def output_bias(self) -> keras.Variable:
        return self.bias

    def call(self, encoded: Any, training: bool = False) -> tf.Tensor:
        return tf.tile(self.bias.value[None], (tf.shape(encoded["real"])[0], 1))
