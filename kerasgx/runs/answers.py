"""Predictions as a table, and explanations as JSON Lines or a report."""

import json
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kerasgx import attribution, interrupts, progress
from kerasgx.files.outputs import Rows, write_rows
from kerasgx.graphs.batching import in_batches
from kerasgx.runs.label_cells import by_spelling, label_cells_of
from kerasgx.runs.questions import Chunk, Links, Questions

_EXPLAINED_AT_ONCE, _WITH_ENCODER, _REPORTED_WITH_ENCODER = 200, 10, 100

Explained = tuple[int, pd.Series, list[Any]]
"""A row's line, its cells, and an explanation for each thing that is predicted for it."""


def write_predictions(
    questions: Questions,
    out: Path | None,
    threshold: float | Mapping[str, float] | None = None,
    client: Any = None,
) -> None:
    """Every row comes out, in order. One that cannot be used has no prediction."""
    model = questions.model
    task, rule = model.task, model.calibration.rule()
    least = by_spelling(threshold, task) if isinstance(threshold, Mapping) else threshold
    added = list(task.columns(np.zeros((0, len(task.names))), rule, least))

    def answered(chunk: Chunk) -> Rows:
        columns = task.columns(model.predict_rows(chunk.inputs, client=client), rule, least)
        answers = dict(zip(chunk.lines.tolist(), zip(*columns.values(), strict=True), strict=True))
        rows = zip(chunk.rows.index, chunk.rows.to_numpy().tolist(), strict=True)
        return [[*row, *answers.get(line, [""] * len(added))] for line, row in rows]

    _write(questions, out, added, answered, client)


def write_top(questions: Questions, out: Path | None) -> None:
    """Each node's likeliest new links."""
    assert isinstance(questions, Links)
    _write(questions, out, ["rank", "candidate", "probability"], questions.top_rows, None)


def _write(
    questions: Questions,
    out: Path | None,
    added: list[str],
    answered: Callable[[Chunk], Rows],
    client: Any,
) -> None:
    while not set(added).isdisjoint(questions.columns):
        added = [f"new_{name}" for name in added]
    with closing(_with_bar(questions, "Predicting", None if out else sys.stdout, client)) as chunks:
        write_rows(out, [*questions.columns, *added], map(answered, chunks))


def _scale(client: Any) -> int:
    """A cluster needs more rows at once to keep all its workers busy."""
    return 1 if client is None else 2 * max(1, len(client.nthreads()))


def _with_bar(
    questions: Questions, description: str, out: TextIO | None, client: Any
) -> Generator[Chunk]:
    show = out is None or not out.isatty()
    with progress.bar(description, questions.sheet.estimated_lines(), show) as update:
        done = 0
        for chunk in questions.chunks(_scale(client)):
            yield chunk
            interrupts.check()
            update(completed=(done := chunk.rows.index[-1]))
            questions.model.schema.forget()
        update(total=done or 1, completed=done or 1)


def _explained(
    questions: Questions, out: TextIO | None, limit: int | None, target: str | None, **options: Any
) -> Iterator[Explained]:
    """The first `limit` usable rows, explained for `target` or else for all that is predicted."""
    from kerasgx.runs.showcase import explain_in_full

    model = questions.model
    size = (_WITH_ENCODER if model.encoder_name else _EXPLAINED_AT_ONCE) * _scale(options["client"])
    [name] = [None] if target is None else by_spelling({target: None}, model.task)
    left = 2**62 if limit is None else limit
    for chunk in _with_bar(questions, "Explaining", out, options["client"]):
        feed, count = model.feed(chunk.inputs), min(left, len(chunk.lines))
        with progress.stage(f"The next {count:,} rows", count, False) as update:
            for some in in_batches(np.arange(count), size):
                found = explain_in_full(model, feed, some, name, **options)
                for line, whys in zip(chunk.lines[some].tolist(), found, strict=True):
                    yield line, chunk.rows.loc[line], whys
                update(advance=len(some))
        if (left := left - len(chunk.lines)) <= 0:
            return


def write_json(questions: Questions, out: TextIO, limit: int | None, **options: Any) -> None:
    """One object a row. Those of a row's further labels or targets are listed under `others`."""
    for line, _, (why, *others) in _explained(questions, out, limit, **options):
        more = {"others": [other.to_dict() for other in others]} if others else {}
        print(json.dumps({"line": line} | why.to_dict() | more, ensure_ascii=False), file=out)


def explanation_report(questions: Questions, limit: int | None, **options: Any) -> str:
    """If the file has the columns of labels that training had, it also shows the mistakes."""
    from kerasgx.drawing.report import report
    from kerasgx.runs.showcase import showcase

    model = questions.model
    limit = limit or (_REPORTED_WITH_ENCODER if model.encoder_name else questions.reported)
    found = list(_explained(questions, None, limit + 1, **options))
    if not found:
        raise ValueError(f"{questions.sheet.name} has no row that can be explained.")
    notes = questions.notes()
    if len(found) > limit:
        notes.insert(0, f"Only the first {limit:,} rows are shown: see --limit and --json.")
    lines, rows, explanations = zip(*found[:limit], strict=True)
    titles = list(map(questions.title, lines, rows, strict=True))
    targets = _targets(questions, pd.DataFrame(rows, lines))
    return report(
        questions.sheet.title,
        notes,
        task=model.task.name,
        examples=showcase(model, explanations, targets, titles),
        overview=attribution.overview([why for whys in explanations for why in whys], top=8),
    )


def _targets(questions: Questions, rows: pd.DataFrame) -> list[Any]:
    """Each row's encoded target, or None if the file does not tell it."""
    columns, task = questions.label_columns, questions.model.task
    if not columns or not set(columns) <= set(rows):
        return [None] * len(rows)
    cells, reader = rows[columns][rows[columns].ne("").any(axis=1)], label_cells_of(task)
    # A row without a usable label is still explained, so there is nothing to note.
    if cells.empty or (labels := reader.read(questions.sheet.without_notes(), cells)).empty:
        return [None] * len(rows)
    targets = replace(task, names=tuple(reader.names)).encode(labels.tolist(), len(labels))
    by_line = dict(zip(labels.index, targets, strict=True))
    return [by_line.get(line) for line in rows.index]
