"""The path integral, called from Python on NumPy arrays."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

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
    mean_of_paths,
    take,
)
from kerasgx.attribution.integral.quadrature import RULE_SPEC, Rule
from kerasgx.chunks import map_chunks
from kerasgx.graphs.batching import in_batches
from kerasgx.tracing import Traced

_ONE_THREAD, _ONE_THREAD_LOCK = "SINGLE_THREADED_EXECUTOR", threading.Lock()
# A round of refinement seldom has more than this many times the first round's points.
_FEW = 8
_NUMBER, _VECTOR = tf.TensorSpec([], "int32"), tf.TensorSpec([None], "int32")


class Check(NamedTuple):
    """Ends that come from elsewhere than the function that is integrated."""

    ends: Callable[[Paths, Any], Ends]
    """Gives the ends of some paths, for a size of chunk."""
    agree: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    """Tells whether each row of those outputs equals that of the integrated function."""


class EndsDisagreeError(ValueError):
    """An example's path does not end where plain calls of the model do."""

    def __init__(self, example: int) -> None:
        super().__init__(f"The path of example {example} does not end at the model's outputs.")
        self.example = example


class PathIntegral:
    """An `Integrator` for arrays. Each part is traced once, when it is first needed.

    Args:
        specs: The `TensorSpec`s of the paths.
        light: Whether the model is so small that, for one example, loops and threads would take
            longer than its operations. That takes a trace of its own.
        convolves: Whether it has convolutions, which for so little are quicker without oneDNN.
    """

    def __init__(
        self,
        outputs: Outputs,
        specs: Paths,
        goal: Goal = LARGEST_OUTPUT,
        check: Check | None = None,
        light: bool = False,
        convolves: bool = False,
    ) -> None:
        specs, integrator = specs._replace(each=_NUMBER), Integrator(outputs, goal)
        exact = tf.TensorSpec([None], "float64")
        matrix, flags = tf.TensorSpec([None, None], "float64"), tf.TensorSpec([None], "bool")
        found = Integral(specs.gates, _VECTOR, matrix, exact, exact, _VECTOR, flags)

        find_ends = partial(ends_of, outputs) if check is None else check.ends

        def first_round(paths: Paths, target: Any, rule: Rule, chunk: Any = None) -> Integral:
            chunk = _or_by_size(chunk, paths)
            return integrator.first_round(paths, find_ends(paths, chunk), target, rule, chunk)

        def refined(paths: Paths, first: Integral, rule: Rule, chunk: Any = None) -> Any:
            chunk, mismatched = _or_by_size(chunk, paths), tf.zeros([0], "int32")
            if check is not None:
                mismatched = _with_other_ends(outputs, check, paths, first, chunk)
            # No number of steps mends a path that ends elsewhere.
            rule = rule._replace(max_steps=tf.where(tf.size(mismatched) > 0, 0, rule.max_steps))
            return integrator.refined(paths, first, rule, chunk), mismatched

        self._chunked = (
            Traced(first_round, specs, _VECTOR, RULE_SPEC, _NUMBER),
            Traced(refined, specs, found, RULE_SPEC, _NUMBER),
        )
        small = [partial(_in_plain_kernels, f) if convolves else f for f in (first_round, refined)]
        self._in_one_chunk = (
            Traced(small[0], specs, _VECTOR, RULE_SPEC),
            Traced(small[1], specs, found, RULE_SPEC),
        )
        self._evaluate = Traced(partial(_evaluate, outputs), specs, _VECTOR, _NUMBER)
        self._is_checked = check is not None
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
        steps = rule.alphas.shape[0]
        in_one_chunk = self._light and len(target) * paths.each == 1 and _FEW * steps <= chunk
        first_round, refined = self._in_one_chunk if in_one_chunk else self._chunked
        size = () if in_one_chunk else (chunk,)
        with _on_one_thread() if in_one_chunk else nullcontext():
            found = first_round(paths, target, rule, *size)
            if not found.converged.numpy().all() and (self._is_checked or rule.max_steps > steps):
                found, mismatched = refined(paths, found, rule, *size)
                if len(mismatched):
                    raise EndsDisagreeError(int(rows[int(mismatched[0])]))
        parts, *rest = found
        return Integral([part.numpy() for part in parts], *(x.numpy() for x in rest))


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """Uses TensorFlow's simplest executor, if a thread will be left for inner functions.

    That executor holds a thread while it waits for them, and with no other it would wait for ever.
    """
    asked = tf.config.threading.get_inter_op_parallelism_threads()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = asked or int(os.environ.get("TF_NUM_INTEROP_THREADS") or 0) or cores or 1
    if threads < 2 or not _ONE_THREAD_LOCK.acquire(blocking=False):
        yield
        return
    try:
        with tf.experimental.function_executor_type(_ONE_THREAD):
            yield
    finally:
        _ONE_THREAD_LOCK.release()


