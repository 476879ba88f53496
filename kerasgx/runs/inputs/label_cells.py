"""The columns of labels in a user's file: which task they call for, and what each cell means."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_labels, find_labels, is_no_label, plain
from kerasgx.files.sheet import Sheet
from kerasgx.tables.columns import DECIMALS, decimal_in_words
from kerasgx.tables.kinds import NOTATIONS
from kerasgx.tables.numbers import Notation, NumberCells, other_mark
from kerasgx.tasks import TASKS, Classification, MultiLabel, Regression, Task
from kerasgx.tasks import labels as given
from kerasgx.wording import Phrase

MAX_CLASSES = 1_000
_MOSTLY = 0.9
_HEADER_FROM_ROWS = 20
_NAME_OF_CLASSES = re.compile(
    "label|class|categor|intent|topic|type|code|target|id$|^y$|ラベル|クラス|分類|カテゴリ|種別|コード"
)
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False, "": False}


@dataclass(frozen=True)
class LabelCells(ABC):
    """Reads the labels of one task."""

    names: Sequence[str]
    """The classes or labels in their commonest spelling, or the targets' columns."""
    kind: type[Any]
    """The class of the task."""

    @abstractmethod
    def read(self, sheet: Sheet, cells: pd.DataFrame) -> pd.Series:
        """The label of each row that has one, by line. The other rows are noted."""

    @abstractmethod
    def task(self, labels: Sequence[Any], unseen: Sequence[Any] = ()) -> Task:
        """The task for training labels that were read."""

    @abstractmethod
    def announce(self) -> Phrase:
        """The task in words."""


class _Classes(LabelCells):
    def read(self, sheet: Sheet, cells: pd.DataFrame) -> pd.Series:
        labels = as_labels(cells.iloc[:, 0], self.names)
        labels = sheet.without(labels, labels.isna() & _lacks_label(cells.iloc[:, 0]), t"no label")
        return sheet.without(labels, labels.isna(), t"a label that training does not have")

    def task(self, labels: Sequence[Any], unseen: Sequence[Any] = ()) -> Task:
        return self.kind.find(labels, unseen)

    def announce(self) -> Phrase:
        return t"classification, with {len(self.names):,} classes"


class _LabelLists(LabelCells):
    """One column whose cells list labels, or a column of yes and no for each label."""

    def read(self, sheet: Sheet, cells: pd.DataFrame) -> pd.Series:
        if cells.shape[1] > 1:
            flags = _as_flags(cells)
            flags = sheet.without(flags, flags.isna().any(axis=1), t"a label is not yes or no")
            names = np.array(self.names, object)
            return pd.Series([tuple(names[row]) for row in flags.to_numpy(bool)], flags.index)
        column = cells.iloc[:, 0]
        column = sheet.without(
            column, _lacks_label(column) & (column.str.strip() != ""), t"no label"
        )
        lists = column.map(given.split_cell)
        parts = pd.Series(sorted(set(chain(*lists))), dtype=object)
        known = dict(zip(parts, as_labels(parts, self.names), strict=True))
        found = lists.map(lambda row: {known[part] for part in row if pd.notna(known[part])})
        has_new = lists.map(lambda row: any(pd.isna(known[part]) for part in row)).astype(bool)
        sheet.note(
            t"with a label that training does not have, which is left out", lists.index[has_new]
        )
        sheet.note(
            t"with an empty cell, taken to have none of the labels",
            lists.index[lists.map(len) == 0],
        )
        return found.map(lambda labels: tuple(sorted(labels)))

    def task(self, labels: Sequence[Any], unseen: Sequence[Any] = ()) -> Task:
        return self.kind(tuple(self.names))

    def announce(self) -> Phrase:
        return t"multi-label classification, with {len(self.names):,} labels"


@dataclass(frozen=True)
class _Numbers(LabelCells):
    notations: Sequence[Notation] = ()
    """Those of the training file. Without them, the cells that are read decide."""

    def read(self, sheet: Sheet, cells: pd.DataFrame) -> pd.Series:
        numbers, is_odd = _as_numbers(cells, self.notations or _notations(sheet, cells))
        sheet.note_unused(t"its target is not a number", cells.index[is_odd.any(axis=1)])
        numbers = numbers[~is_odd.any(axis=1)]
        numbers = sheet.without(numbers, numbers.isna().all(axis=1), t"no target")
        sheet.note(t"with some of the targets missing", numbers.index[numbers.isna().any(axis=1)])
        if cells.shape[1] == 1:
            return numbers.iloc[:, 0]
        return pd.Series(list(numbers.itertuples(index=False, name=None)), numbers.index, object)

    def task(self, labels: Sequence[Any], unseen: Sequence[Any] = ()) -> Task:
        return self.kind.find(labels, names=self.names)

    def announce(self) -> Phrase:
        return t"regression of {', '.join(map(repr, self.names))}"


