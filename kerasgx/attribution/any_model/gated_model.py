"""A user's model behind gates, traced once and kept for as long as the model stays the same."""

import operator
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gating import Gating, refuse_stateful
from kerasgx.attribution.any_model.input_gating import InputGating
from kerasgx.attribution.any_model.layer_gating import LayerGating, find_layer
from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.any_model.plain_calls import PlainCalls, runs_own_code
from kerasgx.attribution.integral.array_integral import Check, PathIntegral
from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.attribution.integral.paths import Ends, Paths, at_closed_gates, ends_of
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.attribution.taps import layers_in

_LIGHT_WEIGHTS, _LIGHT_VALUES = 100_000, 1_000


class Choices(NamedTuple):
    """What the user has chosen that a trace depends on. Inputs go by their positions."""

    output: str | int | None = None
    layer: keras.Layer | str | None = None
    held: frozenset[int] = frozenset()
    with_baseline: tuple[int, ...] = ()
    is_fill: bool = False
    """Whether the baseline is meant only for the inputs that turn out to be scored."""

    def gating(self, model: keras.Model, inputs: ModelInputs, specs: list[tf.TensorSpec]) -> Gating:
        call = partial(ModelCall, model, inputs.structure, self.output)
        try:
            return self.for_call(call(), inputs.names, specs)
        except TypeError, ValueError:
            # Users' code that computes with `x.shape[0]` needs to know the size of a batch.
            with suppress(TypeError, ValueError):
                return self.for_call(call(takes_batches=False), inputs.names, specs)
            raise

    def for_call(self, call: ModelCall, names: list[str], specs: list[tf.TensorSpec]) -> Gating:
        layer = None if self.layer is None else find_layer(call.model, self.layer)
        movable = [source for source in range(len(specs)) if source not in self.held]
        given = list(self.with_baseline)
        gating = InputGating(call, specs, names, movable, given, layer)
        if self.is_fill and (scored := [x for x in given if x in gating.scored]) != given:
            gating = InputGating(call, specs, names, movable, scored, layer)
        if not gating.scored:
            lost = [f"{names[x]!r} goes through {kind}" for x, kind in gating.found.lost.items()]
            raise ValueError(
                f"No gradient reaches any of the inputs {names}, so none can be scored. "
                f"{'; '.join(lost) or 'They are all held, used as masks, or stopped'}. "
                "For ids, pass `layer=` to name the layer that turns them into floats."
            )
        return LayerGating(gating, layer) if layer and gating.behind_layer else gating


class GatedModel:
    """A gating with its integral, which plain calls of the model check."""

    def __init__(self, model: keras.Model, inputs: ModelInputs, make: Callable[[], Gating]) -> None:
        layers = layers_in(model)
        refuse_stateful(layers)
        self.gating = make()
        self.plain = PlainCalls(self.gating)
        self.calls_eagerly = runs_own_code([model, *layers])
        """Whether the plain calls are made anew each time, outside any trace."""
        specs = self.gating.specs
        if self.calls_eagerly:
            matrix = tf.TensorSpec([None, None], "float64")
            specs = specs._replace(fixed=specs.fixed | {"plain": Ends(matrix, matrix)})
        light = model.count_params() < _LIGHT_WEIGHTS and inputs.arrays[0][:1].size < _LIGHT_VALUES
        convolves = any(hasattr(layer, "kernel_size") for layer in layers)
        self.integral = PathIntegral(
            self.gating.outputs,
            specs,
            check=Check(self._ends, self.plain.agree),
            light=light,
            convolves=convolves,
        )
        self._stock_layers = [layer for layer in layers if not runs_own_code([layer])]
        self._state = self._state_of(model)

    def paths(self, inputs: list[np.ndarray], baselines: list[np.ndarray], each: int) -> Paths:
        paths = self.gating.paths(inputs, baselines, each)
        if not self.calls_eagerly:
            return paths
        # Eager calls are slow, so they wait until an integral needs them.
        nothing = np.zeros((len(inputs[0]), 0))
        return paths._replace(fixed=paths.fixed | {"plain": Ends(nothing, nothing)})

    def integrate(self, paths: Paths, target: np.ndarray, rule: Rule, chunk: int) -> Integral:
        if self.calls_eagerly and not self.plain.is_mixed:
            ends = Ends(*(x.numpy() for x in self.plain.ends(paths, chunk)))
            paths = paths._replace(fixed=paths.fixed | {"plain": ends})
        return self.integral(paths, target, rule, chunk)

    def covers(self, model: keras.Model, inputs: ModelInputs) -> bool:
        """Whether the trace takes these shapes, and the model's layers are set as they were."""
        state = self._state_of(model)
        return (
            len(state) == len(self._state)
            and all(map(operator.is_, state, self._state, strict=False))
            and all(
                size in (None, actual)
                for spec, array in zip(self.gating.input_specs, inputs.arrays, strict=True)
                for size, actual in zip(spec.shape.as_list(), array.shape, strict=True)
            )
        )

    def _state_of(self, model: keras.Model) -> list[Any]:
        """What a trace has baked in, such as activations and the means of a `Normalization`.

        Users' own layers may hold anything, even the model. Eager calls notice their changes.
        """
        values = (value for layer in self._stock_layers for value in vars(layer).values())
        return [*model.layers, *values]

    def _ends(self, paths: Paths, chunk: Any) -> Ends:
        # The path is in float32, and 16 bits are too rough to check its total against.
        if self.plain.is_mixed:
            return ends_of(self.gating.outputs, paths, chunk)
        plain = paths.fixed["plain"] if self.calls_eagerly else self.plain.ends(paths, chunk)
        if not self.gating.has_inner_baseline:
            return plain
        if chunk is None:
            return Ends(plain.at_inputs, None)
        return Ends(plain.at_inputs, at_closed_gates(self.gating.outputs, paths, chunk))


class Traces:
    """A cache of each model's `GatedModel`s. It keeps no model alive."""

    def __init__(self) -> None:
        self._by_model: WeakKeyDictionary[keras.Model, dict[Hashable, GatedModel]]
        self._by_model = WeakKeyDictionary()

    def of(self, model: keras.Model, inputs: ModelInputs, choices: Any) -> GatedModel:
        """Traces anew only for a shape that the last trace does not cover, and then for both."""
        kinds = tuple((array.dtype, array.ndim) for array in inputs.arrays)
        key, known = (str(inputs.structure), kinds, choices), self._by_model.setdefault(model, {})
        if key in known and known[key].covers(model, inputs):
            return known[key]

        def traced(specs: list[tf.TensorSpec]) -> GatedModel:
            known[key] = GatedModel(model, inputs, lambda: choices.gating(model, inputs, specs))
            return known[key]

        if key in known:
            pairs = zip(inputs.specs(), known[key].gating.input_specs, strict=True)
            # A subclassed model may need to know its lengths, as for a loop in Python.
            with suppress(TypeError, ValueError):
                return traced([a.most_specific_common_supertype([b]) for a, b in pairs])
        return traced(inputs.specs())

    def forget(self, model: keras.Model) -> None:
        self._by_model.pop(model, None)


TRACES = Traces()
