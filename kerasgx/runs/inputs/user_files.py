"""Texts and typed tables from a user's file. Rows and cells that cannot be used are noted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.tables.columns import UNREADABLE, Column, DateColumn, Limits, NumberColumn, Problems
from kerasgx.tables.kinds import NOTATIONS, kind_in_words
from kerasgx.tables.numbers import Notation
from kerasgx.tables.schema import MAX_CATEGORIES, TableSchema, refuse_unreadable
from kerasgx.text.parser import MAX_CHARACTERS


def short_rows(sheet: Sheet, rows: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """The rows none of whose texts is too long."""
    for column in columns:
        too_long = rows[column].str.len() > MAX_CHARACTERS
        rows = sheet.without(rows, too_long, t"more than {MAX_CHARACTERS:,} characters")
    return rows


def text_rows(sheet: Sheet, rows: pd.DataFrame, column: str, keep_empty: bool) -> pd.DataFrame:
    """The rows whose text is not too long. An empty one is noted, and kept only if asked."""
    rows = short_rows(sheet, rows, [column])
    empty = rows[column].str.strip() == ""
    if not keep_empty:
        return sheet.without(rows, empty, t"no text")
    sheet.note(t"with no text", rows.index[empty])
    return rows


def find_schema(
    sheet: Sheet, rows: pd.DataFrame, types: Mapping[str, str]
) -> tuple[TableSchema, pd.DataFrame]:
    """The kinds and notations of a training file's columns, and its rows read by them.

    The schema has every category, so that copies of a row are equal however they are spelled.
    """
    own = {name: kind for name, kind in types.items() if name in rows}

    def note(column: Column, cells: pd.Series, problems: Problems) -> None:
        if UNREADABLE in problems:
            remark = t"read as missing, being no {kind_in_words(column.kind)} like the others"
            sheet.note_cells(column.name, remark, cells[problems[UNREADABLE]])

    hints = {"usual_decimal": sheet.usual_decimal, "in_file": True}
    return TableSchema.find(rows, own, Limits(1, MAX_CATEGORIES), note, **hints)


def typed_rows(
    sheet: Sheet, rows: pd.DataFrame, schema: TableSchema, is_start: bool = True
) -> pd.DataFrame:
    """The rows of a later file, read by the schema.

    Args:
        is_start: Whether they are its first. A column that does not suit the model is then refused.
    """

    def note(column: Column, cells: pd.Series, problems: Problems) -> None:
        if is_start:
            refuse_unreadable(column, cells, problems)
        for remark, mask in problems.items():
            sheet.note_cells(column.name, remark, cells[mask])

    return schema.typed(rows, note)


def in_notations(schema: TableSchema, types: Mapping[str, str]) -> TableSchema:
    """The schema for a file that writes some numbers or dates otherwise than training did."""
    columns = {column.name: column for column in schema.columns}
    names = {plain(name): name for name in columns}
    for typed, kind in types.items():
        name = names.get(plain(typed), typed)
        column = columns.get(name)
        if column is None:
            raise ValueError(f"The model has no column {name!r}. It has: {list(columns)}")
        if isinstance(column, NumberColumn) and kind.startswith("number-"):
            notation = replace(column.notation, decimal=NOTATIONS[kind])
            columns[name] = replace(column, notation=notation)
        elif isinstance(column, DateColumn) and kind.startswith("date-"):
            columns[name] = replace(column, order=NOTATIONS[kind])
        elif kind != column.kind:
            raise ValueError(
                f"The model reads {name!r} as a {column.kind}. For {kind}, train again."
            )
    return TableSchema(list(columns.values()))


def as_in_format_1(schema: TableSchema, sheet: Sheet, rows: pd.DataFrame) -> TableSchema:
    """A run of format 1 did not record notations, and took them from the file that it was given."""

    def as_then(column: Column) -> Column:
        if not isinstance(column, NumberColumn):
            return column
        has_comma = sheet.usual_decimal == "," and rows[column.name].str.contains(",").any()
        # It saw the fraction that a workbook stores for a percentage.
        percent = 0.01 if sheet.view.worksheet else 1.0
        return replace(column, notation=Notation("," if has_comma else ".", percent=percent))

    return TableSchema(list(map(as_then, schema.columns)))
