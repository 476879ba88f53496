"""Gates at a model's own inputs: one for each value, id or word."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gating import Gating
from kerasgx.attribution.any_model.model_call import ModelCall, in_full_precision
from kerasgx.attribution.any_model.tracer import operations, words
from kerasgx.attribution.any_model.tracer.layer_taps import LayerTaps, splits_texts
from kerasgx.attribution.any_model.tracer.tracer import Findings, Tracer
from kerasgx.attribution.integral.paths import Paths, Tensors
from kerasgx.attribution.taps import layers_in, recorded, tapped
from kerasgx.tracing import Traced


class InputGating(Gating):
    """Gates at a model's inputs. A trial run finds out which inputs can be scored, and how.

    Args:
        names: The names of the inputs, for messages.
        movable: The positions of the inputs that the user does not hold.
        with_baseline: The positions of the inputs for which the user gave a baseline.
        layer: A layer that the user named, whose output stands for the ids that it takes.
    """

    def __init__(
        self,
        call: ModelCall,
        inputs: list[tf.TensorSpec],
        names: list[str],
        movable: list[int],
        with_baseline: list[int],
        layer: keras.Layer | None,
    ) -> None:
        super().__init__(call, inputs)
        self.with_baseline, self._layer = with_baseline, layer
        self.found = Findings()
        self.splitters: dict[int, list[tuple[int, keras.Layer]]] = {}
        """The inputs that are scored word by word, with the calls that split them."""
        self._opens_functions = False
        self._study(partial(self._trial, movable))
        if self.found.enters_functions:
            try:
                self._opens_functions = True
                self._study(partial(self._trial, movable))
            except tf.errors.OperatorNotAllowedInGraphError:
                # Such a function needs AutoGraph, which it has only as a `tf.function`.
                self._opens_functions = False
        # Only now is it known which inputs are ids, and so which others and comparisons are masks.
        if (masks := self._masks_by_shape()) or self.found.lost:
            self._study(partial(self._trial, [source for source in movable if source not in masks]))
        if lost := sorted(self.found.lost.keys() & self.scored):
            raise ValueError(
                f"The input {names[lost[0]]!r} goes through a {self.found.lost[lost[0]]} "
                "operation, which does not tell where its results come from. Hold that input with "
                "`fixed=`, or name a later layer with `layer=`."
            )
        gates = [self._gate_spec(source) for source in self.scored]
        fixed = {"inputs": inputs, "words": [self._gate_spec(x) for x in self.splitters]}
        self.specs = Paths(gates, fixed, [inputs[source] for source in with_baseline])
        self._words = Traced(self._words_of, *inputs)

    @property
    def held(self) -> list[int]:
        return [source for source in range(len(self.input_specs)) if source not in self.scored]

    def paths(self, inputs: list[Any], baselines: list[Any], each: int) -> Paths:
        in_graph = isinstance(inputs[0], tf.Tensor)
        real = {
            source: tf.cast(own != "", self.dtype) if in_graph else (own != "").astype(self.dtype)
            for source, (own, _) in self.words(inputs).items()
        }
        ones = tf.ones_like if in_graph else np.ones_like
        gates = [
            real[source] if source in real else ones(inputs[source], self.dtype)
            for source in self.scored
        ]
        return Paths(gates, {"inputs": inputs, "words": list(real.values())}, baselines, each)

    def words(self, inputs: list[Any]) -> dict[int, tuple[Any, Any]]:
        """By input: the word of each gate, or "", and whether the model knows that word."""
        if not self.splitters:
            return {}
        if isinstance(inputs[0], tf.Tensor):
            return self._words_of(*inputs)
        found = self._words(*inputs)
        decoded = np.vectorize(bytes.decode, [object], excluded=["errors"])
        return {
            source: (decoded(found[source][0].numpy(), errors="replace"), found[source][1].numpy())
            for source in self.splitters
        }

    def outputs(self, gates: Tensors, fixed: Any, starts: Tensors) -> tf.Tensor:
        by_input = dict(zip(self.scored, gates, strict=True))
        word_gates = {source: by_input[source] for source in self.splitters}
        for source, real in zip(self.splitters, fixed["words"], strict=True):
            # Whatever else reads the text gets the mean of its words' gates.
            total, number = (tf.reduce_sum(x, -1) for x in (word_gates[source] * real, real))
            whole = tf.where(number > 0, total / tf.maximum(number, 1), 1)
            by_input[source] = tf.reshape(whole, tf.shape(fixed["inputs"][source]))
        baselines = dict(zip(self.with_baseline, starts, strict=True))
        return self._run(fixed["inputs"], by_input, baselines, word_gates)[0]

    def _run(
        self,
        inputs: Tensors,
        gates: dict[int, tf.Tensor],
        baselines: dict[int, tf.Tensor],
        word_gates: dict[int, tf.Tensor],
    ) -> tuple[tf.Tensor, LayerTaps]:
        tracer = Tracer(self.found.looked_up, frozenset(baselines))
        taps, given = LayerTaps(tracer, word_gates, self._layer), list(inputs)
        for source, own in gates.items():
            given[source] = tracer.add_input(source, inputs[source], baselines.get(source), own)
        model = self.call.model
        opened = _functions_opened() if self._opens_functions else nullcontext()
        with tapped(taps.of(model)), in_full_precision(model), opened, tracer.watching():
            return self.call(given), taps

    def _trial(self, movable: list[int], *inputs: tf.Tensor) -> tf.Tensor:
        gates = {
            source: tf.identity(tf.ones_like(inputs[source], self.dtype)) for source in movable
        }
        baselines = {source: inputs[source] for source in self.with_baseline}
        output, taps = self._run(list(inputs), gates, baselines, {})
        reaching, self.found = operations.reaching(output), taps.tracer.findings()
        self.scored = [source for source, own in gates.items() if own.op in reaching]
        self.splitters = {x: calls for x, calls in taps.splitters.items() if x in self.scored}
        self.behind_layer = taps.behind_named
        inner = taps.tracer.blender.blanked | (self.found.masking - baselines.keys())
        self.has_inner_baseline = not inner.isdisjoint(self.scored)
        return output

    def _masks_by_shape(self) -> set[int]:
        """The inputs that look like masks: integers shaped as ids, or booleans as any sequence."""
        specs, masks = self.input_specs, set()
        of_ids = [specs[source].shape for source in self.found.sequences & self.found.embedded]
        of_steps = [spec.shape[:2] for spec in specs if spec.shape.rank == 3]
        for source in set(self.scored) - self.found.looked_up:
            dtype, shape = specs[source].dtype, specs[source].shape
            if (dtype.is_integer and shape in of_ids) or (
                dtype.is_bool and shape in of_ids + of_steps
            ):
                masks.add(source)
        return masks

    def _gate_spec(self, source: int) -> tf.TensorSpec:
        spec = self.input_specs[source]
        if source not in self.splitters:
            return tf.TensorSpec(spec.shape, self.dtype)
        texts = spec.shape if operations.is_wide(spec) else [None]
        return tf.TensorSpec([*texts, None], self.dtype)

    def _words_of(self, *inputs: tf.Tensor) -> dict[int, tuple[tf.Tensor, tf.Tensor]]:
        with recorded(filter(splits_texts, layers_in(self.call.model))) as splits:
            self.call(list(inputs))
        found = {}
        for source, calls in self.splitters.items():
            (number, layer), configs = calls[0], [layer.get_config() for _, layer in calls]
            split, limits = (
                words.words_in(layer, splits[number].given),
                list(map(words.words_read, configs)),
            )
            width = max(limits) if all(limits) else tf.maximum(split.bounding_shape(1, "int32"), 1)  # type: ignore[type-var]
            shape = tf.shape(inputs[source])[: self._gate_spec(source).shape.rank - 1]
            padded = split.to_tensor("", shape=tf.stack([-1, width]))
            padded = tf.reshape(padded, tf.concat([shape, [width]], 0))
            padded = tf.ensure_shape(padded, self._gate_spec(source).shape)
            found[source] = (
                padded,
                words.is_known(layer, padded, configs[0]["output_mode"] == "int"),
            )
        return found


@contextmanager
def _functions_opened() -> Iterator[None]:
    """Makes a user's `tf.function`s add their operations to our graph, where they can be seen."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)
