"""A test's headline figure as a function of means over its examples, so that it has a margin."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kerasgx.wording import Phrase

_DRAWS, _VALUES_AT_ONCE = 1_000, 4_000_000
_DRAWN_VALUES = 50_000_000
_Z = 1.96
CHANCE = 0.05
"""A difference counts if luck alone would give one as large less often than this."""


class Tally(NamedTuple):
    """One model's figure on some examples."""

    key: str
    """The figure's name in metrics.json, after the prefix."""
    parts: Any
    """What each example adds to the figure, as a dense or sparse `(examples, k)` matrix."""
    of_means: Callable[[np.ndarray], np.ndarray]
    """Computes the figure for each row of `k` means of the `parts`."""
    in_words: Callable[[str], Phrase]
    """Says what the figure means, given the text that `written` makes of it."""
    written: Callable[[float], str] = "{:.1%}".format
    lower_is_better: bool = False
    is_share: bool = False
    """Whether the figure is the plain share of examples that are right."""

    @property
    def value(self) -> float:
        """The figure on all the examples."""
        return float(self.of_means(np.asarray(self.parts.mean(axis=0)).reshape(1, -1))[0])


def first(means: np.ndarray) -> np.ndarray:
    """Takes the first column of means, for a figure that is itself a mean."""
    return means[:, 0]


def mean_f1(means: np.ndarray) -> np.ndarray:
    """Computes the mean F1 from each class's hits, followed by its true plus predicted count."""
    hits, sizes = np.split(means, 2, axis=1)
    return (2 * hits / np.maximum(sizes, 1e-12)).sum(axis=1) / np.maximum((sizes > 0).sum(1), 1)


def _draws(count: int) -> Iterator[tuple[int, int]]:
    """Gives the shapes of the random draws. A large test needs fewer, as its margins are tiny."""
    total, rows = int(np.clip(_DRAWN_VALUES // count, 200, _DRAWS)), _VALUES_AT_ONCE // count or 1
    return ((min(rows, total - start), count) for start in range(0, total, rows))


def interval(tally: Tally) -> tuple[float, float]:
    """Where the figure would lie for all such examples, with 95% confidence."""
    count = tally.parts.shape[0]
    if tally.is_share:
        # Wilson's, because a bootstrap of 20 right answers finds no margin at all.
        share, extra = tally.value, _Z**2 / count
        half = _Z * np.sqrt(share * (1 - share) / count + extra / (4 * count))
        return (share + extra / 2 - half) / (1 + extra), (share + extra / 2 + half) / (1 + extra)
    rng, found = np.random.default_rng(0), []
    for shape in _draws(count):
        weights = rng.standard_exponential(shape)
        found.append(tally.of_means(weights / weights.sum(1, keepdims=True) @ tally.parts))
    low, high = np.quantile(np.concatenate(found), [CHANCE / 2, 1 - CHANCE / 2])
    return float(low), float(high)


def compare(ours: Tally, theirs: Tally) -> str:
    """Says if `ours` is `"better"`, `"worse"` or the `"same"`, by a paired permutation test."""
    count, rng, gaps = ours.parts.shape[0], np.random.default_rng(0), []
    means = [np.asarray(tally.parts.mean(axis=0)).reshape(1, -1) for tally in (ours, theirs)]
    changes = (theirs.parts - ours.parts) / count
    for shape in _draws(count):
        moved = rng.integers(2, size=shape, dtype=np.int8).astype(float) @ changes
        gaps.append(ours.of_means(means[0] + moved) - ours.of_means(means[1] - moved))
    lead = ours.value - theirs.value
    if np.mean(np.abs(np.concatenate(gaps)) >= abs(lead) * (1 - 1e-9) - 1e-15) > CHANCE:
        return "same"
    return "better" if (lead < 0) == ours.lower_is_better else "worse"
