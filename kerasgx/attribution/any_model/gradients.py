"""Integrated gradients (Sundararajan et al., 2017) for any Keras model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from kerasgx.attribution.any_model.keras_model import DifferentiableModel
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, ModelInputs
from kerasgx.attribution.integral.array_integral import PathIntegral
from kerasgx.attribution.integral.path_integral import Paths
from kerasgx.attribution.integral.quadrature import MAX_STEPS, Quadrature
from kerasgx.attribution.results.explanation import PREDICTED

_LIGHT_WEIGHTS, _LIGHT_VALUES = 100_000, 1_000

_Traces = tuple[DifferentiableModel, PathIntegral]
_TRACED: WeakKeyDictionary[keras.Model, dict[Any, _Traces]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Attributions:
    """The result of `integrated_gradients`. Its arrays have one row an example.

    Example:
        >>> mlp = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
        >>> result = gx.integrated_gradients(mlp, np.ones((2, 4)))
        >>> result.attributions.shape, result.converged.tolist()
        ((2, 4), [True, True])
    """

    attributions: Any
    """The scores, in the structure and shapes of the inputs."""
    target: np.ndarray
    outputs: np.ndarray
    """`f` for every class, at the input."""
    delta: np.ndarray
    """`f(input) - f(baseline)` for the target."""
    completeness_gap: np.ndarray
    """`|sum(attributions) - delta|`."""
    steps: np.ndarray
    converged: np.ndarray
    """Whether the gap is at most `tolerance * |delta| + 1e-4`."""
    baseline: Any
    """`"zeros"`, or the `baseline` or `background` that was given."""
    tokens: Any
    """Like `attributions`: for strings that a `TextVectorization` splits, their tokens."""


def integrated_gradients(
    model: keras.Model,
    inputs: ArrayStructure,
    target: int | Sequence[int] | np.ndarray | None = None,
    baseline: ArrayStructure | None = None,
    tolerance: float = 0.01,
    *,
    background: ArrayStructure | None = None,
    output: str | int | None = None,
    layer: keras.Layer | str | None = None,
    fixed: str | int | Iterable[str | int] = (),
    steps: int | None = None,
    max_steps: int = MAX_STEPS,
    chunk_size: int | None = None,
) -> Attributions:
    """Shares `f(inputs) - f(baseline)` out among the input values, where `f` is the model's output.

    Ids get one score each, at their `Embedding`; strings before a `TextVectorization` one a token.
    Inputs that no gradient reaches, and those named "mask" or "..._mask", stay as they are and
    get zeros.

    Args:
        model: A Sequential, Functional or subclassed model that is built.
        inputs: An array, or a list or dict of arrays, with one example a row.
        target: An index into the output, or one for each example; by default that of its largest
            value. One sigmoid unit `p` counts as two classes, `1 - p` and `p`.
        baseline: Values in the structure of `inputs` that broadcast to them. By default zeros,
            and for ids a zero embedding.
        tolerance: Steps are doubled, example by example, until the completeness gap is at most
            `tolerance * |delta| + 1e-4`.
        background: Instead of `baseline`: a sample of examples, each of which serves as one. The
            result is the mean over them (expected gradients).
        output: The name or position of the output to explain, if there are several.
        layer: The layer, or its name, whose output stands for its input, in place of `Embedding`s.
        fixed: Names or positions of more inputs to leave as they are, such as a float adjacency.
        steps: A fixed number of Gauss-Legendre steps instead.
        max_steps: Where doubling stops. An example that still misses is not `converged`.
        chunk_size: Path points in one batch; by default set from the size of an example.

    Returns:
        The scores, in the structure of `inputs`, with the check of each example.

    Raises:
        ValueError: If the inputs, baseline, target, output or layer do not suit the model.

    Example:
        >>> linear = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, use_bias=False)])
        >>> linear.set_weights([np.array([[2.0], [-1.0]])])
        >>> gx.integrated_gradients(linear, np.array([[3.0, 4.0]])).attributions.round(3).tolist()
        [[6.0, -4.0]]
    """
    rule = Quadrature(tolerance, steps, max_steps, chunk_size).rule()
    if not model.built:
        raise ValueError("`model` must be built: train it, or load its weights, first.")
    if baseline is not None and background is not None:
        raise ValueError("Pass `baseline` or `background`, not both.")
    given = ModelInputs.read(model, inputs)
    function, integral = _traced(model, given, held_inputs(given, fixed), layer, output)

    moving, still = function.split(given.arrays)
    if background is not None:
        starts, _ = function.split(ModelInputs.read(model, background, "background").arrays)
    elif baseline is not None:
        starts, _ = function.split(given.like(baseline))
    else:
        starts = [np.zeros((1, *x.shape[1:]), x.dtype) for x in moving]
    if (shapes := [x.shape[1:] for x in starts]) != [x.shape[1:] for x in moving]:
        raise ValueError(
            f"A baseline must have the shapes of an example, {[x.shape[1:] for x in moving]}, "
            f"after any embedding. Received: {shapes}"
        )
    paths = Paths(moving, starts, still, 1 if background is None else len(starts[0]))
    result = integral(paths, _read_target(target, len(given)), rule, chunk_size)
    if result.target.max() >= (classes := result.outputs.shape[1]):
        raise ValueError(f"`target` must be from 0 to {classes - 1}. Received: target={target}")

    scores = function.at_inputs(result.attributions, given.arrays)
    used = next(value for value in (background, baseline, "zeros") if value is not None)
    tokens = given.pack(function.tokens(given.arrays))
    return Attributions(given.pack(scores), *result[1:], used, tokens)


def held_inputs(inputs: ModelInputs, fixed: Any = ()) -> frozenset[int]:
    masks = [name for name in inputs.names if name.lower().rpartition("_")[2] == "mask"]
    return inputs.positions(fixed) | inputs.positions(masks)


def _traced(
    model: keras.Model, inputs: ModelInputs, held: frozenset[int], layer: Any, output: Any
) -> _Traces:
    """Traces anew only for a shape that the last trace does not cover, and then for both."""
    kinds = tuple((array.dtype, array.ndim) for array in inputs.arrays)
    layers = tuple(map(id, model.layers))
    key = (str(inputs.structure), kinds, layers, held, layer, output)
    cache = _TRACED.setdefault(model, {})
    earlier = cache[key][0].specs if key in cache else None
    if earlier and all(
        size in (None, given)
        for spec, array in zip(earlier, inputs.arrays, strict=True)
        for size, given in zip(spec.shape.as_list(), array.shape, strict=True)
    ):
        return cache[key]
    specs = inputs.specs()
    if earlier:
        specs = [a.most_specific_common_supertype([b]) for a, b in zip(specs, earlier, strict=True)]
    function = DifferentiableModel(model, inputs, specs, held, layer, output)
    light = model.count_params() < _LIGHT_WEIGHTS and inputs.arrays[0][:1].size < _LIGHT_VALUES
    cache[key] = function, PathIntegral(function.outputs, *function.split_specs(), light)
    return cache[key]


def _read_target(target: Any, count: int) -> np.ndarray:
    if target is None:
        return np.full(count, PREDICTED, np.int32)
    given = np.asarray(target)
    if given.dtype.kind not in "iu" or given.shape not in ((), (count,)) or given.min() < 0:
        raise ValueError(
            f"`target` must be one class index, or one for each of the {count} examples. "
            f"Received: target={target!r}"
        )
    return np.broadcast_to(given, (count,)).astype(np.int32)
