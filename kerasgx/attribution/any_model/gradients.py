"""Integrated gradients (Sundararajan et al., 2017) for any Keras model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kerasgx.attribution.any_model.baselines import Baseline
from kerasgx.attribution.any_model.gated_model import Choices
from kerasgx.attribution.any_model.input_gating import InputGating
from kerasgx.attribution.any_model.job import Job, ensure_built
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, Keys, ModelInputs
from kerasgx.attribution.integral.paths import Arrays
from kerasgx.attribution.integral.quadrature import MAX_STEPS, Quadrature
from kerasgx.attribution.results.explanation import PREDICTED, warn_of_misses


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
    """The scores, in the structure and shapes of the inputs, or in the shape of an inner layer."""
    target: np.ndarray
    outputs: np.ndarray
    """The model's output `f` for every class, at the input."""
    delta: np.ndarray
    """`f(input) - f(baseline)` for the target, from plain calls of the model."""
    completeness_gap: np.ndarray
    """By how much the scores miss their total: `|sum(attributions) - delta|`."""
    steps: np.ndarray
    converged: np.ndarray
    """Whether the gap is at most `tolerance * |delta| + 1e-4`."""
    baseline: Any
    """`"zeros"`, or the `baseline` or `background` that was given."""
    tokens: Any
    """The words of each input that a `TextVectorization` splits, laid out as `attributions` is."""
    fixed: list[str]
    """The names of the inputs that were held as they are. Their zeros are not scores."""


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
    fixed: Keys = (),
    steps: int | None = None,
    max_steps: int = MAX_STEPS,
    chunk_size: int | None = None,
) -> Attributions:
    """Shares `f(inputs) - f(baseline)` out among the input values, where `f` is the model's output.

    Ids, categories and binned values get one score each, and texts one a word. Masks, edges and
    other inputs that no gradient reaches are held as they are, and listed in `fixed`.

    Args:
        model: A Sequential, Functional or subclassed model that is built.
        inputs: What its `predict` takes.
        target: An index into the output, or one for each example; by default that of its largest
            value. One sigmoid unit `p` counts as two classes, `1 - p` and `p`.
        baseline: Values that broadcast to the inputs, by name or in their order; for images also
            `"blur"` or `"black_and_white"`. By default zeros, and for ids a look-up of zeros.
        tolerance: Steps are added, example by example, until the completeness gap is at most
            `tolerance * |delta| + 1e-4`.
        background: Instead of `baseline`: a sample of examples, each of which serves as one. The
            result is the mean over them (expected gradients).
        output: The name or position of the output to explain, if there are several.
        layer: An inner layer, or its name, whose outputs get the scores. If it takes ids, they do.
        fixed: Names or positions of more inputs to hold, such as an adjacency that you multiply by.
        steps: A fixed number of Gauss-Legendre steps instead.
        max_steps: The most steps for an example. One that still misses is not `converged`.
        chunk_size: Path points in one batch; by default set from the size of the model.

    Returns:
        The scores, in the structure of `inputs`, with the check of each example.

    Raises:
        ValueError: If the inputs, baseline, target, output or layer do not suit the model, or
            if the path does not end where plain calls of the model do.

    Example:
        >>> linear = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, use_bias=False)])
        >>> linear.set_weights([np.array([[2.0], [-1.0]])])
        >>> gx.integrated_gradients(linear, np.array([[3.0, 4.0]])).attributions.round(3).tolist()
        [[6.0, -4.0]]
    """
    rule = Quadrature(tolerance, steps, max_steps, chunk_size).rule()
    given = ModelInputs.read(model, inputs)
    ensure_built(model, given)
    job = Job(model, given, *chosen(model, given, baseline, background, output, layer, fixed))
    result = job.integrate(_read_target(target, len(given)), rule, chunk_size)
    if result.target.max() >= (classes := result.outputs.shape[1]):
        raise ValueError(f"`target` must be from 0 to {classes - 1}. Received: target={target}")
    warn_of_misses(result.converged)

    used = next(value for value in (background, baseline, "zeros") if value is not None)
    if not isinstance(job.gating, InputGating):
        return Attributions(result.attributions[0], *result[1:], used, None, job.held_names)
    scores, tokens = _by_input(job.gating, given.arrays, result.attributions)
    return Attributions(
        given.for_user(scores), *result[1:], used, given.for_user(tokens), job.held_names
    )


def chosen(
    model: keras.Model,
    inputs: ModelInputs,
    baseline: Any = None,
    background: Any = None,
    output: str | int | None = None,
    layer: keras.Layer | str | None = None,
    fixed: Keys = (),
) -> tuple[Baseline, Choices]:
    """The user's arguments, checked against these inputs."""
    held = inputs.held(fixed)
    start = Baseline.read(model, inputs, baseline, background, held)
    return start, Choices(output, layer, held, tuple(sorted(start.values)), start.is_fill)


def _by_input(gating: InputGating, inputs: Arrays, parts: Arrays) -> tuple[Arrays, list[Any]]:
    """Each input's scores and, if it is a text, its words."""
    scores = dict(zip(gating.scored, parts, strict=True))
    scores |= {source: np.zeros(inputs[source].shape, gating.dtype) for source in gating.held}
    tokens = {
        source: np.where(known | (words == ""), words, "[UNK]")
        for source, (words, known) in gating.words(inputs).items()
    }
    return [scores[i] for i in range(len(inputs))], [tokens.get(i) for i in range(len(inputs))]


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