_READERS: dict[str, type[LabelCells]] = {"class": _Classes, "list": _LabelLists, "number": _Numbers}
"""By a task's `written_as`."""


def label_cells_of(task: Task) -> LabelCells:
    """The reader of a trained model's labels, which gives their names as strings."""
    return _READERS[task.written_as]([str(name) for name in task.names], type(task))


def targets_in(sheet: Sheet, cells: pd.DataFrame, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """The lines of the rows that have a label of this task, and their encoded targets."""
    reader = label_cells_of(task)
    if cells.empty or (labels := reader.read(sheet, cells)).empty:
        return np.zeros(0, int), np.zeros(0)
    as_written = replace(task, names=tuple(reader.names))
    return labels.index.to_numpy(), as_written.encode(labels.tolist(), len(labels))


def by_spelling[Value](values: Mapping[str, Value], task: Task) -> dict[given.Label, Value]:
    """Values by a task's own names, from names as a user typed them."""
    names = {str(name): name for name in task.names}
    found = as_labels(pd.Series(list(values), dtype=object), list(names))
    if found.isna().any():
        unknown = list(values)[found.isna().argmax()]
        raise ValueError(f"The model has no {unknown!r}. It has: {', '.join(map(repr, names))}")
    return {names[name]: value for name, value in zip(found, values.values(), strict=True)}


def without_stray_header(sheet: Sheet, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Columns that are named by number may still have a header, whose label no other row has."""
    if sheet.has_header or len(rows) < _HEADER_FROM_ROWS:
        return rows
    first, others = given.split_cell(rows[column].iloc[0]), rows[column].iloc[1:]
    is_number = NumberCells(rows[column].iloc[:1]).is_number.all()
    known = set(chain.from_iterable(map(given.split_cell, others.unique())))
    is_header = bool(first) and not is_number and known.isdisjoint(first)
    return sheet.without(rows, (rows.index == rows.index[0]) & is_header, t"it looks like a header")


def find_label_cells(
    sheet: Sheet, cells: pd.DataFrame, task: str | None, types: Mapping[str, str]
) -> LabelCells:
    """The reader for these columns of a training file. By default their cells decide the task."""
    typed = types.get(cells.columns[0], "")
    by_type = Regression.name if typed.startswith("number") else typed and Classification.name
    kind = TASKS[task or by_type or _guess_task(sheet, cells)]
    columns, where = list(cells), f"Column {cells.columns[0]!r} of {sheet.name}"
    if kind.written_as == "number":
        notations = _notations(sheet, cells, types)
        numbers, is_odd = _as_numbers(cells, notations)
        for name in columns:
            if is_odd[name].sum() >= numbers[name].count() or numbers[name].nunique() < 2:
                raise ValueError(f"Column {name!r} of {sheet.name} must hold different numbers.")
        return _Numbers(columns, kind, notations)
    if len(columns) > 1:
        if kind.written_as != "list":
            raise ValueError("Classes are in one column. Give --label once.")
        return _LabelLists(columns, kind)
    column = cells.iloc[:, 0][~_lacks_label(cells.iloc[:, 0])]
    if kind.written_as == "list":
        names = find_labels(pd.Series(list(chain(*column.map(given.split_cell))), dtype=object))
        # Labels that are numbers are listed as 1, 2, 10 and not as 1, 10, 2.
        names = sorted(names, key=int) if all(map(str.isdecimal, names)) else names
    else:
        names = find_labels(column)
    if len(names) < 2:
        raise ValueError(f"{where} must hold at least two classes. Found: {names}")
    if len(names) > min(MAX_CLASSES, max(10, len(cells) // 2)):
        raise ValueError(
            f"{where} has {len(names):,} different values in {len(cells):,} rows, too many to be "
            "classes. Name the column of labels with --label."
        )
    return _READERS[kind.written_as](names, kind)


def _as_flags(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.map(lambda cell: _FLAGS.get(plain(cell).removesuffix(".0")))


def _lacks_label(column: pd.Series) -> pd.Series:
    return column.isin([cell for cell in column.unique() if is_no_label(cell)])


def _notations(
    sheet: Sheet, cells: pd.DataFrame, types: Mapping[str, str] | None = None
) -> list[Notation]:
    """The notation of each column of targets. If one is in doubt, that is noted."""
    notations = []
    for name, column in cells.items():
        numbers, asked = NumberCells(column), NOTATIONS.get((types or {}).get(name, ""))
        decimal = asked or numbers.likely_decimal(sheet.usual_decimal)
        if types is not None and not (asked or numbers.proven_decimal()):
            other = DECIMALS[other_mark(decimal)]
            remark = (
                t"that could be read in two ways, read with a {decimal_in_words(decimal)} "
                t"(`--type {name}=number-{other}` changes that)"
            )
            sheet.note_cells(name, remark, column[numbers.is_ambiguous])
        notations.append(Notation.of(numbers, decimal))
    return notations


def _as_numbers(
    cells: pd.DataFrame, notations: Sequence[Notation]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The numbers, and which cells hold something else."""
    numbers, is_odd = pd.DataFrame(index=cells.index), pd.DataFrame(index=cells.index)
    for (name, column), notation in zip(cells.items(), notations, strict=True):
        read = NumberCells(column)
        numbers[name] = notation.read(read)
        is_odd[name] = numbers[name].isna() & ~read.is_blank
    return numbers, is_odd


def _guess_task(sheet: Sheet, cells: pd.DataFrame) -> str:
    if cells.shape[1] > 1:
        return MultiLabel.name if _as_flags(cells).notna().all(axis=None) else Regression.name
    name, column = str(cells.columns[0]), cells.iloc[:, 0]
    numbers, is_odd = (frame[name] for frame in _as_numbers(cells, _notations(sheet, cells)))
    are_numbers = numbers.count() > 0 and numbers.count() >= _MOSTLY * (
        numbers.count() + is_odd.sum()
    )
    if _are_lists(column) and not (are_numbers and _are_amounts(sheet, column)):
        return MultiLabel.name
    are_codes = column.str.match(r"\s*0\d").any()
    if are_numbers and not are_codes and _are_quantities(numbers.dropna().to_numpy(), name, sheet):
        return Regression.name
    return Classification.name


def _are_lists(column: pd.Series) -> bool:
    """Whether the parts of cells like "sales,profit" also occur in other cells.

    That is not so for classes like "Tokyo, Japan" and "Osaka, Japan".
    """
    rows_with: Counter[tuple[str, ...]] = Counter()
    for cell, count in column.value_counts().items():
        rows_with[tuple(map(plain, given.split_cell(cell)))] += count
    recurring = {part for part, count in Counter(chain(*rows_with)).items() if count > 1}
    lists = [parts for parts in rows_with if len(parts) > 1]
    combined = set(chain(*lists))
    # Among few labels, one misspelt cell makes many of the parts new, but few of the rows.
    usual_rows = sum(rows_with[parts] for parts in lists if recurring.issuperset(parts))
    most_rows = usual_rows > sum(rows_with[parts] for parts in lists) * 2 / 3
    return most_rows or len(combined & recurring) > len(combined) * 2 / 3


def _are_amounts(sheet: Sheet, column: pd.Series) -> bool:
    """Whether cells like "8,20" are numbers rather than lists of the labels 8 and 20."""
    combined = column[column.map(given.split_cell).map(len) > 1].str.strip()
    if combined.str.fullmatch(r"[^,;|]*(,\d{3})+(\.\d*)?\D*").all():
        return True
    if not combined.str.fullmatch(r"[^,;|]*,\d+\D*").all():
        return False
    # A label's number has no leading zero, and stands alone in a good part of the cells.
    if combined.str.contains(r",0\d|[^\d,]").any() or len(combined) > 0.7 * len(column):
        return True
    if sheet.view.delimiter == ";":
        raise ValueError(
            f"Column {column.name!r} of {sheet.name} has cells like {combined.iloc[0]!r}, which "
            "may be one number or two labels. Pass --task regression or --task multilabel."
        )
    return False


def _are_quantities(numbers: np.ndarray, name: str, sheet: Sheet) -> bool:
    """Many whole numbers are ages or counts, unless their column's name says that they are ids."""
    distinct, counts = np.unique(numbers, return_counts=True)
    if given.are_quantities(numbers) or len(distinct) <= given.MANY_WHOLE_NUMBERS:
        return given.are_quantities(numbers)
    is_named_as_classes = not sheet.has_header or _NAME_OF_CLASSES.search(plain(name))
    # Neighbouring quantities are about equally common. Ids need not be.
    is_smooth = np.ptp(counts) > 0 and np.mean(np.diff(counts) ** 2) < 0.5 * counts.var()
    return bool(is_smooth or not is_named_as_classes)
