"""How finely a path is integrated."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.special import roots_legendre

from kerasgx.attribution.integral import FIRST_STEPS
from kerasgx.layers.checks import check_count

MAX_STEPS = 4096


class Rule(NamedTuple):
    """The points on (0, 1) that every example gets, and how far to go on where they miss."""

    alphas: tf.Tensor
    weights: tf.Tensor
    max_steps: tf.Tensor
    tolerance: tf.Tensor

    @classmethod
    def of(cls, alphas: np.ndarray, weights: np.ndarray, max_steps: int, tolerance: float) -> Rule:
        values = alphas, weights, np.int32(max_steps), np.float64(tolerance)
        with tf.init_scope():
            return cls(*map(tf.constant, values))


_VECTOR = tf.TensorSpec([None], "float64")
RULE_SPEC = Rule(_VECTOR, _VECTOR, tf.TensorSpec([], "int32"), tf.TensorSpec([], "float64"))


@dataclass(frozen=True)
class Quadrature:
    """How finely to integrate. The fields are those arguments of `integrated_gradients`."""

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
    """The Gauss-Legendre rule, whose n points are exact for polynomials of degree below 2n."""
    points, weights = roots_legendre(quadrature.steps or min(FIRST_STEPS, quadrature.max_steps))
    most = quadrature.steps or quadrature.max_steps
    return Rule.of((points + 1) / 2, weights / 2, most, quadrature.tolerance)


@cache
def end_point() -> Rule:
    """The rule whose only point is the input, which gives gradient x input."""
    return Rule.of(np.ones(1), np.ones(1), 1, 0)
