"""`kerasgx audit`: a file's rows, the most doubtful label first."""

from pathlib import Path

import numpy as np

from kerasgx.auditing.labels import audited, check_auditable
from kerasgx.files.outputs import write_rows
from kerasgx.runs.answers import beside, whole_file
from kerasgx.runs.inputs.label_cells import targets_in
from kerasgx.runs.questions import Questions
from kerasgx.training.labelled import Labelled

_ADDED = ["line", "suggested", "doubt", "doubtful", "reason"]


def write_audit(questions: Questions, out: Path | None, unseen: bool) -> list[str]:
    """Returns the findings. Every row comes out; one that cannot be judged comes last."""
    model, sheet = questions.model, questions.sheet
    check_auditable(model)
    names = [sheet.column(name) for name in questions.label_columns]
    chunk, task = whole_file(questions), model.task
    cells = chunk.rows.loc[chunk.lines, names]
    if questions.has_unlabelled_rows:
        cells = cells[cells.map(str.strip).ne("").any(axis=1)]
    lines, targets = targets_in(sheet, cells, task)
    if not len(lines):
        raise ValueError(f"No row of {sheet.name} has a label that the model knows.")
    rows = np.searchsorted(chunk.lines, lines)
    examples = Labelled(model.feed(chunk.inputs), rows, targets, np.ones(len(rows)))
    others = chunk.rows.loc[lines].drop(columns=names)
    found = audited(model, examples, unseen, lambda row: t"line {chunk.lines[row]}", others, True)

    answers = {
        int(line): [task.as_cell(suggested), f"{doubt:.4f}", "yes" if is_doubtful else "no", reason]
        for line, suggested, doubt, is_doubtful, reason in found[_ADDED[1:]]
        .set_axis(chunk.lines[found.index])
        .itertuples()
    }
    order = [*answers, *(line for line in chunk.rows.index if line not in answers)]
    given = chunk.rows.loc[order].to_numpy().tolist()
    blank = [""] * (len(_ADDED) - 1)
    table = [[*row, str(at), *answers.get(at, blank)] for at, row in zip(order, given, strict=True)]
    write_rows(out, beside(questions.columns, _ADDED), [table])
    return list(found.attrs["findings"])
