"""The numerical core of integrated gradients, as one TensorFlow graph that a server can run too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.attribution.results.explanation import PREDICTED

CHUNK_VALUES = 2**20
CHUNK_POINTS = 2048
# The path starts a hair away from the baseline, so that a mask made from the input's zeros
# (Keras's Masking layer) is the same there as everywhere else on it.
_START = 1e-20

Arrays = list[np.ndarray]
Tensors = list[tf.Tensor]
Outputs = Callable[[Tensors, Any], tf.Tensor]
"""(moving, fixed) -> `(rows, outputs)`."""


class Goal(NamedTuple):
    """What an integral is of where no target is named, and how near to its total it must come."""

    choose: Callable[[tf.Tensor], tf.Tensor] = lambda outputs: tf.argmax(outputs, 1, "int32")
    absolute_tolerance: float = 1e-4


LARGEST_OUTPUT = Goal()


class Integral(NamedTuple):
    """Tensors or arrays, with one row an example. See `Attributions`."""

    attributions: Any
    target: Any
    outputs: Any
    delta: Any
    completeness_gap: Any
    steps: Any
    converged: Any


class Paths(NamedTuple):
    """Straight lines from baselines to inputs, `each` of them for every example."""

    inputs: Any
    baselines: Any
    """Path p starts at row `p % rows`: one row for all, one an example, or `each` shared ones."""
    fixed: Any
    """What stays the same along an example's paths."""
    each: Any = 1

    def ends(self, paths: tf.Tensor) -> tuple[Tensors, Tensors]:
        """(baselines, inputs) of the paths with these numbers."""
        baselines = [tf.gather(b, paths % tf.shape(b)[0]) for b in self.baselines]
        return baselines, take(self.inputs, paths // self.each)


def take(tensors: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), tensors)


