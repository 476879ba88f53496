"""How a model reads the rows of a table."""

import datetime
import keyword
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from rich.cells import cell_len

from kerasgx.files.cells import as_cell
from kerasgx.graphs.batching import in_batches
from kerasgx.schema import MIN_EXAMPLES, Arrays, Batches, Schema
from kerasgx.tables.columns import (
    MISSING,
    UNREADABLE,
    CategoryColumn,
    Column,
    Limits,
    Measure,
    Problems,
    column_from_config,
)
from kerasgx.tables.kinds import TEXT, find_kinds, kind_in_words
from kerasgx.tables.rows import Table, as_table, is_one_row
from kerasgx.wording import Phrase, say

Row = dict[str, float | str | datetime.datetime | datetime.timedelta | None]
"""A number, a date, a time, a category's name or None, by column."""
Listener = Callable[[Column, pd.Series, Problems], None]
"""A function that is called with a column, its values as they were given, and their problems."""

MAX_CATEGORIES, MAX_ONE_HOT = 50_000, 2_000
"""How many of its commonest categories a column keeps if they are embedded, and if one-hot."""
_USUAL_LIMITS = Limits(MIN_EXAMPLES, MAX_CATEGORIES)
# In a request over REST, an object with the key b64 is taken for a string. TensorFlow passes a
# signature's inputs to a method as Python's keyword arguments.
_RESERVED = ("target", "max_steps", "b64", "self", *keyword.kwlist)
_ROWS_AT_ONCE = 4096
_UNREADABLE_FROM = 20
_COLUMNS_SHOWN = 40


class CellWarning(UserWarning):
    """Some values of a column were not read as they stand. There is one warning a column."""


def safe_names(names: Sequence[str], kind: str, taken: Sequence[str] = ()) -> list[str]:
    """The names themselves if all can name tensors, and otherwise `kind_0`, `kind_1` and so on."""
    plain = all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in names)
    distinct = len({name.lower() for name in names}.difference(_RESERVED, taken)) == len(names)
    return list(names) if plain and distinct else [f"{kind}_{i}" for i in range(len(names))]


def refuse_unreadable(
    column: Column, values: pd.Series, problems: Problems, from_count: int = _UNREADABLE_FROM
) -> None:
    """Refuses a column in which hardly anything is of the kind that training had."""
    is_odd = problems.get(UNREADABLE, np.zeros(0, bool))
    if is_odd.sum() >= max(from_count, 0.9 * len(values)):
        how = f" ({column.describe()})" if column.kind == "number" and column.describe() else ""
        raise ValueError(
            f"Column {column.name!r} must hold {column.kind}s{how}, as in training. "
            f"It has {as_cell(values[is_odd].iloc[0])[:40]!r}."
        )


def warn_of(column: Column, values: pd.Series, problems: Problems) -> None:
    """Warns once of a column's problems, or refuses it. It is the `Listener` of Python's calls."""
    refuse_unreadable(column, values, problems, _UNREADABLE_FROM if column.has_missing else 1)
    remarks = []
    for remark, mask in problems.items():
        if mask.any():
            shown = sorted({as_cell(value)[:30] for value in values[mask].iloc[:100]} - {""})
            remarks.append(f"{say(remark)}: {shown[:5]}" if shown else say(remark))
    if remarks:
        message = f"Column {column.name!r} has cells {'; and cells '.join(remarks)}"
        warnings.warn(message, CellWarning, stacklevel=6)


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


