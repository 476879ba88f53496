"""An `Architecture` as a stack of message-passing layers."""

import math
from typing import Any

import keras
from keras import ops

from kerasgx.layers import GraphAttention, GraphConvolution
from kerasgx.layers.identity_convolution import IdentityConvolution
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.layers.node_projection import NodeProjection
from kerasgx.layers.operations.neighbours import Tensor
from kerasgx.layers.page_rank import PageRank
from kerasgx.layers.residual_block import ResidualBlock
from kerasgx.networks.architecture import Architecture


class GraphNetwork(keras.layers.Layer):
    """Turns node features into raw outputs or, with `num_outputs=None`, into hidden features."""

    def __init__(
        self, architecture: Architecture, num_features: int, num_outputs: int | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.architecture = architecture
        self.output_units = num_features
        self.hidden: list[MessagePassing] = []
        self.head: list[MessagePassing] = []
        self.supports_masking = True

        a = architecture
        # In most papers the last of the layers gives the outputs.
        last_gives_outputs = (
            num_outputs is not None
            and not a.jumping_knowledge
            and a.name not in ("gcnii", "residual")
        )
        if a.name == "gcnii":
            self._add(self.hidden, self._projection(a.units, "relu"))
        elif a.name == "residual":
            options = self._shared(first=True) | {"dropout": a.input_dropout}
            self._add(self.hidden, NodeProjection(a.units, **options))
        for _ in range(a.num_layers - 1 if last_gives_outputs else a.num_layers):
            self._add(self.hidden, self._layer(a.units, last=False))
        if a.steps and not last_gives_outputs:
            self._add(self.hidden, self._page_rank())
        if a.jumping_knowledge == "concat":
            self.output_units = sum(layer.output_units for layer in self.hidden)
        if num_outputs is not None:
            if last_gives_outputs:
                self._add(self.head, self._layer(num_outputs, last=True))
            else:
                self._add(self.head, self._projection(num_outputs))
        if a.steps and last_gives_outputs:
            self._add(self.head, self._page_rank())
        self.built = True

    def in_order(self) -> list[MessagePassing]:
        """All layers, from the first to the last."""
        return [*self.hidden, *self.head]

    def _add(self, stack: list[MessagePassing], layer: MessagePassing) -> None:
        a, is_first = self.architecture, not self.in_order()
        reads_edges = isinstance(layer, GraphAttention | GraphConvolution | ResidualBlock)
        if a.edge_values and (reads_edges or (is_first and a.starts_with_edge_values)):
            layer.build((None, self.output_units), (None, a.edge_values))  # type: ignore[call-arg]
        else:
            layer.build((None, self.output_units))
        stack.append(layer)
        self.output_units = layer.output_units

    def _shared(self, first: bool) -> dict[str, Any]:
        a = self.architecture
        decay = a.weight_decay if first else a.later_weight_decay
        penalty = keras.regularizers.L2(decay / 2) if decay else None
        return {"dropout": a.dropout, "kernel_regularizer": penalty, "dtype": self.dtype_policy}

    def _projection(self, units: int, activation: str | None = None) -> MessagePassing:
        return NodeProjection(units, activation=activation, **self._shared(first=True))

    def _page_rank(self) -> MessagePassing:
        a = self.architecture
        return PageRank(
            self.output_units, a.steps, a.teleport, a.edge_dropout, dtype=self.dtype_policy
        )

    def _layer(self, units: int, last: bool) -> MessagePassing:
        a, options = self.architecture, self._shared(first=not self.hidden)
        options["activation"] = None if last else "elu" if a.name.startswith("gat") else "relu"
        if a.name in ("appnp", "mlp"):
            return NodeProjection(units, **options)
        if a.name == "residual":
            options |= {"activation": None, "dropout": 0.0}
            return ResidualBlock(units, a.aggregation == "sum", a.dropout, **options)
        if a.name == "gcn":
            return GraphConvolution(units, **options)
        if a.name == "gcnii":
            strength = math.log(a.identity_strength / len(self.hidden) + 1)
            return IdentityConvolution(units, a.teleport, strength, **options)
        return GraphAttention(
            units,
            a.output_heads if last else a.num_heads,
            attention=a.attention,
            concat_heads=not last,
            residual=a.residual,
            self_loops=a.self_loops,
            attention_dropout=a.edge_dropout,
            **options,
        )

    def call(self, x: Tensor, training: bool | None = None, **graph: Any) -> Tensor:
        """Runs all layers. `graph` holds either `edges`, or `adjacency` and `mask`."""
        states: list[Tensor] = []
        for layer in self.hidden:
            extra = {"initial": states[0]} if isinstance(layer, IdentityConvolution) else {}
            x = layer(x=x, training=training, **graph, **extra)
            states.append(x)
        if self.architecture.jumping_knowledge:
            x = self.combine(states)
        for layer in self.head:
            x = layer(x=x, training=training, **graph)
        return x

    def combine(self, states: list[Tensor]) -> Tensor:
        """Joins the outputs of all hidden layers, which is called jumping knowledge."""
        if self.architecture.jumping_knowledge == "concat":
            return ops.concatenate(states, axis=-1)
        return ops.max(ops.stack(states), axis=0)
