"""Predictions as a table, and explanations as JSON Lines or a report."""

import json
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kerasgx import interrupts, progress
from kerasgx.files.outputs import Rows, write_rows
from kerasgx.graphs.batching import in_batches
from kerasgx.runs.inputs.label_cells import by_spelling, targets_in
from kerasgx.runs.questions import Chunk, Links, Questions
from kerasgx.wording import say, speaking

_EXPLAINED_AT_ONCE, _WITH_ENCODER, _REPORTED_WITH_ENCODER = 200, 10, 100
_WHOLE = 2**32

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


def beside(columns: list[str], added: list[str]) -> list[str]:
    """Lists a file's columns and then the added ones, renamed if the file has their names."""
    while not set(added).isdisjoint(columns):
        added = [f"new_{name}" for name in added]
    return [*columns, *added]


def whole_file(questions: Questions) -> Chunk:
    """All of a file as one chunk."""
    if (chunk := next(questions.chunks(_WHOLE), None)) is None or not len(chunk.lines):
        raise ValueError(f"{questions.sheet.name} has no row that can be used.")
    return chunk


def _write(
    questions: Questions,
    out: Path | None,
    added: list[str],
    answered: Callable[[Chunk], Rows],
    client: Any,
) -> None:
    with closing(_with_bar(questions, "Predicting", None if out else sys.stdout, client)) as chunks:
        write_rows(out, beside(questions.columns, added), map(answered, chunks))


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
    from kerasgx.runs.report.showcase import explain_in_full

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


def write_json(
    questions: Questions, out: TextIO, limit: int | None, similar: Questions | None, **options: Any
) -> None:
    """One object a row. Those of a row's further labels or targets are listed under `others`."""
    found: Iterable[Explained] = _explained(questions, out, limit, **options)
    lines = None
    if similar is not None:
        found, lines = _with_similar(questions.model, list(found), similar)
    for line, _, (why, *others) in found:
        about = {"line": line} | why.to_dict()
        for one in about.get("similar", ()) if lines is not None else ():
            one["line"] = int(lines[one.pop("row")])  # type: ignore[index]
        more = {"others": [other.to_dict() for other in others]} if others else {}
        print(json.dumps(about | more, ensure_ascii=False), file=out)


def _with_similar(
    model: Any, found: list[Explained], training: Questions
) -> tuple[list[Explained], np.ndarray]:
    """Each row's first explanation gains those rows of a training file. Also gives their lines."""
    from kerasgx.auditing import with_similar

    if isinstance(training, Links):
        raise ValueError("--similar is for rows with labels. For links, use `gx.with_similar`.")
    chunk = whole_file(training)
    targets = _targets(training, chunk.rows.loc[chunk.lines])
    labels = [None if one is None else model.task.word_target(np.asarray(one)) for one in targets]
    firsts: Any = with_similar(
        model,
        [whys[0] for _, _, whys in found],
        chunk.inputs,
        labels if any(labels) else None,
        titles=[say(t"Line {line}") for line in chunk.lines],
    )
    pairs = zip(found, firsts, strict=True)
    return [(line, row, [first, *whys[1:]]) for (line, row, whys), first in pairs], chunk.lines


def explanation_report(
    questions: Questions,
    limit: int | None,
    similar: Questions | None,
    language: str | None,
    target: str | None,
    client: Any,
) -> str:
    """If the file has the columns of labels that training had, it also shows the mistakes."""
    from kerasgx.drawing import report
    from kerasgx.runs.report import sections
    from kerasgx.runs.report.showcase import showcase

    model, task = questions.model, questions.model.task
    limit = limit or (_REPORTED_WITH_ENCODER if model.encoder_name else questions.reported)
    if target is None and task.shown_target is not None:
        target = str(task.shown_target)
    found = list(_explained(questions, None, limit + 1, target, client=client))
    if not found:
        raise ValueError(f"{questions.sheet.name} has no row that can be explained.")
    has_more, found = len(found) > limit, found[:limit]
    whys = [why for _, _, own in found for why in own]
    with speaking(language or sections.language_of(task, whys)):
        found = found if similar is None else _with_similar(model, found, similar)[0]
        lines, rows, accounts = zip(*found, strict=True)
        cells = pd.DataFrame(rows, lines)
        titles, targets = (
            list(map(questions.title, lines, rows, strict=True)),
            _targets(questions, cells),
        )
        others = cells.drop(columns=questions.label_columns, errors="ignore")
        cut = say(t"Only the first {limit:,} rows are shown: see --limit and --json.")
        explained = None if target is None else whys[0].label
        return report.page(
            report.Heading(questions.sheet.title, [cut] if has_more else [], questions.notes()),
            task.terms,
            sections.colour_key(task, explained),
            showcase(model, accounts, targets, titles, others),
            sections.overview(task, whys, explained),
        )


def _targets(questions: Questions, rows: pd.DataFrame) -> list[Any]:
    """Each row's encoded target, or None if the file does not tell it."""
    columns = questions.label_columns
    if not columns or not set(columns) <= set(rows):
        return [None] * len(rows)
    cells = rows[columns][rows[columns].ne("").any(axis=1)]
    # A row without a usable label is still explained, so there is nothing to note.
    lines, targets = targets_in(questions.sheet.without_notes(), cells, questions.model.task)
    by_line = dict(zip(lines, targets, strict=True))
    return [by_line.get(line) for line in rows.index]
