"""Several perceptrons that share their layers (after Gorishniy et al., 2025)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.layers.operations.dropout import dropout
from kerasgx.networks.network import Network


class EnsembleNetwork(Network):
    """An ensemble whose members differ only in a scale for each input and in their last layer.

    In training it gives `(examples, members, outputs)`, so that each learns from its own mistakes.
    Otherwise it gives their mean.
    """

    def __init__(
        self,
        num_inputs: int,
        num_outputs: int,
        units: Sequence[int],
        l1: float,
        dropout: float,
        members: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.members, self._rate, self._seed = members, dropout, keras.random.SeedGenerator()
        penalty = keras.regularizers.L1(l1) if l1 else None
        normal = keras.initializers.RandomNormal(stddev=1.0)
        self.scales = self.add_weight((members, num_inputs), normal, name="scales")
        self.hidden = []
        for inputs, size in zip([num_inputs, *units], units, strict=False):
            start = _uniform(inputs)
            # Along a smooth activation, an explanation's integral needs few steps.
            layer = keras.layers.Dense(
                size, "gelu", True, start, start, penalty, dtype=self.dtype_policy
            )
            layer.build((None, inputs))
            self.hidden.append(layer)
        width = [num_inputs, *units][-1]
        shape = (members, width, num_outputs)
        self.heads = self.add_weight(shape, _uniform(width), regularizer=penalty, name="heads")
        self.bias = self.add_weight((num_outputs,), "zeros", name="bias", autocast=False)
        self.built = True

    @property
    def output_bias(self) -> keras.Variable:
        return self.bias

    def call(self, encoded: Tensors, training: bool = False) -> tf.Tensor:
        states = encoded["features"][:, None] * self.scales.value
        states = tf.reshape(states, (-1, states.shape[-1]))
        for layer in self.hidden:
            states = layer(states)
            if training and self._rate:
                states = dropout(states, self._rate, self._seed)
        states = tf.cast(tf.reshape(states, (-1, *self.heads.shape[:2])), "float32")
        heads = tf.cast(self.heads.value, "float32")
        if training:
            return tf.einsum("bmu,muo->bmo", states, heads) + self.bias.value
        return tf.tensordot(states, heads, 2) / self.members + self.bias.value

    def first_member(self, embedding: np.ndarray) -> keras.Sequential:
        """Returns the first member as a plain stack. The matrix `embedding` is its encoder."""
        pairs = [[layer.kernel.numpy(), layer.bias.numpy()] for layer in self.hidden]
        pairs.append([self.heads.numpy()[0], self.bias.numpy()])
        pairs[0][0] = embedding * self.scales.numpy()[0] @ pairs[0][0]
        hidden = [keras.layers.Dense(layer.units, "gelu") for layer in self.hidden]
        head = keras.layers.Dense(self.heads.shape[-1])
        stack = keras.Sequential([keras.Input(embedding.shape[:1]), *hidden, head])
        stack.set_weights([weight for pair in pairs for weight in pair])
        return stack


def _uniform(num_inputs: int) -> keras.initializers.Initializer:
    return keras.initializers.RandomUniform(-(num_inputs**-0.5), num_inputs**-0.5)