def paths_of(paths: Paths, examples: np.ndarray) -> Paths:
    """The paths of some examples, as arrays."""
    count = len(paths.gates[0])
    own = (examples[:, None] * paths.each + np.arange(paths.each)).ravel()
    starts = [x[own] if len(x) == count * paths.each else x for x in paths.starts]
    gates, fixed = tf.nest.map_structure(lambda x: x[examples], (paths.gates, paths.fixed))
    return Paths(gates, fixed, starts, paths.each)


def _in_parts(paths: Paths, chunk: int) -> Iterator[tuple[np.ndarray, Paths]]:
    """Splits the paths into parts of a few seconds' work, as a graph cannot be interrupted."""
    everyone = np.arange(len(paths.gates[0]))
    size = 8 * CHUNK_VALUES // max(1, sum(x[0].size for x in paths.gates))
    size = max(1, min(size, 4 * chunk, CHUNK_POINTS) // paths.each)
    if len(everyone) <= size:
        yield everyone, paths
    else:
        yield from ((rows, paths_of(paths, rows)) for rows in in_batches(everyone, size))


def _with_other_ends(
    outputs: Outputs, check: Check, paths: Paths, first: Integral, chunk: Any
) -> tf.Tensor:
    """The examples that missed because their paths have other ends than the check's.

    Scores that add up to the check's `delta` have shown that their path is right.
    """
    missed = tf.cast(tf.where(~first.converged)[:, 0], "int32")
    own = ends_of(outputs, paths, chunk, missed)
    at_inputs, target, delta = take((first.outputs, first.target, first.delta), missed)
    chosen = tf.one_hot(target, tf.shape(at_inputs)[1], True, False)
    wanted = [at_inputs, tf.where(chosen, at_inputs - delta[:, None], 0)]
    found = [own.at_inputs, tf.where(chosen, own.at_baselines, 0)]
    return tf.boolean_mask(missed, ~check.agree(tf.concat(wanted, 1), tf.concat(found, 1)))


def _in_plain_kernels(function: Callable[..., Any], paths: Paths, *arguments: Any) -> Any:
    """Runs `function` as the only branch of a switch, in which TensorFlow does not use oneDNN."""
    return tf.switch_case(paths.each, [lambda: function(paths, *arguments)])


def _or_by_size(chunk: tf.Tensor | None, paths: Paths) -> tf.Tensor | None:
    if chunk is None:
        return None
    return tf.where(chunk > 0, chunk, chunk_size((paths.gates, paths.fixed)))


def _evaluate(outputs: Outputs, paths: Paths, examples: tf.Tensor, chunk: tf.Tensor) -> tf.Tensor:
    def some(rows: tf.Tensor) -> tf.Tensor:
        own = rows // paths.each
        numbers = tf.gather(examples, own) * paths.each + rows % paths.each
        return outputs([tf.gather(gates, own) for gates in paths.gates], *paths.context(numbers))

    count = tf.size(examples)
    found = map_chunks(count * paths.each, _or_by_size(chunk, paths), some)
    return mean_of_paths(found, paths.each)
