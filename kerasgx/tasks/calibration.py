"""Scaling and shifting a model's raw outputs, so that they mean what they say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Rule = dict[str, np.ndarray]
"""All that held-out examples decide, as named arrays.

Every rule has `shares`, a factor for each part of the model; a `scale` and a `shift` for each
output; and the numbers of `held_out` examples and of training `steps` behind it. A task adds its
thresholds or intervals.
"""

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A function that gives the total log loss of calibrated outputs, and its gradient."""

FEWEST_HELD_OUT = 5
# Weights of the penalties that decide when the examples are few.
_SHARE_PULL, _SCALE_PULL, _SHIFT_PULL = 0.3, 5.0, 0.5
_LOG_SHARE_BOUNDS = (-5, 3)
_FAR = 3


@dataclass(frozen=True)
class HeldOut:
    """What a model gave for examples that it had not learned from."""

    parts: np.ndarray
    """`(parts, examples, outputs)`: the network's raw outputs, and then any linear model's."""
    targets: np.ndarray
    weights: np.ndarray
    usual_shares: np.ndarray
    frequencies: np.ndarray
    """The weighted mean of `Task.as_matrix` over the training examples."""
    counts: np.ndarray
    """The unweighted sum of `Task.as_matrix` over the training examples."""

    def steady_weights(self) -> np.ndarray:
        """`(examples, 1)`: the weights, but smaller where the outputs lie far beyond all others.

        A sum over one huge graph or text would otherwise set the scale for every example.
        """
        distances = np.abs(self.parts - np.median(self.parts, axis=1, keepdims=True)).max((0, 2))
        usual = max(_FAR * np.quantile(distances, 0.95), 1.0)
        return (self.weights * (usual / np.maximum(distances, usual)) ** 3)[:, None]


def plain_rule(shares: Sequence[float] | np.ndarray, num_outputs: int) -> Rule:
    """The entries that every rule has, set to change nothing but the parts' shares."""
    return {
        "shares": np.array(shares, float),
        "scale": np.ones(num_outputs),
        "shift": np.zeros(num_outputs),
        "held_out": np.zeros(()),
        "steps": np.zeros(()),
    }


def calibrated(parts: Any, rule: Mapping[str, Any]) -> Any:
    """Mixes the outputs of all parts into one. They and the rule may be arrays or tensors."""
    total = sum(rule["shares"][index] * part for index, part in enumerate(parts))
    return total * rule["scale"] + rule["shift"]


def fit_rule(held_out: HeldOut, loss: Loss, shifts: np.ndarray, scale_each: bool = False) -> Rule:
    """The shares, scale and shift with the least loss.

    With one part this is temperature scaling (Guo et al., 2017).

    Args:
        shifts: Rows of which the shift is a weighted sum. Each has the size of a likely shift.
        scale_each: Whether each output gets a factor of its own.
    """
    from scipy.optimize import minimize

    parts = held_out.parts.astype(float)
    num_parts, count, num_outputs = parts.shape
    ends = [num_parts, num_parts + num_outputs]

    def as_rule(values: np.ndarray) -> Rule:
        log_shares, log_scale, amounts = np.split(values, ends)
        return {
            "shares": held_out.usual_shares * np.exp(log_shares),
            "scale": np.exp(log_scale),
            "shift": amounts @ shifts,
            "held_out": np.array(float(count)),
        }

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        rule, (log_shares, log_scale, amounts) = as_rule(values), np.split(values, ends)
        outputs = calibrated(parts, rule)
        total, slopes = loss(outputs)
        # Nothing holds back a fall of all shares together, which only makes a model more modest.
        unusual = log_shares - min(log_shares.mean(), 0)
        total += _SHARE_PULL * unusual @ unusual
        total += _SCALE_PULL * log_scale @ log_scale + _SHIFT_PULL * amounts @ amounts
        by_part = np.einsum("pno,no->p", parts, slopes * rule["scale"])
        gradient = [
            rule["shares"] * by_part + 2 * _SHARE_PULL * unusual,
            (slopes * (outputs - rule["shift"])).sum(axis=0) + 2 * _SCALE_PULL * log_scale,
            shifts @ slopes.sum(axis=0) + 2 * _SHIFT_PULL * amounts,
        ]
        return total, np.concatenate(gradient)

    bounds: list[tuple[Any, Any]] = [_LOG_SHARE_BOUNDS] * num_parts
    bounds += [(-2, 2) if scale_each else (0, 0)] * num_outputs + [(None, None)] * len(shifts)
    return as_rule(minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


def calibration_error(confidence: np.ndarray, is_right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, by bin."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - is_right)).sum() / len(confidence))
