"""The numerical core of integrated gradients, as TensorFlow graphs that a server can run too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from kerasgx.attribution.integral.paths import (
    Ends,
    Outputs,
    Paths,
    Points,
    flattened,
    sums_at,
    values_in_a_row,
)
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.attribution.integral.refinement import FIRST_PANELS, Wanted, refine
from kerasgx.attribution.results.explanation import PREDICTED
from kerasgx.chunks import in_chunks

# Refinement keeps each point's gradient until it knows that point's weight. This bounds them.
_KEPT_VALUES, _STEPS_AT_ANY_SIZE = 2**27, 64


class Goal(NamedTuple):
    """Which output to integrate if no target is named, and how far scores may always miss."""

    choose: Callable[[tf.Tensor], tf.Tensor] = lambda outputs: tf.argmax(outputs, 1, "int32")
    absolute_tolerance: float = 1e-4


LARGEST_OUTPUT = Goal()


class Integral(NamedTuple):
    """The result of integrating, as tensors or arrays. `Attributions` describes its fields."""

    attributions: Any
    target: Any
    outputs: Any
    delta: Any
    completeness_gap: Any
    steps: Any
    converged: Any


class Integrator:
    """Integrates the gradient of the target's output, averaged over each example's paths.

    Throughout, `target` is an output's index, or `PREDICTED`, for each example, and `chunk` is how
    many points run at once, or None for all.
    """

    def __init__(self, outputs: Outputs, goal: Goal = LARGEST_OUTPUT) -> None:
        self._outputs, self._goal = outputs, goal
        self._sums: Any = None

    def whole(
        self,
        paths: Paths,
        ends: Ends,
        target: tf.Tensor,
        rule: Rule,
        chunk: tf.Tensor,
        max_steps: tf.Tensor,
    ) -> Integral:
        """Runs both rounds. `max_steps` has a limit for each example, within the rule's own."""
        first = self.first_round(paths, ends, target, rule, chunk)
        return self.refined(paths, first, rule, chunk, max_steps)

    def first_round(
        self, paths: Paths, ends: Ends, target: tf.Tensor, rule: Rule, chunk: tf.Tensor
    ) -> Integral:
        """Integrates at the rule's own points, which are enough for most examples."""
        count, steps = tf.size(target), tf.size(rule.alphas)
        target = tf.where(target == PREDICTED, self._goal.choose(ends.at_inputs), target)
        grid = tf.range(count * steps)
        examples, step = grid // steps, grid % steps
        points = Points(
            examples, tf.gather(rule.alphas, step), tf.gather(rule.weights, step), examples, count
        )
        if ends.at_baselines is None:
            values, sums = self._sums_at(paths, target, points.with_baselines(), chunk)
            sums, at_baselines = sums[:count], values[count:]
        else:
            _, sums = self._sums_at(paths, target, points, chunk)
            at_baselines = _at(ends.at_baselines, target)
        scores, delta = sums * flattened(paths.gates), _at(ends.at_inputs, target) - at_baselines
        steps += tf.zeros_like(target)
        return self._checked(paths, scores, target, ends.at_inputs, delta, steps, rule)

    def refined(
        self,
        paths: Paths,
        first: Integral,
        rule: Rule,
        chunk: tf.Tensor,
        max_steps: tf.Tensor | None = None,
    ) -> Integral:
        """Integrates the examples that missed anew, with more points where the error lies."""
        width = tf.maximum(values_in_a_row(paths.gates), 1)
        most = tf.minimum(rule.max_steps, tf.maximum(_KEPT_VALUES // width, _STEPS_AT_ANY_SIZE))
        limits = tf.minimum(most, first.steps + most if max_steps is None else max_steps)
        panels = tf.minimum(FIRST_PANELS, most // 2)
        may_refine = (2 * panels > first.steps) & (2 * panels <= limits)
        allowed = self._allowed(first.delta, rule)
        pending = tf.cast(tf.where(may_refine & (first.completeness_gap > allowed)), "int32")
        at_inputs, gates = _at(first.outputs, first.target), flattened(paths.gates)

        def some(rows: tf.Tensor, found: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
            places = tf.gather(pending, rows)

            def along(owners: tf.Tensor, alphas: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                examples, count = tf.gather(places[:, 0], owners), tf.size(owners)
                points = Points(examples, alphas, tf.ones_like(alphas), tf.range(count), count)
                values, gradients = self._sums_at(paths, first.target, points, chunk)
                return values, gradients * tf.gather(gates, examples)

            wanted = (at_inputs - first.delta, at_inputs, allowed, limits)
            new = refine(along, Wanted(*(tf.gather_nd(x, places) for x in wanted)), panels, gates)
            return tuple(
                map(tf.tensor_scatter_nd_update, found, (places, places), new, strict=True)
            )

        at_once = tf.maximum(_KEPT_VALUES // width // tf.maximum(most, 1), 1)
        found = flattened(first.attributions), first.steps
        scores, steps = in_chunks(tf.shape(pending)[0], at_once, some, found)
        return self._checked(paths, scores, first.target, first.outputs, first.delta, steps, rule)

    def _allowed(self, delta: tf.Tensor, rule: Rule) -> tf.Tensor:
        return rule.tolerance * tf.abs(delta) + self._goal.absolute_tolerance

    def _checked(
        self,
        paths: Paths,
        scores: tf.Tensor,
        target: tf.Tensor,
        outputs: tf.Tensor,
        delta: tf.Tensor,
        steps: tf.Tensor,
        rule: Rule,
    ) -> Integral:
        gap = tf.abs(tf.reduce_sum(tf.cast(scores, "float64"), axis=1) - delta)
        converged = gap <= self._allowed(delta, rule)
        return Integral(paths.like_gates(scores), target, outputs, delta, gap, steps, converged)

    def _sums_at(self, *arguments: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Calls `sums_at`. Tracing a gradient takes long, so both rounds share one trace."""
        if arguments[-1] is None:
            return sums_at(self._outputs, *arguments)
        tensors = [tf.convert_to_tensor(value) for value in tf.nest.flatten(arguments)]
        if self._sums is None:
            structure = tf.nest.map_structure(lambda _: 0, arguments)
            outputs = self._outputs
            specs = [tf.TensorSpec([None, *x.shape[1:]][: x.shape.rank], x.dtype) for x in tensors]
            self._sums = tf.function(
                lambda *flat: sums_at(outputs, *tf.nest.pack_sequence_as(structure, flat)),
                specs,
                autograph=False,
            ).get_concrete_function()
        return self._sums(*tensors)


def _at(outputs: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
    """Each row's entry for its target. A target past the last gets 0, and the caller's error."""
    chosen = tf.one_hot(target, tf.shape(outputs)[1], True, False)
    return tf.reduce_sum(tf.where(chosen, outputs, 0), axis=1)
