"""The ways to score gates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.integral.quadrature import Quadrature, end_point
from kerasgx.attribution.results.explanation import (
    PREDICTED,
    ScoreFields,
    checked_fields,
    plain_fields,
)
from kerasgx.tasks import Task

GRADIENT_METHODS = ("integrated_gradients", "gradient_x_input")
GATE_METHODS = (*GRADIENT_METHODS, "occlusion", "random")
MAX_OCCLUDED = 2_000


class TooManyToOccludeError(ValueError):
    """An example has more than `MAX_OCCLUDED` gates."""


@dataclass(frozen=True)
class Request:
    """What to explain, and how."""

    method: str
    task: Task
    targets: np.ndarray
    """An output's index, or `PREDICTED`, for each example."""
    quadrature: Quadrature

    def score(self, gated: Gated, inside: Callable[[], np.ndarray]) -> list[ScoreFields]:
        """Scores a batch. `inside` gives the scores of a method that looks inside the model."""
        target, rows = self.targets[gated.positions], np.arange(len(gated.counts))
        if self.method == "integrated_gradients":
            result = gated.integrate(target, self.quadrature.rule(), self.quadrature.chunk_size)
            return checked_fields(self.task, gated.counts, result._asdict())
        if self.method == "gradient_x_input":
            [scores], target, explained, *_ = gated.integrate(target, end_point())
        else:
            explained = gated.explained(gated.open_gates, rows)
            target = np.where(target == PREDICTED, gated.function.choose(explained), target)
            if self.method == "occlusion":
                scores = _occlusion(gated, target, explained[rows, target])
            else:
                scores = _random(gated) if self.method == "random" else inside()
        return plain_fields(self.method, self.task, gated.counts, scores, target, explained)


def _occlusion(gated: Gated, target: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How far the explained quantity falls when one gate alone is closed."""
    if (most := gated.counts.max()) > MAX_OCCLUDED:
        raise TooManyToOccludeError(
            f"Occlusion runs the model once for each token or edge, and takes at most "
            f"{MAX_OCCLUDED:,} an example. Received: {most:,}. Use integrated gradients."
        )
    scores = np.zeros_like(gated.open_gates)
    rows, closed = np.nonzero(gated.open_gates)
    if len(rows):
        gates = gated.open_gates[rows]
        gates[np.arange(len(rows)), closed] = 0
        explained = gated.explained(gates, rows)[np.arange(len(rows)), target[rows]]
        scores[rows, closed] = whole[rows] - explained
    return scores


def _random(gated: Gated) -> np.ndarray:
    """Random scores, seeded by each example's position so that a call can be repeated."""
    return np.stack([np.random.default_rng(i).random(gated.shape) for i in gated.positions])
