"""Message passing that ends in an answer for each node, or for each graph."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from kerasgx.encoders.graphs import EncodedGraph
from kerasgx.layers import GraphPooling
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.layers.operations.groups import Segments, widen
from kerasgx.networks.architecture import Architecture
from kerasgx.networks.graph_network import GraphNetwork
from kerasgx.networks.network import Network, small_head

_HEAD_UNITS = 64
_FAR = 1e6


class _Readout(Network):
    """A network around a `GraphNetwork`, which it holds as `stack`."""

    stack: GraphNetwork

    @property
    def attention_layers(self) -> list[MessagePassing]:
        """The layers that have attention, in order."""
        return [layer for layer in self.stack.in_order() if getattr(layer, "attention", None)]

    @property
    def attention_methods(self) -> tuple[str, ...]:
        return ("attention",) if self.attention_layers else ()


class NodeNetwork(_Readout):
    """Passes messages, and gives the outputs of the nodes that the input's `rows` ask for."""

    def __init__(
        self, architecture: Architecture, num_features: int, num_outputs: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.stack = GraphNetwork(architecture, num_features, num_outputs, dtype=self.dtype_policy)
        self.built = True

    @property
    def output_bias(self) -> keras.Variable:
        return self.stack.head[0].bias

    def call(self, encoded: EncodedGraph, training: bool = False) -> tf.Tensor:
        h = self.stack(x=encoded.features, training=training, **encoded.links)
        if encoded.real_nodes is not None:
            h = tf.gather(tf.reshape(h, (-1, h.shape[-1])), encoded.real_nodes)
        return tf.cast(h if encoded.rows is None else tf.gather(h, encoded.rows), "float32")


class PooledNetwork(_Readout):
    """Pools each graph's nodes, and gives its outputs by a small MLP.

    A sum is far from zero, so an MLP is slow to learn a value that grows with a graph's size. Given
    `usual_size`, the mean and the deviation of the number of nodes, it gets the sum in two parts:
    the nodes' mean, and that mean times how unusual the size is. The `pooling` "mixed" adds each
    unit's largest value, which finds one telling group among many nodes.
    """

    def __init__(
        self,
        architecture: Architecture,
        num_features: int,
        num_outputs: int,
        pooling: str,
        usual_size: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.stack = GraphNetwork(architecture, num_features, None, dtype=self.dtype_policy)
        self._is_mixed = pooling == "mixed"
        self.pool = GraphPooling("sum" if self._is_mixed else pooling, dtype="float32")
        activation = "silu" if architecture.name == "residual" else "relu"
        self.hidden = keras.layers.Dense(_HEAD_UNITS, activation=activation, dtype="float32")
        self.usual_size = usual_size and tuple(usual_size)
        self.pool.build((None, self.stack.output_units))
        parts = 2 if usual_size else 1
        if self._is_mixed:
            parts += 1
        self.hidden.build((None, self.stack.output_units * parts))
        self.head = small_head(_HEAD_UNITS, num_outputs)
        self.built = True

    def call(self, encoded: EncodedGraph, training: bool = False) -> tf.Tensor:
        h = self.stack(x=encoded.features, training=training, **encoded.links)
        graphs = {"graph_ids": encoded.graph_ids, "num_graphs": encoded.num_graphs}
        pooled = self.pool(h, **graphs)
        if self.usual_size:
            usual, deviation = self.usual_size
            sizes = self.pool(tf.ones_like(h[..., :1]), **graphs)
            means = pooled / tf.maximum(sizes, 1)
            pooled = tf.concat([means, means * (sizes - usual) / deviation], axis=-1)
        if self._is_mixed:
            largest = Segments(encoded.graph_ids, encoded.num_graphs).max(widen(h))
            # A batch's spare graph may be empty, and then has no largest value.
            pooled = tf.concat([pooled, tf.maximum(largest, -_FAR)], axis=-1)
        wanted = pooled if encoded.rows is None else tf.gather(pooled, encoded.rows)
        return self.head(self.hidden(wanted))
