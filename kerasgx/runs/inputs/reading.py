"""What the training files of all kinds of model share: columns, labels, and the test split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.runs.inputs import holdout, user_files
from kerasgx.runs.inputs.label_cells import LabelCells, find_label_cells, without_stray_header
from kerasgx.tables.schema import TableSchema
from kerasgx.tasks import Task
from kerasgx.wording import Phrase, say

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Files:
    """What every `kerasgx train` is told about its data."""

    train: Path
    labels: Sequence[str] = ("label",)
    """The columns of the labels or targets."""
    test: Path | None = None
    task: str | None = None
    encoding: str | None = None
    seed: int = 0
    sheet: str | None = None
    """The sheet of the training file, if it is a workbook."""
    types: Mapping[str, str] = field(default_factory=dict)
    """The kinds that the user chose, by column."""
    group: str | None = None
    """The column whose equal values stay on one side of every split."""
    time: str | None = None
    """The column by which the latest rows are the test."""

    def open(self, others: Sequence[str]) -> Sheet:
        """The training file. Its `wanted` columns are the labels, and then these others."""
        names = [*self.labels, *others]
        if len(set(map(plain, names))) < len(names):
            raise ValueError(f"Each option must name a different column. Received: {names}")
        if self.test and self.time:
            raise ValueError("--time and --test both choose the test rows. Give one of them.")
        return Sheet(self.train, names, self.encoding, worksheet=self.sheet)


class Origin(NamedTuple):
    """The file that the rows of a test came from."""

    sheet: Sheet
    lines: pd.Index
    """The line of each row of the test's inputs."""
    labels: Sequence[str]
    """The columns of the labels, as training's file names them."""
    only: Sequence[str] | None = None
    """The columns that are about a whole example, if not all are."""

    def label_columns(self) -> list[str]:
        """The columns of the labels, as this file names them."""
        return [self.sheet.column(name) for name in self.labels]

    def cells(self, rows: np.ndarray) -> pd.DataFrame:
        """Some of those rows, by line. They are read again, as training had no memory to spare."""
        lines = self.lines[rows]
        chunks = self.sheet.without_notes().chunks(_ROWS_AT_ONCE)
        found = pd.concat([chunk[chunk.index.isin(lines)] for chunk in chunks]).loc[lines]
        if self.only is None:
            return found[self.sheet.columns]
        return found[[*map(self.sheet.column, self.only), *self.label_columns()]]


@dataclass(frozen=True)
class Prepared:
    """Data that is ready for `from_data`, `fit` and `write_run`."""

    task: Task
    train: tuple[Any, ...]
    test: Any
    settings: dict[str, Any]
    """What `predict` must know of the columns, for run.json."""
    sheets: list[Sheet]
    remarks: list[Phrase]
    options: dict[str, Any] = field(default_factory=dict)
    """More arguments of `from_data`."""
    files: dict[str, str] = field(default_factory=dict)
    """More files for the run folder, by name."""
    groups: list[str | None] | None = None
    """The group of each training example."""
    split: tuple[str | None, ...] = ()
    """The options that chose the rows: the sheet, the group and the time."""
    summary: str = ""
    """What was decided about the columns, as a table."""
    origin: Origin | None = None
    credit: str = ""
    """Whose data it is, for the report."""

    def notes(self) -> list[str]:
        """All that the user should know of how the files were read."""
        return [*map(say, self.remarks), *(x for sheet in self.sheets for x in sheet.notes())]


class Examples(NamedTuple):
    """Inputs and their labels, both indexed by their lines in one file."""

    sheet: Sheet
    inputs: Any
    labels: pd.Series

    @classmethod
    def of(cls, sheet: Sheet, inputs: Any, labels: pd.Series) -> Examples:
        """The rows that have both usable inputs and a label."""
        inputs = inputs[inputs.index.isin(labels.index)]
        return cls(sheet, inputs, labels[inputs.index])

    def select(self, mask: np.ndarray) -> Examples:
        """The rows that a mask marks."""
        return Examples(self.sheet, self.inputs[mask], self.labels[mask])


