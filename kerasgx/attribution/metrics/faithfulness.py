"""Does the model depend on what an explanation ranks highest?

To delete a token, column, pixel or edge is to close its gate, as at the baseline. What is measured
is a classifier's probability of the explained class. For a regressor it is how far the prediction
still lies from the baseline's, on the side of the whole example's, in the target's unit.
"""

from collections.abc import Sequence

import keras
import numpy as np

from kerasgx.attribution.explaining import examples_behind, subject_of
from kerasgx.attribution.results.explanation import Explanation

FRACTIONS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def deletion_curve(
    model: keras.Model, explanations: Sequence[Explanation], fractions: Sequence[float] = FRACTIONS
) -> np.ndarray:
    """What is left of each answer when the scores that support it most are deleted.

    Args:
        model: The model that was explained.
        explanations: From `gx.explain`.
        fractions: The shares of each example's scores to delete, rounded up.

    Returns:
        `(examples, fractions)`: the explained class's probability, or a regressor's distance from
        the baseline's prediction. The sooner it falls, the better the explanation.

    Raises:
        ValueError: If a fraction is not from 0 to 1, or an explanation is from another model.

    Example:
        >>> whys = gx.explain(wine_model, wine_table[:3])
        >>> gx.attribution.deletion_curve(wine_model, whys, [0, 0.5, 1]).shape
        (3, 3)
    """
    return _curve(model, explanations, fractions, keep_highest=False)


def insertion_curve(
    model: keras.Model, explanations: Sequence[Explanation], fractions: Sequence[float] = FRACTIONS
) -> np.ndarray:
    """What is left of each answer when only the scores that support it most are kept.

    Args:
        model, explanations, fractions: As for `deletion_curve`.

    Returns:
        `(examples, fractions)`, in the same unit. The sooner it rises, the better the explanation.

    Raises:
        ValueError: As `deletion_curve` does.

    Example:
        >>> why = gx.explain(wine_model, wine_table.iloc[0])
        >>> [[whole]] = gx.attribution.insertion_curve(wine_model, [why], [1])
        >>> bool(np.isclose(whole, why.probability))
        True
    """
    return _curve(model, explanations, fractions, keep_highest=True)


def comprehensiveness(
    model: keras.Model, explanations: Sequence[Explanation], fraction: float = 0.2
) -> np.ndarray:
    """How far each answer falls without the scores that support it most.

    Args:
        model, explanations: As for `deletion_curve`.
        fraction: The share of each example's scores to delete.

    Returns:
        One fall for each explanation. More is better.

    Raises:
        ValueError: As `deletion_curve` does.

    Example:
        >>> whys = gx.explain(wine_model, wine_table[:10])
        >>> bool(gx.attribution.comprehensiveness(wine_model, whys).mean() > 0)
        True
    """
    whole, rest = deletion_curve(model, explanations, [0, fraction]).T
    return whole - rest


def sufficiency(
    model: keras.Model, explanations: Sequence[Explanation], fraction: float = 0.2
) -> np.ndarray:
    """How far each answer falls with only the scores that support it most.

    Args:
        model, explanations: As for `deletion_curve`.
        fraction: The share of each example's scores to keep.

    Returns:
        One fall for each explanation. Less is better.

    Raises:
        ValueError: As `deletion_curve` does.

    Example:
        >>> whys = gx.explain(wine_model, wine_table[:2])
        >>> gx.attribution.sufficiency(wine_model, whys, fraction=1).round(4).tolist()
        [0.0, 0.0]
    """
    whole, highest = insertion_curve(model, explanations, [1, fraction]).T
    return whole - highest


def highest(scores: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """A `(fractions, scores)` mask of the highest scores: each fraction of them, rounded up."""
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    return ranks < np.round(np.multiply(fractions, len(scores)), 9)[:, None]


def _curve(
    model: keras.Model,
    explanations: Sequence[Explanation],
    fractions: Sequence[float],
    keep_highest: bool,
) -> np.ndarray:
    if not len(fractions) or not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"Fractions must be from 0 to 1. Received: {fractions}")
    curves = np.zeros((len(explanations), len(fractions)))
    for gated in subject_of(model).batches(examples_behind(explanations)):
        whys = [explanations[position] for position in gated.positions]
        task = whys[0].task
        if [len(why.scores) for why in whys] != gated.counts.tolist():
            raise ValueError("`explanations` must come from this model: it reads them differently.")
        rows, targets = np.arange(len(whys)), [task.names.index(why.label) for why in whys]
        at_input, at_baseline = (
            gated.explained(gates, rows)[rows, targets]
            for gates in (gated.open_gates, np.zeros_like(gated.open_gates))
        )
        gates = np.zeros((len(whys), len(fractions), *gated.shape))
        for row, why, change in zip(gates, whys, at_input - at_baseline, strict=True):
            supporting = why.scores * task.direction(change) if why.signed else why.scores
            row[:, : len(why.scores)] = highest(supporting, fractions) == keep_highest
        explained = gated.explained(np.concatenate(gates), rows.repeat(len(fractions)))
        explained = explained.reshape(len(whys), len(fractions), -1)[rows, :, targets]
        curves[gated.positions] = task.support(explained, at_input[:, None], at_baseline[:, None])
    return curves
