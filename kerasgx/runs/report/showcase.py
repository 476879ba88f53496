"""Examples for a report, explained by each method."""

import warnings
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from kerasgx import progress
from kerasgx.attribution import Explanation, TextExplanation
from kerasgx.attribution.explaining import explain, explain_examples, subject_of
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.attribution.results.explanation import NotConvergedWarning, in_full
from kerasgx.drawing.report import Example
from kerasgx.feeds.feed import Feed
from kerasgx.files.cells import as_cell, plain
from kerasgx.graphs.batching import in_batches
from kerasgx.models import Model
from kerasgx.tasks.labels import Label

_OCCLUDED_UP_TO = 150
_AT_ONCE = 50
_CELLS_SHOWN, _CHARACTERS_SHOWN = 30, 200

Account = list[Explanation]
"""One example's explanations: one for its class, or one for each of its labels or targets."""


def explain_in_full(
    model: Model, feed: Feed, rows: np.ndarray, target: Label | None = None, **options: Any
) -> list[Account]:
    """Explains rows of a feed for `target`, or else for all that the model says about them."""

    def explained(positions: list[int], targets: Any) -> Any:
        # The output flags each row, where a warning could name only its place in this chunk.
        with warnings.catch_warnings(action="ignore", category=NotConvergedWarning):
            return explain(model, **feed.asking(rows[positions]), target=targets, **options)

    return in_full(explained, [target] * len(rows), model.calibration.rule())


def affordable_methods(model: Model, accounts: Sequence[Account]) -> list[str]:
    """Occlusion takes a pass for each score, so it is for short examples only."""
    short = all(len(account[0].scores) <= _OCCLUDED_UP_TO for account in accounts)
    return [method for method in subject_of(model).methods if short or method != "occlusion"]


def showcase(
    model: Model,
    accounts: Sequence[Account],
    targets: Sequence[Any],
    titles: Sequence[str],
    cells: pd.DataFrame | None = None,
) -> list[Example]:
    """`accounts` are by integrated gradients; the other methods are run here.

    Args:
        targets: Each example's encoded target, or None.
        cells: Each one's row of its file, without the labels.
    """
    subject, rule, shown = subject_of(model), model.calibration.rule(), []
    methods = affordable_methods(model, accounts)
    others = [method for method in methods if method not in ("integrated_gradients", "random")]
    with progress.bar("Drawing", len(accounts), len(accounts) > _AT_ONCE) as update:
        for rows in in_batches(np.arange(len(accounts)), _AT_ONCE):
            whys = list(chain.from_iterable(accounts[row] for row in rows))
            asked = [why.example for why in whys], [why.label for why in whys]
            by_method = {"integrated_gradients": iter(whys)} | {
                method: iter(explain_examples(subject, *asked, method, Quadrature()))
                for method in others
            }
            for row in rows:
                first, count = accounts[row][0], len(accounts[row])
                views = {
                    method: "".join(why.to_html() for why in islice(found, count))
                    for method, found in by_method.items()
                }
                verdict = model.task.verdict(first.predictions, rule, targets[row])
                beside = {} if cells is None else _other_cells(first, cells.iloc[row])
                shown.append(
                    Example(titles[row], *verdict, views, _tree(first), beside, _searched(first))
                )
            update(advance=len(rows))
    return shown


def _other_cells(why: Explanation, row: pd.Series) -> dict[str, str]:
    """The cells of a row that its explanation does not show already."""
    example = why.example
    shown = set(map(plain, example)) if isinstance(example, dict) else set()
    others = [
        (str(name), cell[:_CHARACTERS_SHOWN])
        for name, cell in row.items()
        if cell.strip() and plain(str(name)) not in shown and cell not in (example, why.title)
    ]
    return dict(others[:_CELLS_SHOWN])


def _searched(why: Explanation) -> str:
    example = why.example
    if isinstance(example, dict):
        return "\n".join(f"{name} = {as_cell(value)}" for name, value in example.items())
    return example if isinstance(example, str) else ""


def _tree(why: Explanation) -> str:
    return why.draw().to_svg() if isinstance(why, TextExplanation) and len(why.graph.edges) else ""
