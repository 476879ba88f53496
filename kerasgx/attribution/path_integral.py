"""The numerical core of integrated gradients: quadrature, chunking and the completeness rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import roots_legendre

from kerasgx.graphs.batching import in_batches
from kerasgx.layers.checks import check_count

MAX_STEPS = 4096
ABSOLUTE_TOLERANCE = 1e-4
_FIRST_STEPS = 8
_CHUNK_VALUES = 2**20
_CHUNK_POINTS = 2048
# The path starts a hair away from the baseline, so that a mask made from the input's zeros
# (Keras's Masking layer) is the same there as everywhere else on it.
_START = 1e-20

Arrays = list[np.ndarray]
Outputs = Callable[[list[tf.Tensor], Any], tf.Tensor]


@dataclass(frozen=True)
class Quadrature:
    """How finely to integrate. See `integrated_gradients` for the fields."""

    tolerance: float = 0.01
    steps: int | None = None
    max_steps: int = MAX_STEPS
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        if not self.tolerance >= 0:
            raise ValueError(f"`tolerance` must be at least 0. Received: {self.tolerance!r}")
        for name in ("steps", "max_steps", "chunk_size"):
            if (value := getattr(self, name)) is not None:
                check_count(name, value)
                if value > MAX_STEPS:
                    raise ValueError(f"`{name}` may be at most {MAX_STEPS}. Received: {value}")

    def schedule(self) -> list[int]:
        if self.steps is not None:
            return [self.steps]
        counts = [min(_FIRST_STEPS, self.max_steps)]
        while counts[-1] < self.max_steps:
            counts.append(min(2 * counts[-1], self.max_steps))
        return counts


@dataclass(frozen=True)
class Attributions:
    """The result of `integrated_gradients`. Every field but the first has one entry an example."""

    attributions: Any
    """Arrays in the structure and shapes of the inputs."""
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


class PathIntegral:
    """Integrates the gradient of `outputs(moving, fixed)`, `(rows, classes)`, along a line.

    Args:
        specs: `TensorSpec`s of (moving, fixed). With them the function is traced once for all
            shapes; without, it is generalised as it meets new ones.
    """

    def __init__(self, outputs: Outputs, specs: tuple[list[tf.TensorSpec], Any] | None) -> None:
        self._outputs = outputs
        signature = None
        if specs is not None:
            vector = tf.TensorSpec([None], "float64")
            signature = [specs[0], *specs, tf.TensorSpec([None], "int32"), vector, vector]
        options = {"reduce_retracing": True, "autograph": False}
        self.evaluate = tf.function(outputs, input_signature=specs, **options)
        self.weighted_gradients = tf.function(self._weighted_gradients, signature, **options)

    def __call__(
        self,
        inputs: Arrays,
        baselines: Arrays,
        fixed: Any,
        target: np.ndarray | None,
        quadrature: Quadrature,
    ) -> Attributions:
        count = len(inputs[0])
        size = sum(array[0].size for array in inputs + tf.nest.flatten(fixed))
        chunk = quadrature.chunk_size or int(np.clip(_CHUNK_VALUES // size, 1, _CHUNK_POINTS))
        starts = [b + _START * (x - b) for x, b in zip(inputs, baselines, strict=True)]
        outputs, origins = (self._evaluate(points, fixed, chunk) for points in (inputs, starts))
        if target is None:
            target = outputs.argmax(axis=1)
        elif target.min() < 0 or target.max() >= outputs.shape[1]:
            raise ValueError(
                f"`target` must be from 0 to {outputs.shape[1] - 1}. Received: target={target}"
            )
        target = target.astype(np.int32)
        delta = (outputs - origins)[np.arange(count), target]
        allowed = quadrature.tolerance * np.abs(delta) + ABSOLUTE_TOLERANCE

        attributions = [np.zeros_like(x) for x in inputs]
        gap, steps = np.zeros(count), np.zeros(count, int)
        pending = np.arange(count)
        for num_steps in quadrature.schedule():
            for rows in in_batches(pending, max(1, chunk // num_steps)):
                arguments = _take((inputs, baselines, fixed, target), rows)
                parts = self._integrate(arguments, num_steps, chunk)
                for attribution, part in zip(attributions, parts, strict=True):
                    attribution[rows] = part
                total = sum(part.reshape(len(rows), -1).sum(axis=1, dtype=float) for part in parts)
                gap[rows] = np.abs(total - delta[rows])
            steps[pending] = num_steps
            pending = pending[gap[pending] > allowed[pending]]
        return Attributions(attributions, target, outputs, delta, gap, steps, gap <= allowed)

    def _evaluate(self, points: Arrays, fixed: Any, chunk: int) -> np.ndarray:
        chunks = in_batches(np.arange(len(points[0])), chunk)
        outputs = [self.evaluate(*_take((points, fixed), rows)).numpy() for rows in chunks]
        return np.concatenate(outputs).astype(float)

    def _integrate(self, arguments: Any, num_steps: int, chunk: int) -> Arrays:
        alphas, weights = _gauss_legendre(num_steps)
        totals = [np.zeros_like(x) for x in arguments[0]]
        for points in in_batches(np.arange(num_steps), chunk):
            parts = self.weighted_gradients(*arguments, alphas[points], weights[points])
            for total, part in zip(totals, parts, strict=True):
                total += part.numpy()
        return totals

    def _weighted_gradients(
        self,
        inputs: list[tf.Tensor],
        baselines: list[tf.Tensor],
        fixed: Any,
        target: tf.Tensor,
        alphas: tf.Tensor,
        weights: tf.Tensor,
    ) -> list[tf.Tensor]:
        """`(x - baseline) * sum_k weights[k] * gradient at alphas[k]`, in one batch."""
        num_steps, count = tf.size(alphas), tf.size(target)
        rows = tf.range(num_steps * count)
        example, step = rows % count, rows // count
        spans = [x - baseline for x, baseline in zip(inputs, baselines, strict=True)]
        points = []
        for baseline, span in zip(baselines, spans, strict=True):
            along = tf.reshape(tf.cast(alphas, span.dtype), [-1] + [1] * span.shape.rank)
            point = tf.reshape(baseline + along * span, tf.concat([[-1], tf.shape(span)[1:]], 0))
            points.append(tf.ensure_shape(point, [None, *span.shape[1:]]))
        fixed = tf.nest.map_structure(lambda tensor: tf.gather(tensor, example), fixed)

        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(points)
            outputs = self._outputs(points, fixed)
        chosen = tf.one_hot(tf.gather(target, example), tf.shape(outputs)[1], dtype=outputs.dtype)
        chosen *= tf.cast(tf.gather(weights, step), outputs.dtype)[:, None]
        gradients = tape.gradient(outputs, points, chosen, unconnected_gradients="zero")
        return [
            span * tf.reduce_sum(tf.reshape(g, tf.concat([[num_steps], tf.shape(span)], 0)), 0)
            for span, g in zip(spans, gradients, strict=True)
        ]


@cache
def _gauss_legendre(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on (0, 1); exact for polynomials of degree below `2 * steps`."""
    points, weights = roots_legendre(steps)
    return (points + 1) / 2, weights / 2


def _take(arrays: Any, rows: np.ndarray) -> Any:
    return tf.nest.map_structure(lambda array: array[rows], arrays)