class Reading:
    """The training file of one job, and the task that its labels call for."""

    def __init__(
        self, files: Files, others: Sequence[str], ignore: Sequence[str] | None = None
    ) -> None:
        """With `ignore`, those names and the names of --type may be of another file's columns."""
        self.files, self.sheet = files, (sheet := files.open(others))
        self._unknown: dict[str, ValueError] = {}
        self._may_be_elsewhere = ignore is not None
        self._ignored = set(map(self._column, ignore or ()))
        self.elsewhere = list(ignore or ())
        """The columns to ignore in another file too."""
        count = len(files.labels)
        self.targets, self.others = sheet.wanted[:count], sheet.wanted[count:]
        self._types = {self._column(name): kind for name, kind in files.types.items()}
        self._group = sheet.column(files.group) if files.group else None
        time = sheet.column(files.time) if files.time else None
        self.rows = rows = without_stray_header(sheet, sheet.read(), self.targets[0])
        sheet.require_values(filter(None, [*self.targets, self._group, time]))
        self._groups = holdout.read_groups(rows[self._group]) if self._group else None
        self._times = holdout.read_times(sheet, rows[time], self._types) if time else None
        self._test_groups: set[str] = set()
        self.remarks: list[Phrase] = []
        self.cells: LabelCells
        self.origin: Origin

    def _column(self, name: str) -> str:
        try:
            return self.sheet.column(name)
        except ValueError as error:
            if not self._may_be_elsewhere:
                raise
            self._unknown[plain(name)] = error
            return name

    def check_known(self, others: Sequence[str]) -> None:
        """Refuses a name in an option that is neither of this file's columns nor of these."""
        for name in self._unknown.keys() - set(map(plain, others)):
            raise self._unknown[name]

    def group_by(self, name: str, groups: pd.Series) -> None:
        """Keeps the rows of each of these groups on one side, as --group does."""
        self._group, self._groups = name, groups

    def find_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Settles the task by these rows, and returns the labels of those that have one."""
        self.cells = find_label_cells(self.sheet, rows[self.targets], self.files.task, self._types)
        hint = "" if self.files.task else t" --task overrules that."
        self.remarks.insert(0, t"The task is {self.cells.announce()}.{hint}")
        return self.cells.read(self.sheet, rows[self.targets])

    def find_schema(self, rows: pd.DataFrame) -> tuple[TableSchema, pd.DataFrame]:
        """What the columns are that no option names, and the rows as the model will read them."""
        names = [name for name in rows if name not in {*self.sheet.wanted, *self._ignored}]
        self.sheet.require_values(names)
        # The model will be asked about new groups, so it has no use for those that it knows.
        types = ({self._group: "identifier"} if self._group else {}) | self._types
        schema, table = user_files.find_schema(self.sheet, rows[names], types)
        self.remarks += schema.doubts
        return schema, table

    def open_beside(self, path: Path, names: Sequence[str], named: bool = False) -> Sheet:
        """Another file of the same job."""
        expected = self.sheet.view.encoding
        return Sheet(path, names, self.files.encoding, named, expected_encoding=expected)

    def test_rows(self, columns: list[str]) -> tuple[Sheet, pd.DataFrame, pd.Series]:
        """These columns of the test file's labelled rows, and their labels."""
        assert self.files.test is not None
        names = [*self.targets, *columns]
        sheet = self.open_beside(self.files.test, names, self.sheet.has_header)
        whole = sheet.read()
        sheet.require_values(sheet.wanted)
        if self._group in whole:
            self._test_groups = set(holdout.read_groups(whole[self._group]).dropna())
        rows = whole[sheet.wanted].set_axis(names, axis=1)
        labels = self.cells.read(sheet, rows[self.targets])
        return sheet, rows.loc[labels.index, columns], labels

    def split(
        self, known: Examples, test: Examples | None, keys: Callable[[Any], np.ndarray]
    ) -> tuple[Task, Examples, Examples]:
        """Tests on the test file, or else on a fifth. No copy of a test row is trained on."""
        if test is None:
            train, test, repeated = self._set_aside(known, keys)
        elif test.labels.empty:
            raise ValueError(
                f"{test.sheet.name} has no row that can be used.\n{test.sheet.notes()[-1]}"
            )
        else:
            train, both = known, keys(pd.concat([known.inputs, test.inputs]))
            repeated = np.isin(both[: len(known.labels)], both[len(known.labels) :])
        where = t"the test file" if self.files.test else t"the test"
        train = self._without(train, repeated, t"it is in {where} too")
        if self._groups is not None:
            shared = self._groups[train.labels.index].isin(self._test_groups).to_numpy()
            train = self._without(train, shared, t"its {self._group!r} is in {where} too")
        task = self.cells.task(train.labels.tolist(), test.labels.tolist())
        self.origin = Origin(test.sheet, test.labels.index, self.targets)
        if task.is_exclusive:
            lone = ~known.labels.duplicated(keep=False)
            self.sheet.note(t"with a label that no other row has", known.labels.index[lone])
        return task, train, test

    def _without(self, examples: Examples, mask: np.ndarray, why: Phrase) -> Examples:
        if mask.all():
            raise ValueError(f"Every row of {self.sheet.name} is left out, because {say(why)}.")
        self.sheet.note_unused(why, examples.labels.index[mask])
        return examples.select(~mask) if mask.any() else examples

    def _set_aside(
        self, known: Examples, keys: Callable[[Any], np.ndarray]
    ) -> tuple[Examples, Examples, np.ndarray]:
        """The rows to train on, those to test on, and which of the former are copies of those."""
        if self._times is not None:
            undated = ~known.labels.index.isin(self._times.index)
            known = self._without(known, undated, t"it has no {self._times.name!r}")
        own, lines = keys(known.inputs), known.labels.index
        groups = None if self._groups is None else self._groups[lines]
        if self._times is not None:
            held, remark = holdout.latest(self._times[lines])
            self.remarks.append(remark)
        else:
            task = self.cells.task(known.labels.tolist())
            strata = task.strata(task.encode(known.labels.tolist(), len(lines)))
            held = holdout.at_random(strata, own, groups, self.files.seed)
        if not held.any():
            things, count = ("rows", len(held)) if groups is None else ("groups", groups.nunique())
            raise ValueError(
                f"{self.sheet.name} has too few different {things} to set some aside for a test: "
                f"{count}. Add more, or give a test file with --test."
            )
        if groups is not None:
            self._test_groups = set(groups[held].dropna())
        return known.select(~held), known.select(held), np.isin(own[~held], own[held])

    def prepared(
        self,
        task: Task,
        train: Any,
        test: Any,
        settings: dict[str, Any],
        *others: Sheet,
        lines: pd.Index,
        **more: Any,
    ) -> Prepared:
        """The result, with the settings that all jobs share. `lines` are those of `train`."""
        label = self.targets[0] if len(self.targets) == 1 else self.targets
        settings = settings | {"label": label, "header": self.sheet.has_header}
        settings |= {"encoding": self.sheet.view.encoding}
        sheets = list(dict.fromkeys([self.sheet, *others]))
        groups = None if self._groups is None else self._groups[lines].tolist()
        more["split"] = self.files.sheet, self._group, self.files.time
        return Prepared(
            task,
            train,
            test,
            settings,
            sheets,
            self.remarks,
            groups=groups,
            origin=self.origin,
            **more,
        )
