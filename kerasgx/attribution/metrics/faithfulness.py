"""Does the model depend on what an explanation ranks highest?

To delete a token, column or edge is to close its gate, as at the baseline.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from kerasgx.attribution.explaining import subject_of
from kerasgx.attribution.results.explanation import Explanation

FRACTIONS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def deletion_curve(
    model: Any, explanations: Sequence[Explanation], fractions: Sequence[float] = FRACTIONS
) -> np.ndarray:
    """`(examples, fractions)`: the explained class's probability without the highest scores."""
    return _curve(model, explanations, fractions, keep_highest=False)


def insertion_curve(
    model: Any, explanations: Sequence[Explanation], fractions: Sequence[float] = FRACTIONS
) -> np.ndarray:
    """`(examples, fractions)`: the explained class's probability with only the highest scores."""
    return _curve(model, explanations, fractions, keep_highest=True)


def comprehensiveness(
    model: Any, explanations: Sequence[Explanation], fraction: float = 0.2
) -> np.ndarray:
    """How far each probability falls without the highest scores. More is better."""
    whole, rest = deletion_curve(model, explanations, [0, fraction]).T
    return whole - rest


def sufficiency(
    model: Any, explanations: Sequence[Explanation], fraction: float = 0.2
) -> np.ndarray:
    """How far each probability falls with only the highest scores. Less is better."""
    whole, highest = insertion_curve(model, explanations, [1, fraction]).T
    return whole - highest


def highest(scores: np.ndarray, fractions: Any) -> np.ndarray:
    """`(fractions, scores)`: marks that share of the scores, rounded up, from the highest down."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return ranks < np.round(np.multiply(fractions, len(scores)), 9)[:, None]


def _curve(
    model: Any, explanations: Sequence[Explanation], fractions: Sequence[float], keep_highest: bool
) -> np.ndarray:
    if not len(fractions) or not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"Fractions must be from 0 to 1. Received: {fractions}")
    subject = subject_of(model)
    curves = np.zeros((len(explanations), len(fractions)))
    for gated in subject.batches([why.example for why in explanations]):
        own = [explanations[position] for position in gated.positions]
        if [len(why.scores) for why in own] != gated.counts.tolist():
            raise ValueError("`explanations` must come from this model: it reads them differently.")
        gates = np.zeros((len(own), len(fractions), *gated.shape))
        for row, why in zip(gates, own, strict=True):
            row[:, : len(why.scores)] = highest(why.scores, fractions) == keep_highest
        rows = np.arange(len(own))
        odds = gated.odds(np.concatenate(gates), rows.repeat(len(fractions)))
        targets = [subject.class_names.index(why.label) for why in own]
        curves[gated.positions] = expit(
            odds.reshape(len(own), len(fractions), -1)[rows, :, targets]
        )
    return curves
