"""Instances that are texts, or rows of a table."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_cell, plain, without_midnight
from kerasgx.serving.instances.base import (
    BatchFactors,
    FieldError,
    Instance,
    Instances,
    blaming,
    path_of,
)
from kerasgx.tables.columns import (
    UNREADABLE,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    Problems,
    depends_on_other_rows,
)
from kerasgx.tables.numbers import PERCENT
from kerasgx.tables.schema import TableSchema
from kerasgx.text.languages import ONLY_ENGLISH, is_mostly_not_latin
from kerasgx.text.schema import TextSchema
from kerasgx.wording import say

MAX_CHARACTERS = 30_000
"""The longest text that is accepted. Parsing a longer one would keep other callers waiting."""
_CATEGORIES_SHOWN = 100
_TEXT = {"type": "string", "maxLength": MAX_CHARACTERS}


def _text_notes(text: Any, schema: TextSchema) -> list[str]:
    if not isinstance(text, str):
        raise FieldError("", "This must be a text, as a JSON string.")
    if len(text) > MAX_CHARACTERS:
        raise FieldError("", f"A text may have at most {MAX_CHARACTERS:,} characters.")
    if not text.strip():
        return ["There is no text."]
    return (
        [f"{ONLY_ENGLISH}."] if schema.spec.language == "en" and is_mostly_not_latin(text) else []
    )


def unwrapped(value: Any, key: str) -> Any:
    """Takes the value out of an object such as `{"text": "..."}`, and leaves others as they are."""
    return value[key] if isinstance(value, dict) and key in value else value


class TextInstances(Instances):
    """An instance is a string."""

    plural = "raw texts"

    def read(self, values: Sequence[Any], to_explain: bool) -> list[Instance]:
        texts = [unwrapped(value, "text") for value in values]
        return [Instance(text, _text_notes(text, self.schema)) for text in texts]

    def sample(self) -> Any:
        return self.schema.samples()[0]

    def json_schema(self) -> dict[str, Any]:
        return _TEXT


def respelled(rows: Sequence[Any], names: Iterable[str]) -> list[Any]:
    """The rows with keys that differ from these names only in case, width or spacing renamed."""
    wanted = set(names)
    by_plain = {plain(name): name for name in wanted}

    def renamed(row: dict[str, Any]) -> dict[str, Any]:
        return {by_plain.get(plain(key), key): row[key] for key in row if key not in wanted} | row

    return [x if not isinstance(x, dict) or wanted <= x.keys() else renamed(x) for x in rows]


def cells_of(name: str, rows: Sequence[Any], listed: bool = False) -> list[Any]:
    """Each row's value for a column. With `listed`, an error's path has the row's position."""
    cells = []
    for position, row in enumerate(rows):
        where = [position] if listed else []
        if not isinstance(row, dict):
            raise FieldError(path_of(where), "This must be an object, with a field a column.")
        if name not in row:
            reason = "This column is absent. For a missing value, send null."
            raise FieldError(path_of([*where, name]), reason)
        if isinstance(row[name], dict | list):
            raise FieldError(path_of([*where, name]), "This must be a string, a number or null.")
        cells.append(row[name])
    return cells


def _read_column(column: Column, cells: list[Any]) -> tuple[np.ndarray, Problems]:
    """Reads a column's cells: each JSON number as in Python, and each string as in a file."""
    if not isinstance(column, NumberColumn):
        return column.read(pd.Series(cells, dtype=object))
    is_text = np.array([isinstance(cell, str) for cell in cells], bool)
    values, problems = np.empty(len(cells)), Problems()
    for rows, dtype in ((np.flatnonzero(is_text), object), (np.flatnonzero(~is_text), float)):
        if len(rows):
            given = np.array([cells[row] for row in rows], dtype)
            if dtype is float and np.isinf(given).any():
                raise ValueError("This number is infinite.")
            values[rows], found = column.read(pd.Series(given, dtype=dtype, copy=False))
            for remark, mask in found.items():
                problems.setdefault(remark, np.zeros(len(cells), bool))[rows] = mask
    return values, problems


def read_columns(
    schema: TableSchema, rows: Sequence[Any], listed: bool = False
) -> tuple[list[np.ndarray], list[list[str]]]:
    """Each column's values as the model sees them, and each row's notes."""
    columns, notes = [], [list[str]() for _ in rows]
    rows = respelled(rows, (column.name for column in schema.columns))
    for column in schema.columns:
        cells = cells_of(column.name, rows, listed)
        with blaming(path_of([column.name])):
            values, problems = _read_column(column, cells)
        for remark, mask in problems.items():
            # A doubt that other rows raise would make one caller's answer tell of another's.
            for row in () if depends_on_other_rows(remark) else np.flatnonzero(mask).tolist():
                if remark is UNREADABLE:
                    where = path_of([row, column.name] if listed else [column.name])
                    raise FieldError(where, f"This must be {_kind_in_words(column)}, or null.")
                notes[row].append(f"{column.name}: {say(remark)}")
        columns.append(values)
    return columns, notes


def _kind_in_words(column: Column) -> str:
    how = column.describe() if isinstance(column, NumberColumn) else ""
    return f"a {column.kind}{f' ({how})' if how else ''} as in training"


def sample_row(schema: TableSchema) -> dict[str, Any]:
    """A made-up row of usual values, as a user would write them."""
    table = schema.samples()
    row = {name: table[name].iloc[0] for name in schema.texts}
    for column in schema.columns:
        value = table[column.name].iloc[0]
        if isinstance(column, NumberColumn):
            notation, value = column.notation, float(f"{value:.4g}")
            if notation.unit == PERCENT:
                value = f"{value / notation.percent:.3g}%".replace(".", notation.decimal)
        elif not isinstance(column, CategoryColumn):
            step = "D" if isinstance(column, DateColumn) and "hour" not in column.parts else "s"
            value = without_midnight(as_cell(value.floor(step)))
        row[column.name] = value
    return row


def row_schema(schema: TableSchema, more: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a row, which has `more` fields besides these columns."""
    fields: dict[str, Any] = {}
    for column in schema.columns:
        field = {"type": ["string", "number", "null"], "description": column.kind}
        if isinstance(column, CategoryColumn):
            field["examples"] = list(column.categories[:_CATEGORIES_SHOWN])
        fields[column.name] = field
    return {"type": "object", "properties": fields | more, "required": [*fields, *more]}


class RowInstances(Instances):
    """An instance is an object with a field for each column. Other fields are passed over."""

    plural = "rows as a file has them"

    @property
    def factors(self) -> BatchFactors:
        """Without texts, explaining eight rows costs less than the call itself."""
        return BatchFactors(explain=1 if self.schema.texts else 16)

    def read(self, values: Sequence[Any], to_explain: bool) -> list[Instance]:
        columns, notes = read_columns(self.schema, values)
        values = respelled(values, self.schema.texts)
        rows = self.schema.rows_of(columns) or [{} for _ in values]
        for name in self.schema.texts:
            for row, row_notes, cell in zip(rows, notes, cells_of(name, values), strict=True):
                row[name] = as_cell(cell)
                with blaming(path_of([name])):
                    found = _text_notes(row[name], self.schema.of_texts)
                row_notes += [f"{name}: {note}" for note in found]
        return list(map(Instance, rows, notes, strict=True))

    def sample(self) -> Any:
        return sample_row(self.schema)

    def json_schema(self) -> dict[str, Any]:
        text = _TEXT | {"type": ["string", "null"], "description": "text"}
        return row_schema(self.schema, dict.fromkeys(self.schema.texts, text))