class TableSchema(Schema):
    """What training decided about each column. `print` shows it as a table.

    Later tables are read through it. Their columns are found by name, and others are passed over.

    Attributes:
        columns: The columns that the model learns from.
        left_out: The kind of each other column that training had.
        doubts: A sentence for each column that training could have read in another way.
        texts: The names of the columns that it reads as texts, which are not among `columns`.
    """

    kind = "table"
    texts: tuple[str, ...] = ()

    def __init__(self, columns: Sequence[Column], left_out: Mapping[str, str] | None = None):
        self.columns, self.left_out = tuple(columns), dict(left_out or {})
        self.doubts: list[Phrase] = []

    @classmethod
    def find(
        cls,
        table: pd.DataFrame,
        types: Mapping[str, str] | None = None,
        limits: Limits = _USUAL_LIMITS,
        listener: Listener | None = None,
        **hints: Any,
    ) -> tuple[Self, pd.DataFrame]:
        """The schema of a training table, and that table `typed`. See `find_kinds` for the rest."""
        found = find_kinds(table, types or {}, **hints)
        table = cls(found.columns).typed(table, listener)
        schema = cls(found.columns, found.left_out).learned(table, limits)
        schema.doubts = found.doubts
        # Only now is the commonest spelling of each category known.
        return schema, schema.typed(table, None)

    def learned(self, table: pd.DataFrame, limits: Limits = _USUAL_LIMITS) -> Self:
        """The same kinds and notations, with the categories and ranges of these rows alone."""
        columns = [one.learned(one.read(table[one.name])[0], limits) for one in self.columns]
        return type(self)(columns, self.left_out)

    @property
    def input_names(self) -> list[str]:
        """The name of each column's input in an export."""
        return safe_names([column.name for column in self.columns], "column")

    def table_of(self, inputs: Table) -> pd.DataFrame:
        """A user's rows as a table. Without names, they must have training's number of columns."""
        table = as_table(inputs)
        known = {*(column.name for column in self.columns), *self.left_out, *self.texts}
        is_unnamed = isinstance(inputs, np.ndarray | list | tuple) and "0" in table
        if is_unnamed and known == set(map(str, range(len(known)))) and str(len(known)) in table:
            raise ValueError(
                f"This model takes rows of {len(known)} values. Received: {table.shape[1]}"
            )
        return table

    def _read(self, table: pd.DataFrame, column: Column, listener: Listener | None) -> np.ndarray:
        if column.name not in table and len(table):
            absent = [column.name for column in self.columns if column.name not in table]
            raise ValueError(f"The table lacks the columns {absent}. It has: {list(table.columns)}")
        given = table[column.name] if column.name in table else pd.Series([], dtype=object)
        values, problems = column.read(given)
        if listener is not None:
            listener(column, given, problems)
        return values

    def to_arrays(self, table: pd.DataFrame, listener: Listener | None = warn_of) -> Arrays:
        """The table as two arrays: `numbers`, where NaN is missing, and `categories`, where "" is.

        Each has a row for each of the table's.
        """
        arrays = {}
        for name, kind, dtype in (("numbers", Measure, float), ("categories", CategoryColumn, "O")):
            of_kind = [column for column in self.columns if isinstance(column, kind)]
            arrays[name] = np.empty((len(table), len(of_kind)), dtype, order="F")
            for position, column in enumerate(of_kind):
                arrays[name][:, position] = self._read(table, column, listener)
        return arrays

    def typed(self, table: pd.DataFrame, listener: Listener | None = warn_of) -> pd.DataFrame:
        """The model's columns of a table, as numbers, dates, times and the names of categories."""
        columns = {one.name: one.typed(self._read(table, one, listener)) for one in self.columns}
        return pd.DataFrame(columns, range(len(table)), copy=False).set_axis(table.index)

    def examples(self, inputs: Table) -> tuple[list[Row], bool]:
        table = self.table_of(inputs)
        values = [self._read(table, column, warn_of) for column in self.columns]
        return self.rows_of(values), is_one_row(inputs)

    def rows_of(self, values: Sequence[np.ndarray]) -> list[Row]:
        """The rows of the values that each column has read."""
        names = [column.name for column in self.columns]
        columns = [one.typed(read).tolist() for one, read in zip(self.columns, values, strict=True)]
        return [
            # Only NaN and NaT differ from themselves.
            {
                name: None if x != x or x == MISSING else x
                for name, x in zip(names, row, strict=True)
            }
            for row in zip(*columns, strict=True)
        ]

    def read(self, examples: Sequence[Row]) -> list[Row]:
        return list(examples)

    def batches(self, rows: Sequence[Row]) -> Batches:
        """Rows as the arrays that the encoder looks up."""
        arrays = self.to_arrays(as_table(rows), None)
        for some in in_batches(np.arange(len(rows)), _ROWS_AT_ONCE):
            yield some, {name: array[some] for name, array in arrays.items()}

    def requests(self, read: Sequence[Row], batch_size: int) -> Batches:
        table, columns = as_table(read), zip(self.input_names, self.columns, strict=True)
        arrays = {name: self._read(table, column, None) for name, column in columns}
        for some in in_batches(np.arange(len(read)), batch_size):
            yield some, {name: array[some] for name, array in arrays.items()}

    def divisible(self, inputs: Table) -> pd.DataFrame:
        return self.table_of(inputs)

    def samples(self) -> pd.DataFrame:
        def two_values(column: Any) -> np.ndarray:
            if isinstance(column, Measure):
                return np.array([column.mean, column.bounds[1] if column.bounds else 1.0])
            return np.resize(np.array(column.categories or [MISSING], object), 2)

        return pd.DataFrame({one.name: one.typed(two_values(one)) for one in self.columns})

    def why_nothing(self) -> str:
        """Says why no column gives a feature, for an error message."""
        reasons = [f"{name!r} is taken for {kind}" for name, kind in self.left_out.items()]
        reasons += [f"no value of {column.name!r} occurs twice" for column in self.columns]
        return ", ".join(reasons[:5])

    def summary(self, texts: Sequence[str] = ()) -> str:
        """A table of how each column is read. `texts` names those that are yet to become texts."""

        def named(kind: str) -> str:
            return say(kind_in_words(kind))

        rows = [(one.name, named(one.kind), one.describe()) for one in self.columns]
        if len(rows) > _COLUMNS_SHOWN:
            special = [x for x in rows if x[1:] != (named("number"), "")][:_COLUMNS_SHOWN]
            kinds = "/".join(sorted({row[1] for row in rows if row not in special}))
            rows = [*special, (say(t"{len(rows) - len(special):,} others"), kinds, "")]
        rows += [(x, named(TEXT), say(t"word by word")) for x in self.texts or texts]
        rows += [(x, named(kind), say(t"not used")) for x, kind in self.left_out.items()]
        if not rows:
            return ""
        rows.insert(0, (say(t"Column"), say(t"Kind"), say(t"Read as")))
        width = max(cell_len(name) for name, _, _ in rows)
        lines = (f"{_padded(name, width)}  {_padded(kind, 10)}  {how}" for name, kind, how in rows)
        return "\n".join(line.rstrip() for line in lines)

    def __repr__(self) -> str:
        return self.summary()

    def get_config(self) -> dict[str, Any]:
        return {"columns": [one.get_config() for one in self.columns], "left_out": self.left_out}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(list(map(column_from_config, config["columns"])), config.get("left_out"))
