"""Testing a trained model, and writing its run folder."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasgx import attribution, drawing
from kerasgx.drawing.report import report
from kerasgx.files import PathLike, staged
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.examples import Graphs
from kerasgx.graphs.links import PairsById
from kerasgx.inputs import Inputs
from kerasgx.models import Model
from kerasgx.runs import folder as names
from kerasgx.runs.showcase import Account, affordable_methods, explain_in_full, showcase
from kerasgx.runs.trial import Trial, run_trial
from kerasgx.tasks.labels import ClassWeight, Labels
from kerasgx.training.labelled import Groups

_EXAMPLES, _SCORES = 200, 5_000
# A graph takes a picture for each method.
_GRAPHS = 30
_COMPARED_SCORES = 2_000
# Through a transformer, a score takes a hundred times as long.
_SHARE_WITH_ENCODER = 0.25


def write_run(
    folder: PathLike,
    model: Model,
    train: tuple[Inputs, Labels] | Graphs,
    test: tuple[Inputs, Labels] | Graphs | PairsById | None = None,
    history: keras.callbacks.History | None = None,
    *,
    class_weight: ClassWeight = None,
    groups: Groups = None,
    title: str = "kerasgx report",
    notes: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    files: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Tests a model, and writes `model.keras`, `metrics.json`, `report.html` and `run.json`.

    Args:
        folder: Where to write. An earlier run there is replaced only when the new one is whole.
        model: A trained model from `gx.models`.
        train: The `(x, y)` that it was given, or graphs with their own labels. The baseline is
            fitted to them.
        test: The same for examples that it has not seen. For nodes, by default the `test_mask`.
            For links, `train` is the graph, and this is pairs that are linked.
        history: What `fit` returned, for the learning curves.
        class_weight, groups: What `fit` was given, so that the baseline gets them too.
        title, notes: The report's heading, and lines to show under it.
        settings, files: More for `run.json`, and more files by name, for the command line.

    Returns:
        The contents of `metrics.json`.

    Raises:
        ValueError: If there is nothing to test on, or if a test label is unknown.
        FileExistsError: If the folder is no run, but has a file with one of those names.

    Example:
        >>> wine = gx.datasets.load("wine")
        >>> metrics = gx.runs.write_run("run", wine_model, wine.train, wine.test)
        >>> metrics["task"], metrics["test_size"], metrics["baseline"]
        ('classification', 36, 'logistic regression')
    """
    names.check_replaceable(folder)
    trial = run_trial(model, train, test, class_weight, groups)
    page = report(
        title,
        notes,
        task=model.task.name,
        schema=model.schema.summary(),
        metrics=trial.metrics,
        history=history.history if history else {},
        charts=[
            drawing.predicted_against_true(*values)
            for values in model.task.to_plot(trial.examples.targets, trial.predictions)
        ],
        **_explained(model, trial),
    )
    run = {"format_version": names.FORMAT_VERSION, "kind": model.schema.kind, **(settings or {})}
    texts = {
        names.METRICS: _json(trial.metrics),
        names.REPORT: page,
        **(files or {}),
        # The last is put in place first, and marks the folder as a run.
        names.SETTINGS: _json(run),
    }

    # No file of an earlier run is replaced until all are whole.
    with ExitStack() as drafts:
        names.with_columns(model, run).save(drafts.enter_context(staged(Path(folder, names.MODEL))))
        for name, text in texts.items():
            drafts.enter_context(staged(Path(folder, name))).write_text(text, "utf-8")
    return trial.metrics


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _explained(model: Model, trial: Trial) -> dict[str, Any]:
    """The report's examples, and what they show about the methods and the model."""
    feed, order = trial.examples.feed, _in_turn(model, trial)[:_EXAMPLES]
    accounts: list[Account] = []
    share = _SHARE_WITH_ENCODER if model.encoder_name else 1
    for some in in_batches(trial.examples.rows[order], round(10 * share)):
        accounts += explain_in_full(model, feed, some)
        are_graphs = isinstance(accounts[0][0], attribution.GraphExplanation)
        num_scores = sum(len(why.scores) for why in chain(*accounts))
        if num_scores >= share * _SCORES or (are_graphs and len(accounts) >= _GRAPHS):
            break
    order = order[: len(accounts)]
    totals = np.cumsum([len(account[0].scores) for account in accounts])
    compared = trial.examples.rows[order[: np.searchsorted(totals, share * _COMPARED_SCORES) + 1]]
    asked, methods = feed.asking(compared), affordable_methods(model, accounts)
    table, plot = attribution.compare_explanations(
        model, asked.pop("inputs"), **asked, methods=methods, randomise=False
    )
    titles = [account[0].title for account in accounts]
    return {
        "examples": showcase(model, accounts, list(trial.examples.targets[order]), titles),
        "total": len(trial.examples),
        "comparison": (table, plot, len(compared)),
        "overview": attribution.overview(chain(*accounts), top=8),
    }


def _in_turn(model: Model, trial: Trial) -> np.ndarray:
    """Positions of test examples, in which each class's right answers and mistakes take turns."""
    targets, rule = trial.examples.targets, model.calibration.rule()
    strata, groups = model.task.strata(targets), []
    for stratum in np.unique(strata):
        # The first rows of a sorted file would all be alike.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(strata == stratum))[
            : 5 * _EXAMPLES
        ]
        verdicts = (model.task.verdict(trial.predictions[i], rule, targets[i]) for i in rows)
        is_mistake = np.array([verdict.is_mistake for verdict in verdicts])
        groups += [rows[~is_mistake], rows[is_mistake]]
    return np.array([row for row in chain(*zip_longest(*groups)) if row is not None])
