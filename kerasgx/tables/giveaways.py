"""Columns that tell the label by themselves, which usually means that they were made from it."""

import numpy as np
import pandas as pd

from kerasgx.tasks import Task
from kerasgx.wording import Phrase

_FEWEST_ROWS, _MOST_VALUES = 50, 2_000_000
_EXPLAINED = 0.95


def giveaways(table: pd.DataFrame, task: Task, targets: np.ndarray) -> list[Phrase]:
    """A warning for each column of a typed table that gives the label away by itself."""
    return [
        t"Column {name!r} alone gives the label away. If it is not known before the label is, "
        t"leave it out (--ignore), or the test will flatter the model."
        for name in giveaway_columns(table, task, targets)
    ]


def giveaway_columns(table: pd.DataFrame, task: Task, targets: np.ndarray) -> list[str]:
    """The names of the columns of a typed table that give the label away by themselves."""
    if len(table) < _FEWEST_ROWS or table.shape[1] < 2:
        return []
    # Shuffled, so that in a sorted file equal values do not stand in the order of their labels.
    count = min(20_000, _MOST_VALUES // len(task.names))
    rows = np.random.default_rng(0).permutation(len(table))[:count]
    truth = task.as_matrix(targets[rows]).astype(float)
    return [
        str(name)
        for name, values in table.iloc[rows].items()
        if _explained_share(values, truth) >= _EXPLAINED
    ]


def _explained_share(values: pd.Series, truth: np.ndarray) -> float:
    """How much of the labels' variance is gone between rows that are neighbours by this column."""
    ranks = pd.factorize(values, sort=True)[0]
    order = np.argsort(ranks, kind="stable")
    gaps = (np.diff(truth[order], axis=0) ** 2).sum(axis=1)
    is_tie = np.diff(ranks[order]) == 0
    if values.dtype == object or is_tie.mean() > 0.9:
        gaps = gaps[is_tie]
    variance = truth.var(axis=0).sum()
    return 1 - gaps.mean() / (2 * variance) if variance and len(gaps) >= len(truth) / 2 else 0.0
