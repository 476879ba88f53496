"""A job as a function of one gate for each unit that gets a score, as the methods want it."""

import numpy as np

from kerasgx.attribution.any_model.job import Job
from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.integral.path_integral import LARGEST_OUTPUT, Integral
from kerasgx.attribution.integral.paths import CHUNK_VALUES, Arrays
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.graphs.batching import in_batches


class UnitFunction:
    """A job as a `GateFunction` of units. Its `fixed` has the number of each gate's unit.

    A gate whose number is -1 belongs to no unit: it stays open, or is known not to matter.
    """

    def __init__(self, job: Job) -> None:
        self._job = job

    def choose(self, explained: np.ndarray) -> np.ndarray:
        return explained.argmax(axis=1)

    def evaluate(self, gates: np.ndarray, rows: np.ndarray, fixed: Arrays) -> np.ndarray:
        results, size = [], 4 * CHUNK_VALUES // max(1, sum(units[0].size for units in fixed))
        for some in in_batches(np.arange(len(rows)), max(1, size)):
            with_open = np.pad(gates[some], [(0, 0), (0, 1)], constant_values=1)
            own = []
            for units, opened in zip(fixed, self._job.paths.gates, strict=True):
                found = np.take_along_axis(with_open, units[rows[some]].reshape(len(some), -1), 1)
                own.append(opened[rows[some]] * found.reshape(len(some), *units.shape[1:]))
            results.append(self._job.evaluate(own, rows[some]))
        return np.concatenate(results)

    def integrate(
        self, gates: np.ndarray, fixed: Arrays, target: np.ndarray, rule: Rule, chunk: int | None
    ) -> Integral:
        result = self._job.integrate(target, rule, chunk)
        count, width = gates.shape
        totals = np.zeros((count, width + 1))
        for units, scores in zip(fixed, result.attributions, strict=True):
            slots = units.reshape(count, -1) + 1 + (width + 1) * np.arange(count)[:, None]
            totals += np.bincount(slots.ravel(), scores.ravel(), totals.size).reshape(totals.shape)
        # Gates that belong to no unit were found not to matter at the path's end, but may midway.
        gaps = np.abs(totals[:, 1:].sum(axis=1) - result.delta)
        allowed = float(rule.tolerance) * np.abs(result.delta) + LARGEST_OUTPUT.absolute_tolerance
        converged = result.converged & ((totals[:, 0] == 0) | (gaps <= allowed))
        return result._replace(attributions=[totals[:, 1:]], converged=converged)


def by_units(job: Job, units: Arrays, positions: np.ndarray) -> Gated:
    """The job's examples, which stand at these positions, with one gate for each unit."""
    counts = 1 + np.max([x.reshape(len(x), -1).max(axis=1, initial=-1) for x in units], axis=0)
    return Gated(UnitFunction(job), units, positions, counts, (max(1, counts.max()),))
