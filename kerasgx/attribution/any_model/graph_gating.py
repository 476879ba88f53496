"""Gates on the edges and nodes of a user's model that is built from `gx.layers`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gated_model import Choices
from kerasgx.attribution.any_model.gating import Gating
from kerasgx.attribution.any_model.model_call import ModelCall, in_full_precision
from kerasgx.attribution.any_model.model_inputs import ModelInputs, Slot
from kerasgx.attribution.integral.paths import Paths, Tensors
from kerasgx.attribution.taps import layers_in, tapped
from kerasgx.layers.message_passing import MessagePassing

_NO_EDGE = np.iinfo(np.int64).max


class Extras(NamedTuple):
    """The arrays that a job appends to the inputs of a graph model. Each has one row."""

    focus: Any
    """The row of the output that is explained."""
    keys: Any
    """The sorted `edge_keys` of the edges that have gates, and then one that no edge has."""
    nodes: Any
    """A 1 for each node."""

    @classmethod
    def added(cls, inputs: ModelInputs, focus: int, keys: np.ndarray, nodes: int) -> ModelInputs:
        extras = (
            np.array([focus], np.int32),
            np.append(keys, _NO_EDGE)[None],
            np.ones((1, nodes), np.float32),
        )
        shapes = (None,), (None, None), (None, None)
        slots = map(Slot, cls._fields, shapes, strict=True)
        return replace(inputs, arrays=[*inputs.arrays, *extras], slots=[*inputs.slots, *slots])

    @classmethod
    def split(cls, inputs: list[Any]) -> tuple[list[Any], Extras]:
        count = len(inputs) - len(cls._fields)
        return inputs[:count], cls(*inputs[count:])


def edge_keys(sources: Any, targets: Any) -> Any:
    """One number for each edge, from int64 ends. They sort by target, and then by source."""
    return targets * 2**32 + sources


@dataclass(frozen=True)
class GraphChoices:
    """What a trace depends on, for one graph with a first axis of size 1 and with `Extras`."""

    at_inputs: Choices
    gates_at: str
    """Where the gates sit: "inputs", "edges", or the "nodes" that the first graph layer gets."""
    takes_batches: bool
    """Whether the model takes a padded batch, and not a single graph without that first axis."""
    picks_row: bool

    def gating(self, model: keras.Model, inputs: ModelInputs, specs: list[tf.TensorSpec]) -> Gating:
        call = GraphCall(model, inputs.structure, self)
        if self.gates_at == "inputs":
            return self.at_inputs.for_call(call, inputs.names, specs)
        return GraphGating(call, specs, self.gates_at == "edges")


class GraphCall(ModelCall):
    """A call of a graph model that gives, in each row, the output for one graph or node."""

    def __init__(self, model: keras.Model, structure: Any, choices: GraphChoices) -> None:
        super().__init__(model, structure, choices.at_inputs.output, choices.takes_batches)
        self._picks_row = choices.picks_row

    def chosen(self, inputs: Tensors) -> tf.Tensor:
        model_inputs, extras = Extras.split(inputs)
        if self.takes_batches:
            output = super().chosen(model_inputs)
        else:
            output = super().chosen([x[0] for x in model_inputs])[None]
        return tf.gather(output, extras.focus, batch_dims=1) if self._picks_row else output


class GraphGating(Gating):
    """A gate scales the messages along one edge in every layer, or the features of one node."""

    def __init__(self, call: ModelCall, inputs: list[tf.TensorSpec], at_edges: bool) -> None:
        super().__init__(call, inputs)
        self.scored, self._at_edges = [], at_edges
        self.specs = Paths([tf.TensorSpec((None, None), self.dtype)], {"inputs": inputs}, [])
        self._study(lambda *tensors: call(list(tensors)))

    @property
    def held(self) -> list[int]:
        return []

    def paths(self, inputs: list[Any], baselines: list[Any], each: int) -> Paths:
        _, extras = Extras.split(inputs)
        like = extras.keys if self._at_edges else extras.nodes
        return Paths([np.ones(like.shape, self.dtype)], {"inputs": inputs}, [])

    def outputs(self, gates: Tensors, fixed: Any, starts: Tensors) -> tf.Tensor:
        # All rows are points on the path of the same graph.
        keys, [own] = Extras.split(fixed["inputs"])[1].keys[0], gates

        def of_edges(graphs: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
            wanted = edge_keys(tf.cast(sources, "int64"), tf.cast(targets, "int64"))
            places = tf.reshape(tf.searchsorted(keys, tf.reshape(wanted, [-1])), tf.shape(wanted))
            found = tf.gather_nd(own, tf.stack([graphs, places], axis=-1))
            return tf.where(tf.equal(tf.gather(keys, places), wanted), found, 1)

        if self._at_edges:
            return with_edge_gates(self.call, fixed["inputs"], of_edges)
        waiting = [own if self.call.takes_batches else own[0]]

        def scale_first(prepare: Any, x: tf.Tensor, *args: Any, **kwargs: Any) -> Any:
            x = x * tf.cast(waiting.pop(), x.dtype)[..., None] if waiting else x
            return prepare(x, *args, **kwargs)

        return _with_graph_tap(self.call, fixed["inputs"], scale_first)


def with_edge_gates(call: ModelCall, inputs: Tensors, gates_of: Any) -> tf.Tensor:
    """The outputs, where `gates_of(graphs, sources, targets)` scales each layer's messages."""

    def gate(prepare: Any, *args: Any, **kwargs: Any) -> Any:
        x, graph = prepare(*args, **kwargs)
        graph.gates = gates_of(*graph.ends())
        return x, graph

    return _with_graph_tap(call, inputs, gate)


def _with_graph_tap(call: ModelCall, inputs: Tensors, tap: Any) -> tf.Tensor:
    taps = dict.fromkeys(layers_in(call.model, MessagePassing), tap)
    with tapped(taps, "prepare"), in_full_precision(call.model):
        return call(inputs)
