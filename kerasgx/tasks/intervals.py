"""Prediction intervals from held-out errors: normalised split conformal (Lei et al., 2018).

An error is divided by the typical error at its prediction, which is a straight line with a floor.
So an expensive house gets a wider interval than a cheap one. All values here are standardised.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerasgx.tasks.calibration import Rule

_COVERAGES = np.arange(50, 100) / 100
_FLOOR_SHARE = 0.3
_USUAL_COVERAGE = 0.9


def unknown(num_targets: int) -> Rule:
    """The entries of a rule that has seen no errors."""
    return {
        "typical_error": np.zeros((3, num_targets)),
        "quantiles": np.zeros((len(_COVERAGES), num_targets)),
    }


def fewest_errors(coverage: float = _USUAL_COVERAGE) -> int:
    """How many errors a coverage needs. The largest of n covers n / (n + 1) of new ones."""
    share = max(coverage, _USUAL_COVERAGE)
    return math.ceil(share / (1 - share) - 1e-9)


def mixed(earlier: Rule, found: Rule, share: float) -> Rule:
    """Mixes two rules' entries. A target that only one of them has errors for keeps those."""
    was_known, is_known = (rule["typical_error"][2] > 0 for rule in (earlier, found))
    shares = np.where(is_known, np.where(was_known, share, 1), 0)
    return {name: shares * found[name] + (1 - shares) * earlier[name] for name in unknown(0)}


def fit(outputs: np.ndarray, targets: np.ndarray) -> Rule:
    """Fits the rule's entries to `(examples, targets)` arrays, with NaN for a missing target."""
    rule = unknown(targets.shape[1])
    for index, (predicted, truth) in enumerate(zip(outputs.T, targets.T, strict=True)):
        known = np.isfinite(truth)
        if known.sum() >= fewest_errors():
            errors = np.abs(predicted - truth)[known]
            line = rule["typical_error"][:, index] = _line(predicted[known], errors)
            relative = errors / _typical_error(predicted[known], line, np)
            # Weibull's rank, coverage times (n + 1), is the one that covers new examples as asked.
            rule["quantiles"][:, index] = np.quantile(relative, _COVERAGES, method="weibull")
    return rule


def _line(predicted: np.ndarray, errors: np.ndarray) -> tuple[float, float, float]:
    """The intercept, slope and floor of the typical error."""
    centred, mean = predicted - predicted.mean(), errors.mean()
    spread = centred @ centred + 1e-12
    slope = centred @ errors / spread
    # A slope within two standard errors of 0 is mostly noise.
    slope *= slope**2 / (slope**2 + 4 * errors.var() / spread + 1e-30)
    return mean - slope * predicted.mean(), slope, max(_FLOOR_SHARE * mean, 1e-9)


def _typical_error(outputs: Any, line: Any, backend: Any) -> Any:
    return backend.maximum(line[0] + line[1] * outputs, line[2])


def half_width(outputs: Any, rule: Mapping[str, Any], coverage: float, backend: Any) -> Any:
    """How far the interval reaches on each side of `outputs`; NaN for a target with no errors."""
    if not _COVERAGES[0] <= coverage <= _COVERAGES[-1]:
        raise ValueError(f"`coverage` must be from 0.5 to 0.99. Received: {coverage=}")
    quantile = rule["quantiles"][int(np.searchsorted(_COVERAGES, coverage - 1e-9))]
    width = quantile * _typical_error(outputs, rule["typical_error"], backend)
    return backend.where(rule["typical_error"][2] > 0, width, width + np.nan)
