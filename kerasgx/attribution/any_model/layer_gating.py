"""Gates at the output of an inner layer."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gating import Gating
from kerasgx.attribution.any_model.input_gating import InputGating
from kerasgx.attribution.any_model.model_call import in_full_precision
from kerasgx.attribution.any_model.tracer.blending import between
from kerasgx.attribution.integral.paths import Paths, Tensors
from kerasgx.attribution.taps import layers_in, recorded, tapped
from kerasgx.chunks import map_chunks
from kerasgx.tracing import Traced


def find_layer(model: keras.Model, wanted: keras.Layer | str) -> keras.Layer:
    layers = layers_in(model)
    found = [layer for layer in layers if layer is wanted or wanted in (layer.name, layer.path)]
    if len(found) != 1:
        raise ValueError(
            f"`layer` must be one of the model's layers, or the name of one. {wanted!r} matches "
            f"{len(found)} of: {[layer.name for layer in layers]}"
        )
    return found[0]


def output_of(layer: keras.Layer, run: Callable[[], Any]) -> tf.Tensor:
    """What the layer gives during `run()`."""
    with recorded([layer]) as calls:
        run()
    outputs = [call.result for call in calls]
    if len(outputs) != 1 or not (
        isinstance(outputs[0], tf.Tensor) and outputs[0].dtype.is_floating
    ):
        raise ValueError(
            f"Layer {layer.name!r} must be called once, and give one tensor of floats."
        )
    return outputs[0]


class LayerGating(Gating):
    """The layer's output moves from what it is at the baseline. All that bypasses it stays."""

    def __init__(self, at_inputs: InputGating, layer: keras.Layer) -> None:
        super().__init__(at_inputs.call, at_inputs.input_specs)
        self._at_inputs, self.layer = at_inputs, layer
        self.scored, self.with_baseline = [], at_inputs.with_baseline
        self._study(self._trial)
        self._traced_ends = Traced(
            self._ends, at_inputs.specs._replace(each=tf.TensorSpec([], "int32"))
        )

    @property
    def held(self) -> list[int]:
        moving = self._at_inputs.behind_layer & set(self._at_inputs.scored)
        return [source for source in range(len(self.input_specs)) if source not in moving]

    def paths(self, inputs: list[Any], baselines: list[Any], each: int) -> Paths:
        values, starts = self._traced_ends(self._at_inputs.paths(inputs, baselines, each))
        fixed = {"inputs": inputs, "values": values.numpy()}
        return Paths([np.ones(values.shape, self.dtype)], fixed, [starts.numpy()], each)

    def outputs(self, gates: Tensors, fixed: Any, starts: Tensors) -> tf.Tensor:
        moved = between(starts[0], fixed["values"], gates[0])
        with tapped({self.layer: lambda *_, **__: moved}), in_full_precision(self.call.model):
            return self.call(fixed["inputs"])

    def _trial(self, *inputs: tf.Tensor) -> tf.Tensor:
        results = []
        with in_full_precision(self.call.model):
            values = output_of(self.layer, lambda: results.append(self.call(list(inputs))))
        spec = tf.TensorSpec((None, *values.shape[1:]), values.dtype)
        fixed = {"inputs": self.input_specs, "values": spec}
        self.specs = Paths([tf.TensorSpec(spec.shape, self.dtype)], fixed, [spec])
        return results[0]

    def _ends(self, paths: Paths) -> tuple[tf.Tensor, tf.Tensor]:
        """The layer's output for each example, and at the start of each path."""
        count, spec = tf.shape(paths.fixed["inputs"][0])[0], self.specs.fixed["values"]

        def some(rows: tf.Tensor) -> tf.Tensor:
            numbers = tf.where(rows < count, rows * paths.each, rows - count)
            arguments = paths.opened(numbers, rows < count), *paths.context(numbers)
            return output_of(self.layer, lambda: self._at_inputs.outputs(*arguments))

        chunk = self.chunk_size(paths.fixed["inputs"])
        found = map_chunks(count * (1 + paths.each), chunk, some, spec)
        return found[:count], found[count:]
