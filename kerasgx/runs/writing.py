"""Testing a trained model, and writing its run folder."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import pandas as pd

from kerasgx.drawing.report import Heading
from kerasgx.files import PathLike, staged
from kerasgx.files.outputs import write_rows
from kerasgx.graphs.examples import Graphs
from kerasgx.graphs.links import PairsById
from kerasgx.inputs import Inputs
from kerasgx.models import Model
from kerasgx.runs import folder as names
from kerasgx.runs.answers import beside
from kerasgx.runs.inputs.reading import Origin
from kerasgx.runs.report.trained import trained_report
from kerasgx.runs.trial import Trial, run_trial
from kerasgx.tasks.labels import ClassWeight, Labels
from kerasgx.training.labelled import Groups
from kerasgx.wording import Phrase, checked_language


class FromFiles(NamedTuple):
    """What the command line knows of a run besides."""

    origin: Origin | None = None
    """Where the test examples stand."""
    details: Callable[[], Sequence[str]] = tuple
    """Words how the files were read, once the report's language is known."""
    worries: Sequence[Phrase] = ()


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
    language: str | None = None,
    settings: Mapping[str, object] | None = None,
    files: Mapping[str, str] | None = None,
    source: FromFiles | None = None,
) -> dict[str, Any]:
    """Tests a model, and writes its run folder: the model, its report, metrics and predictions.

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
        language: The report's, `"en"` or `"ja"`. By default that of the data.
        settings, files, source: For the command line: more for `run.json`, more files by name, and
            where the examples came from.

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
    language, source = language and checked_language(language), source or FromFiles()
    trial = run_trial(model, train, test, class_weight, groups)
    cells = features = None
    if source.origin is not None:
        cells = source.origin.cells(trial.examples.rows)
        features = cells.drop(columns=source.origin.label_columns(), errors="ignore")

    def heading() -> Heading:
        return Heading(title, notes, source.details(), model.schema.summary())

    page = trained_report(model, trial, history, heading, features, language, source.worries)
    run = {"format_version": names.FORMAT_VERSION, "kind": model.schema.kind, **(settings or {})}
    run["test_predictions"] = names.PREDICTIONS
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
        predictions = drafts.enter_context(staged(Path(folder, names.PREDICTIONS)))
        _write_predictions(predictions, model, trial, cells)
        for name, text in texts.items():
            drafts.enter_context(staged(Path(folder, name))).write_text(text, "utf-8")
    return trial.metrics


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _write_predictions(path: Path, model: Model, trial: Trial, cells: pd.DataFrame | None) -> None:
    """Writes what `kerasgx predict` would, after each example's line and the cells of its row."""
    task, examples = model.task, trial.examples
    if cells is None:
        given = examples.feed.identifying(examples.rows)
        given["label"] = list(map(task.as_cell, task.decode(examples.targets)))
        cells = pd.DataFrame(given).astype(str)
    else:
        lines = pd.Series(cells.index.astype(str), cells.index, name="line")
        cells = pd.concat([lines.rename(beside(list(cells), ["line"])[-1]), cells], axis=1)
    columns = task.columns(trial.predictions, model.calibration.rule())
    rows = np.column_stack(
        [cells.to_numpy(object), *(np.array(x, object) for x in columns.values())]
    )
    write_rows(path, beside(list(cells), list(columns)), [rows.tolist()])
