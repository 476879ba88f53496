"""The report on a trained model and its test."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasgx import attribution
from kerasgx.attribution.explaining import examples_behind, explain_examples, subject_of
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.attribution.metrics.comparison import compared
from kerasgx.auditing import findings
from kerasgx.drawing import report
from kerasgx.graphs.batching import in_batches
from kerasgx.models import Model
from kerasgx.runs.report import sections, verdict
from kerasgx.runs.report.showcase import Account, affordable_methods, explain_in_full, showcase
from kerasgx.runs.trial import Trial
from kerasgx.wording import Phrase, say, speaking


class _Budget(NamedTuple):
    """The most that a report explains for one purpose."""

    examples: int
    scores: int
    graphs: int
    """A graph takes a picture for each method, and several integrals."""
    tolerance: float


_SHOWN = _Budget(examples=200, scores=5_000, graphs=30, tolerance=0.01)
# The overview has only means, for which half the steps of a transformer's integral are enough.
_SURVEYED = _Budget(examples=500, scores=20_000, graphs=100, tolerance=0.05)
# A budget is checked after so many examples, or fewer if each depends on much of a large graph.
_AT_ONCE, _FEWEST, _MOST_SCORES_AT_ONCE = 10, 2, 100_000
_COMPARED_SCORES = 2_000
# Through a transformer, a score takes a hundred times as long.
_SHARE_WITH_ENCODER = 0.2


def trained_report(
    model: Model,
    trial: Trial,
    history: Any,
    heading: Callable[[], report.Heading],
    cells: pd.DataFrame | None,
    language: str | None,
    more_worries: Sequence[Phrase] = (),
) -> str:
    """`cells` has each test example's row of its file, by line, without the labels."""
    task, examples, rule = model.task, trial.examples, model.calibration.rule()
    explained: dict[int, Account] = {}
    shown = _within(model, trial, _in_turn(model, trial), _SHOWN, explained)
    # Those hold more mistakes than the test does, so the overview has a sample of its own.
    sample = np.random.default_rng(0).permutation(len(examples))
    surveyed = _within(model, trial, sample, _SURVEYED, explained)
    accounts = [explained[position] for position in shown]
    whys = [why for position in surveyed for why in explained[position]]
    answers = examples.targets, trial.predictions

    with speaking(language or sections.language_of(task, whys)):
        worries = [
            *findings.giveaways(model, trial.seen),
            *verdict.worries(trial.metrics, [*chain(*accounts)]),
            *findings.weak_groups(task, examples, task.misses(*answers, rule), cells),
            *more_worries,
        ]
        if cells is None:
            pairs = zip(accounts, examples.rows[shown], strict=True)
            titles = [first.title or say(t"Row {row}") for (first, *_), row in pairs]
        else:
            pairs = zip(accounts, cells.index[shown], strict=True)
            titles = [": ".join(filter(None, [say(t"Line {at}"), x[0].title])) for x, at in pairs]
        others = None if cells is None else cells.iloc[shown]
        results = report.Results(
            trial.metrics,
            trial.baseline,
            verdict.in_words(trial.metrics["verdict"], *trial.tallies, trial.baseline),
            worries,
            task.word_rule(rule),
            sections.fit_figures(task, *answers),
            sections.sliders(task, *answers, rule),
            sections.learning_figures(history),
            _comparison(model, accounts),
        )
        return report.page(
            heading(),
            task.terms,
            sections.colour_key(task, task.shown_target),
            showcase(model, accounts, list(examples.targets[shown]), titles, others),
            sections.overview(task, whys, task.shown_target),
            results,
        )


def _share(model: Model) -> float:
    return _SHARE_WITH_ENCODER if model.encoder_name else 1


def _within(
    model: Model,
    trial: Trial,
    order: np.ndarray,
    budget: _Budget,
    explained: dict[int, Account],
) -> list[int]:
    """Explains the first test examples of `order` that a budget allows, and returns those."""
    taken, scores, feed, rows = list[int](), 0, trial.examples.feed, trial.examples.rows

    def count_scores(positions: np.ndarray) -> int:
        if new := [position for position in positions.tolist() if position not in explained]:
            found = explain_in_full(
                model, feed, rows[new], model.task.shown_target, tolerance=budget.tolerance
            )
            explained.update(zip(new, found, strict=True))
        return sum(len(why.scores) for position in positions for why in explained[position])

    affordable = _FEWEST * _MOST_SCORES_AT_ONCE // max(count_scores(order[:_FEWEST]), 1)
    at_once = max(_FEWEST, min(affordable, round(_AT_ONCE * _share(model))))
    for some in in_batches(order[: budget.examples], at_once):
        taken += some.tolist()
        scores += count_scores(some)
        are_graphs = isinstance(explained[taken[0]][0], attribution.GraphExplanation)
        if scores >= _share(model) * budget.scores or (are_graphs and len(taken) >= budget.graphs):
            break
    return taken


def _comparison(model: Model, accounts: list[Account]) -> report.Comparison:
    totals = np.cumsum([len(account[0].scores) for account in accounts])
    count = np.searchsorted(totals, _share(model) * _COMPARED_SCORES) + 1
    whys, subject = [first for first, *_ in accounts[:count]], subject_of(model)
    by_method = {
        method: explain_examples(subject, examples_behind(whys), None, method, Quadrature())
        for method in affordable_methods(model, accounts)
        if method != "integrated_gradients"
    }
    # The integrals are done already. Of two classes, the other's scores have the opposite sign.
    integrated = [
        why if why.label == other.label else replace(why, label=other.label, scores=-why.scores)
        for why, other in zip(whys, by_method["random"], strict=True)
    ]
    found = compared(model, {"integrated_gradients": integrated} | by_method)
    # The table shows what the plot does, and not by how much that fell.
    left = found.start - found.table[["comprehensiveness", "sufficiency"]]
    figures = {method: (deleted, kept) for method, deleted, kept in left.itertuples()}
    return report.Comparison(figures, found.start, found.plot, len(whys), model.task.measured)


def _in_turn(model: Model, trial: Trial) -> np.ndarray:
    """Positions of test examples, in which each class's right answers and mistakes take turns."""
    targets, rule = trial.examples.targets, model.calibration.rule()
    strata, groups = model.task.strata(targets), []
    for stratum in np.unique(strata):
        # The first rows of a sorted file would all be alike.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(strata == stratum))
        rows = rows[: 5 * _SHOWN.examples]
        verdicts = (model.task.verdict(trial.predictions[i], rule, targets[i]) for i in rows)
        is_mistake = np.array([verdict.is_mistake for verdict in verdicts])
        groups += [rows[~is_mistake], rows[is_mistake]]
    return np.array([row for row in chain(*zip_longest(*groups)) if row is not None])
