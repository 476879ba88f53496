"""The path integral, called from Python on NumPy arrays."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.path_integral import LARGEST_OUTPUT, Goal, Integral, Integrator
from kerasgx.attribution.integral.paths import (
    CHUNK_POINTS,
    CHUNK_VALUES,
    Ends,
    Outputs,
    Paths,
    chunk_size,
    ends_of,
    map_chunks,
)
from kerasgx.attribution.integral.quadrature import RULE_SPEC, Rule
from kerasgx.graphs.batching import in_batches
from kerasgx.tracing import Traced

_ONE_THREAD = "SINGLE_THREADED_EXECUTOR"
_NUMBER, _VECTOR = tf.TensorSpec([], "int32"), tf.TensorSpec([None], "int32")

Check = Callable[[Paths, Ends, tf.Tensor], tuple[Ends, tf.Tensor]]
"""(paths, their own ends, chunk) -> the ends to trust, and whether each example's agree."""


class EndsDisagreeError(ValueError):
    """An example's path does not end where plain calls of the model do."""

    def __init__(self, example: int) -> None:
        super().__init__(f"The path of example {example} does not end at the model's outputs.")
        self.example = example


class PathIntegral:
    """An `Integrator` for arrays. Each part is traced once, when it is first needed.

    Args:
        specs: The `TensorSpec`s of the paths.
        light: Whether the model is so small that, for one example, handing its operations to
            threads would take longer than running them. That takes a trace of its own.
    """

    def __init__(
        self,
        outputs: Outputs,
        specs: Paths,
        goal: Goal = LARGEST_OUTPUT,
        check: Check | None = None,
        light: bool = False,
    ) -> None:
        specs, integrator = specs._replace(each=_NUMBER), Integrator(outputs, goal)
        exact = tf.TensorSpec([None], "float64")
        matrix, flags = tf.TensorSpec([None, None], "float64"), tf.TensorSpec([None], "bool")
        found = Integral(specs.gates, _VECTOR, matrix, exact, exact, _VECTOR, flags)

        def first_round(own: Integrator, paths: Paths, target: Any, rule: Rule, chunk: Any) -> Any:
            chunk = _or_by_size(chunk, paths)
            ends, agree = ends_of(outputs, paths, chunk), tf.constant([True])
            if check is not None:
                ends, agree = check(paths, ends, chunk)
            return own.first_round(paths, ends, target, rule, chunk), agree

        def refined(paths: Paths, first: Integral, rule: Rule, chunk: Any) -> Integral:
            return integrator.refined(paths, first, rule, _or_by_size(chunk, paths))

        # A trace suits only the executor that it was made under.
        self._first_round = {
            executor: Traced(partial(first_round, own), specs, _VECTOR, RULE_SPEC, _NUMBER)
            for executor, own in (("", integrator), (_ONE_THREAD, Integrator(outputs, goal)))
        }
        self._refined = Traced(refined, specs, found, RULE_SPEC, _NUMBER)
        self._evaluate = Traced(partial(_evaluate, outputs), specs, _VECTOR, _NUMBER)
        self._light = light and not tf.config.list_logical_devices("GPU")

    def __call__(
        self, paths: Paths, target: np.ndarray, rule: Rule, chunk: int | None = None
    ) -> Integral:
        """Integrates every example. Without a `chunk`, the size of an example sets it."""
        parts = [
            self._run(part, target[rows], rule, chunk or 0, rows)
            for rows, part in _in_parts(paths, chunk or CHUNK_POINTS)
        ]
        if len(parts) == 1:
            return parts[0]
        return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)

    def evaluate(self, paths: Paths, examples: np.ndarray, chunk: int | None = None) -> np.ndarray:
        """The outputs under any gates: row i of `paths.gates` is for the example `examples[i]`."""
        return self._evaluate(paths, examples, chunk or 0).numpy()

    def _run(
        self, paths: Paths, target: np.ndarray, rule: Rule, chunk: int, rows: np.ndarray
    ) -> Integral:
        executor = _ONE_THREAD if self._light and len(target) * paths.each == 1 else ""
        with tf.experimental.function_executor_type(executor):
            found, agree = self._first_round[executor](paths, target, rule, chunk)
        if not (agree := agree.numpy()).all():
            raise EndsDisagreeError(int(rows[agree.argmin()]))
        if not found.converged.numpy().all() and int(rule.max_steps) > rule.alphas.shape[0]:
            found = self._refined(paths, found, rule, chunk)
        parts, *rest = found
        return Integral([part.numpy() for part in parts], *(x.numpy() for x in rest))


def paths_of(paths: Paths, examples: np.ndarray) -> Paths:
    """The paths of some examples, as arrays."""
    count = len(paths.gates[0])
    own = (examples[:, None] * paths.each + np.arange(paths.each)).ravel()
    starts = [x[own] if len(x) == count * paths.each else x for x in paths.starts]
    gates, fixed = tf.nest.map_structure(lambda x: x[examples], (paths.gates, paths.fixed))
    return Paths(gates, fixed, starts, paths.each)


def _in_parts(paths: Paths, chunk: int) -> Iterator[tuple[np.ndarray, Paths]]:
    """A graph cannot be interrupted, so each call is given a few seconds' work at most."""
    everyone = np.arange(len(paths.gates[0]))
    size = 8 * CHUNK_VALUES // max(1, sum(x[0].size for x in paths.gates))
    size = max(1, min(size, 4 * chunk, CHUNK_POINTS) // paths.each)
    if len(everyone) <= size:
        yield everyone, paths
    else:
        yield from ((rows, paths_of(paths, rows)) for rows in in_batches(everyone, size))


def _or_by_size(chunk: tf.Tensor, paths: Paths) -> tf.Tensor:
    return tf.where(chunk > 0, chunk, chunk_size((paths.gates, paths.fixed)))


def _evaluate(outputs: Outputs, paths: Paths, examples: tf.Tensor, chunk: tf.Tensor) -> tf.Tensor:
    def some(rows: tf.Tensor) -> tf.Tensor:
        own = rows // paths.each
        numbers = tf.gather(examples, own) * paths.each + rows % paths.each
        return outputs([tf.gather(gates, own) for gates in paths.gates], *paths.context(numbers))

    count = tf.size(examples)
    found = map_chunks(count * paths.each, _or_by_size(chunk, paths), some)
    return tf.reduce_mean(tf.reshape(found, (count, paths.each, -1)), axis=1)