def chunk_size(tensors: Any) -> tf.Tensor:
    """How many points of these sizes to run at once."""
    values = tf.add_n([tf.reduce_prod(tf.shape(x)[1:]) for x in tf.nest.flatten(tensors)])
    return tf.clip_by_value(CHUNK_VALUES // tf.maximum(values, 1), 1, CHUNK_POINTS)


def in_chunks(count: tf.Tensor, size: tf.Tensor, step: Callable[..., Any], state: Any) -> Any:
    """`state = step(rows, state)` for `size` rows at a time, one chunk after another."""

    def body(start: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        return start + size, step(tf.range(start, tf.minimum(start + size, count)), state)

    return tf.while_loop(lambda start, _: start < count, body, (0, state), parallel_iterations=1)[1]


def map_chunks(count: tf.Tensor, size: tf.Tensor, function: Callable[..., tf.Tensor]) -> tf.Tensor:
    """The `(rows, n)` results of `function(rows)`, joined, as float64."""

    def step(rows: tf.Tensor, parts: tf.TensorArray) -> tf.TensorArray:
        return parts.write(rows[0] // size, tf.cast(function(rows), "float64"))

    parts = tf.TensorArray("float64", -(-count // size), infer_shape=False)
    return tf.ensure_shape(in_chunks(count, size, step, parts).concat(), (None, None))


def integrate(
    outputs: Outputs,
    paths: Paths,
    target: tf.Tensor,
    rule: Rule,
    chunk: tf.Tensor | int = 0,
    max_steps: tf.Tensor | None = None,
    goal: Goal = LARGEST_OUTPUT,
) -> Integral:
    """Integrates the gradient of the target's output, averaged over each example's paths.

    Args:
        target: An output's index, or `PREDICTED`, for each example.
        chunk: Points to run at once; 0 chooses by their size.
        max_steps: For each example, a lower limit than the rule's own.
    """
    count = tf.size(target)
    chunk = tf.where(chunk > 0, chunk, chunk_size((paths.inputs, paths.fixed)))
    at_inputs, at_baselines = _outputs_at_ends(outputs, paths, count, chunk)
    target = tf.where(target == PREDICTED, goal.choose(at_inputs), target)
    chosen = tf.one_hot(target, tf.shape(at_inputs)[1], True, False)
    delta = tf.reduce_sum(tf.where(chosen, at_inputs - at_baselines, 0), axis=1)
    allowed = rule.tolerance * tf.abs(delta) + goal.absolute_tolerance

    def one_round(index: Any, pending: Any, totals: Tensors, gap: Any, steps: Any) -> Any:
        points = slice(rule.bounds[index], rule.bounds[index + 1])
        alphas, weights = rule.alphas[points], rule.weights[points] / tf.cast(paths.each, "float64")
        parts = _integrals(outputs, paths, pending, target, alphas, weights, chunk)
        total = tf.add_n([_row_sums(part) for part in parts])
        missed = tf.abs(total - tf.gather(delta, pending))
        again = missed > tf.gather(allowed, pending)
        if max_steps is not None:
            last = tf.minimum(index + 2, tf.size(rule.bounds) - 1)
            again &= rule.bounds[last] - rule.bounds[index + 1] <= tf.gather(max_steps, pending)

        def update(whole: tf.Tensor, part: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_update(whole, pending[:, None], part)

        return (
            index + 1,
            tf.gather(pending, tf.where(again)[:, 0]),
            [update(whole, part) for whole, part in zip(totals, parts, strict=True)],
            update(gap, missed),
            update(steps, tf.zeros_like(pending) + tf.size(alphas)),
        )

    zeros = [tf.zeros_like(x) for x in paths.inputs]
    *_, totals, gap, steps = tf.while_loop(
        lambda index, pending, *_: (index + 1 < tf.size(rule.bounds)) & (tf.size(pending) > 0),
        one_round,
        (0, tf.range(count), zeros, tf.zeros_like(delta), tf.zeros_like(target)),
        parallel_iterations=1,
    )
    return Integral(totals, target, at_inputs, delta, gap, steps, gap <= allowed)


def _row_sums(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(x, "float64"), list(range(1, x.shape.rank)))


def _along(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """A vector that broadcasts along the first axis of `like`."""
    return tf.reshape(values, [-1] + [1] * (like.shape.rank - 1))


def _outputs_at_ends(
    outputs: Outputs, paths: Paths, count: tf.Tensor, chunk: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """At each input, and the mean at its baselines."""

    def evaluate(rows: tf.Tensor) -> tf.Tensor:
        is_input = rows < count
        numbers = tf.where(is_input, rows * paths.each, rows - count)
        points = [
            tf.where(_along(is_input, x), x, baseline + _START * (x - baseline))
            for baseline, x in zip(*paths.ends(numbers), strict=True)
        ]
        return outputs(points, take(paths.fixed, numbers // paths.each))

    ends = map_chunks(count * (1 + paths.each), chunk, evaluate)
    return ends[:count], tf.reduce_mean(tf.reshape(ends[count:], (count, paths.each, -1)), axis=1)


def _integrals(
    outputs: Outputs,
    paths: Paths,
    examples: tf.Tensor,
    target: tf.Tensor,
    alphas: tf.Tensor,
    weights: tf.Tensor,
    chunk: tf.Tensor,
) -> Tensors:
    """`(x - baseline) * sum_k weights[k] * gradient at alphas[k]`, summed over each one's paths."""

    def add_paths(rows: tf.Tensor, totals: Tensors) -> Tensors:
        slots = rows // paths.each
        owners = tf.gather(examples, slots)
        baselines, inputs = paths.ends(owners * paths.each + rows % paths.each)
        spans = [x - baseline for x, baseline in zip(inputs, baselines, strict=True)]

        def add_points(steps: tf.Tensor, sums: Tensors) -> Tensors:
            grid = tf.range(tf.size(steps) * tf.size(rows))
            owner = tf.gather(owners, grid % tf.size(rows))
            points = [
                _points(baseline, span, tf.gather(alphas, steps))
                for baseline, span in zip(baselines, spans, strict=True)
            ]
            fixed = take(paths.fixed, owner)
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(points)
                y = outputs(points, fixed)
            chosen = tf.one_hot(tf.gather(target, owner), tf.shape(y)[1], dtype=y.dtype)
            chosen *= tf.cast(tf.gather(weights, steps[0] + grid // tf.size(rows)), y.dtype)[
                :, None
            ]
            gradients = tape.gradient(y, points, chosen, unconnected_gradients="zero")
            return [
                total + _sum_steps(gradient, tf.size(steps), total)
                for total, gradient in zip(sums, gradients, strict=True)
            ]

        sums = in_chunks(tf.size(alphas), chunk, add_points, [tf.zeros_like(s) for s in spans])
        return [
            tf.tensor_scatter_nd_add(total, slots[:, None], span * own)
            for total, span, own in zip(totals, spans, sums, strict=True)
        ]

    zeros = [tf.zeros_like(x) for x in take(paths.inputs, examples)]
    at_once = tf.maximum(chunk // tf.size(alphas), 1)
    return in_chunks(tf.size(examples) * paths.each, at_once, add_paths, zeros)


def _points(baseline: tf.Tensor, span: tf.Tensor, alphas: tf.Tensor) -> tf.Tensor:
    """Every path at the first alpha, then every path at the second, and so on."""
    along = tf.cast(alphas, span.dtype)[:, None] * tf.reshape(span, [-1])
    shape = tf.concat([[tf.size(alphas) * tf.shape(span)[0]], tf.shape(span)[1:]], 0)
    points = tf.reshape(along + tf.reshape(baseline, [-1]), shape)
    return tf.ensure_shape(points, [None, *span.shape[1:]])


def _sum_steps(gradient: tf.Tensor, steps: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(tf.reshape(gradient, (steps, tf.size(like))), axis=0)
    return tf.ensure_shape(tf.reshape(total, tf.shape(like)), like.shape)
