"""Testing a trained model, and writing its run folder."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kerasgx import attribution
from kerasgx.drawing.report import report
from kerasgx.files import PathLike, staged
from kerasgx.runs import folder as names
from kerasgx.runs.metrics import score
from kerasgx.runs.showcase import affordable_methods, showcase, within_budget
from kerasgx.runs.trial import Trial, run_trial

_EXAMPLES, _SCORES = 200, 5_000
# Each node takes a picture for each method.
_NODES = 30
_COMPARED_SCORES = 2_000


def write_run(
    folder: PathLike,
    model: Any,
    train: Any,
    test: Any = None,
    history: keras.callbacks.History | None = None,
    *,
    title: str = "kerasgx report",
    notes: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    files: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Tests a model, and writes `model.keras`, `metrics.json`, `report.html` and `run.json`.

    Args:
        train: The (texts or table, labels) that the model was given; the baseline is fitted to
            them. For a `NodeClassifier`, its graph, whose `test_mask` marks the test.
        test: (texts or table, labels) that it has not seen.
        history: What `fit` returned, for the learning curves.
        notes: Lines to show under the title.
        settings, files: More for `run.json`, and more files by name, for the command line.

    Returns:
        The metrics.
    """
    trial = run_trial(model, train, test)
    metrics = score(
        trial.truth, trial.predicted, trial.baseline, trial.baseline_name, model.class_names
    )
    page = report(
        title,
        notes,
        metrics=metrics,
        history=history.history if history else {},
        **_explained(model, trial),
    )
    run = {"format_version": names.FORMAT_VERSION, "kind": model.kind, **(settings or {})}
    texts = {
        names.METRICS: _json(metrics),
        names.SETTINGS: _json(run),
        names.REPORT: page,
        **(files or {}),
    }

    # No file of an earlier run is replaced until all are whole.
    with ExitStack() as drafts:
        model.save(drafts.enter_context(staged(Path(folder, names.MODEL))))
        for name, text in texts.items():
            drafts.enter_context(staged(Path(folder, name))).write_text(text, "utf-8")
    return metrics


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _explained(model: Any, trial: Trial) -> dict[str, Any]:
    """The report's examples, and what they show about the methods and the model."""
    rows = _in_turn(trial)[: _NODES if model.kind == "node" else _EXAMPLES]
    explanations = within_budget(
        lambda some: attribution.explain(model, **trial.asking(some)), rows, _SCORES
    )
    rows = rows[: len(explanations)]
    truths = [model.class_names[index] for index in trial.truth[rows]]
    compared = (
        np.searchsorted(np.cumsum([len(why.scores) for why in explanations]), _COMPARED_SCORES) + 1
    )
    asked = trial.asking(rows[:compared])
    comparison = attribution.compare_explanations(
        model,
        asked.pop("inputs"),
        **asked,
        methods=affordable_methods(model, explanations),
        randomise=False,
    )
    return {
        "examples": showcase(model, explanations, truths, [""] * len(rows)),
        "total": len(trial.truth),
        "comparison": (comparison.table, comparison.plot, len(rows[:compared])),
        "overview": attribution.overview(explanations, top=8),
    }


def _in_turn(trial: Trial) -> np.ndarray:
    """All test examples: each class's right answers and its mistakes take turns."""
    groups = 2 * trial.truth + (trial.predicted != trial.truth)
    turns = zip_longest(
        *(np.flatnonzero(groups == group)[:_EXAMPLES] for group in np.unique(groups))
    )
    return np.array([row for row in chain(*turns) if row is not None])
