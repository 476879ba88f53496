"""The path integral, called from Python on NumPy arrays."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.path_integral import (
    CHUNK_POINTS,
    CHUNK_VALUES,
    LARGEST_OUTPUT,
    Goal,
    Integral,
    Outputs,
    Paths,
    integrate,
)
from kerasgx.attribution.integral.quadrature import RULE_SPEC, Rule
from kerasgx.graphs.batching import in_batches
from kerasgx.tracing import Traced

_ONE_THREAD = "SINGLE_THREADED_EXECUTOR"


class PathIntegral:
    """`integrate` for arrays, traced once for the `TensorSpec`s of (moving, fixed).

    Args:
        light: Whether the model is so small that, for one example, handing its operations to
            threads would take longer than running them. That takes a trace of its own.
    """

    def __init__(
        self,
        outputs: Outputs,
        moving: list[tf.TensorSpec],
        fixed: Any,
        light: bool = False,
        goal: Goal = LARGEST_OUTPUT,
    ) -> None:
        number, vector = tf.TensorSpec([], "int32"), tf.TensorSpec([None], "int32")
        specs = (Paths(moving, moving, fixed, number), vector, RULE_SPEC, number)

        self._traced = {
            executor: Traced(partial(integrate, outputs, goal=goal), *specs)
            for executor in ("", _ONE_THREAD)
        }
        self._light = light and not tf.config.list_logical_devices("GPU")

    def __call__(
        self, paths: Paths, target: np.ndarray, rule: Rule, chunk: int | None = None
    ) -> Integral:
        count = len(target)
        # A graph cannot be interrupted, so each call is given a few seconds' work at most.
        size = max(1, 8 * CHUNK_VALUES // max(1, sum(x[0].size for x in paths.inputs)))
        size = max(1, min(size, CHUNK_POINTS) // paths.each)
        if count <= size:
            return self._run(paths, target, rule, chunk)

        def part(rows: np.ndarray) -> Integral:
            inputs, fixed = tf.nest.map_structure(lambda x: x[rows], (paths.inputs, paths.fixed))
            own = [b if len(b) == paths.each else b[rows] for b in paths.baselines]
            return self._run(Paths(inputs, own, fixed, paths.each), target[rows], rule, chunk)

        parts = [part(rows) for rows in in_batches(np.arange(count), size)]
        return tf.nest.map_structure(lambda *arrays: np.concatenate(arrays), *parts)

    def _run(self, paths: Paths, target: np.ndarray, rule: Rule, chunk: int | None) -> Integral:
        executor = _ONE_THREAD if self._light and len(target) * paths.each == 1 else ""
        with tf.experimental.function_executor_type(executor):
            parts, *rest = self._traced[executor](paths, target, rule, chunk or 0)
        return Integral([part.numpy() for part in parts], *(x.numpy() for x in rest))
