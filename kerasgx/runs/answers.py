"""Predictions as CSV, and explanations as JSON Lines or a report."""

import csv
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
import pandas as pd

from kerasgx import attribution, progress
from kerasgx.files.cells import as_labels
from kerasgx.graphs.batching import in_batches
from kerasgx.runs.questions import Chunk, Questions

_EXPLAINED_AT_ONCE = 200
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*(?:e[+-]?\d+)?%?\Z)", re.IGNORECASE)


def as_text(cell: str) -> str:
    """A spreadsheet would run what starts like a formula, but not after an apostrophe."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def write_predictions(questions: Questions, out: TextIO, client: Any = None) -> None:
    """Every row comes out, in order. One that cannot be used has no prediction."""
    writer, model = csv.writer(out, lineterminator="\n"), questions.model
    columns = questions.sheet.columns
    taken = "new_" * ("prediction" in columns or "probability" in columns)
    writer.writerow([*map(as_text, columns), f"{taken}prediction", f"{taken}probability"])
    names = [as_text(str(name)) for name in model.class_names]
    for chunk in _with_bar(questions, "Predicting", out, client):
        probabilities = model.predict(chunk.inputs, **({"client": client} if client else {}))
        best = zip(
            probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1).tolist(), strict=True
        )
        answers = {
            line: (names[i], f"{p:.4f}")
            for line, (i, p) in zip(chunk.lines.tolist(), best, strict=True)
        }
        for line, cells in zip(chunk.rows.index, chunk.rows.to_numpy().tolist(), strict=True):
            writer.writerow([*map(as_text, cells), *answers.get(line, ("", ""))])


def _scale(client: Any) -> int:
    """A cluster needs more rows at once to keep all its workers busy."""
    return 1 if client is None else 2 * max(1, len(client.nthreads()))


def _with_bar(
    questions: Questions, description: str, out: TextIO | None, client: Any
) -> Iterator[Chunk]:
    show = out is None or not out.isatty()
    with progress.bar(description, questions.sheet.estimated_lines(), show) as update:
        done = 0
        for chunk in questions.chunks(_scale(client)):
            yield chunk
            update(completed=(done := chunk.rows.index[-1]))
            if questions.kind == "text":
                questions.model.reader.parser.forget()
        update(total=done or 1, completed=done or 1)


def _explained(
    questions: Questions, out: TextIO | None, limit: int | None, **options: Any
) -> Iterator[tuple[int, pd.Series, Any]]:
    """(line, row, explanation) for the first `limit` usable rows."""
    size = _EXPLAINED_AT_ONCE * _scale(options["client"])
    left = 2**62 if limit is None else limit
    for chunk in _with_bar(questions, "Explaining", out, options["client"]):
        for some in in_batches(np.arange(min(left, len(chunk.lines))), size):
            explanations = attribution.explain(questions.model, **chunk.asking(some), **options)
            for line, why in zip(chunk.lines[some].tolist(), explanations, strict=True):
                yield line, chunk.rows.loc[line], why
        if (left := left - len(chunk.lines)) <= 0:
            return


def write_json(questions: Questions, out: TextIO, limit: int | None, **options: Any) -> None:
    for line, _, why in _explained(questions, out, limit, **options):
        print(json.dumps({"line": line} | why.to_dict(), ensure_ascii=False), file=out)


def explanation_report(questions: Questions, limit: int | None, **options: Any) -> str:
    """If the file has the column of labels that training had, it also shows the mistakes."""
    from kerasgx.drawing.report import report
    from kerasgx.runs.showcase import showcase

    limit = limit or (100 if questions.kind == "node" else 1_000)
    found = list(_explained(questions, None, limit + 1, **options))
    if not found:
        raise ValueError(f"{questions.sheet.path} has no row that can be explained.")
    more = [f"Only the first {limit:,} rows are shown: see --limit and --json."] * (
        len(found) > limit
    )
    lines, rows, explanations = zip(*found[:limit], strict=True)
    cells = pd.Series([row.get(questions.label_column, "") for row in rows], dtype=object)
    labels = as_labels(cells, [str(name) for name in questions.model.class_names])
    truths = [None if pd.isna(label) else label for label in labels]
    titles = [""] * len(lines) if questions.kind == "node" else [f"Line {line}" for line in lines]
    return report(
        questions.sheet.path.name,
        more + questions.notes(),
        examples=showcase(questions.model, explanations, truths, titles),
        overview=attribution.overview(explanations, top=8),
    )
