"""How finely a path is integrated."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.special import roots_legendre

from kerasgx.layers.checks import check_count

MAX_STEPS = 4096
FIRST_STEPS = 8
# Finding more Gauss-Legendre points than this takes longer than using them.
_PANEL_STEPS = 256


class Rule(NamedTuple):
    """Rounds of ever more points on (0, 1), end to end. An example stops at its first success."""

    alphas: tf.Tensor
    weights: tf.Tensor
    bounds: tf.Tensor
    """Round i has the points from `bounds[i]` to `bounds[i + 1]`."""
    tolerance: tf.Tensor

    @classmethod
    def of(cls, rounds: list[tuple[np.ndarray, np.ndarray]], tolerance: float) -> "Rule":
        alphas, weights = (np.concatenate(parts) for parts in zip(*rounds, strict=True))
        bounds = np.cumsum([0, *(len(points) for points, _ in rounds)], dtype=np.int32)
        with tf.init_scope():
            return cls(*map(tf.constant, (alphas, weights, bounds, np.float64(tolerance))))


_VECTOR = tf.TensorSpec([None], "float64")
RULE_SPEC = Rule(_VECTOR, _VECTOR, tf.TensorSpec([None], "int32"), tf.TensorSpec([], "float64"))


@dataclass(frozen=True)
class Quadrature:
    """See `integrated_gradients` for the fields."""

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

    def rule(self) -> Rule:
        return _rule(self)


@lru_cache(64)
def _rule(quadrature: Quadrature) -> Rule:
    if quadrature.steps is not None:
        return Rule.of([_gauss_legendre(quadrature.steps)], quadrature.tolerance)
    counts = [min(FIRST_STEPS, quadrature.max_steps)]
    while counts[-1] < quadrature.max_steps:
        counts.append(min(2 * counts[-1], quadrature.max_steps))
    return Rule.of([_in_panels(count) for count in counts], quadrature.tolerance)


@cache
def end_point() -> Rule:
    """The gradient at the input alone, which gives gradient x input."""
    return Rule.of([(np.ones(1), np.ones(1))], 0)


@cache
def _gauss_legendre(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on (0, 1); exact for polynomials of degree below `2 * steps`."""
    points, weights = roots_legendre(steps)
    return (points + 1) / 2, weights / 2


def _in_panels(steps: int) -> tuple[np.ndarray, np.ndarray]:
    panels = -(-steps // _PANEL_STEPS)
    points, weights = _gauss_legendre(steps // panels)
    return (np.arange(panels)[:, None] + points).ravel() / panels, np.tile(weights / panels, panels)
