"""Labelled texts and typed tables from a user's file. Rows that cannot be used are noted."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_labels, as_numbers, find_labels, plain
from kerasgx.files.sheet import Sheet
from kerasgx.tables.columns import MAX_CATEGORIES
from kerasgx.text.parser import MAX_CHARACTERS

MAX_CLASSES = 1_000
_MOSTLY_NUMBERS = 0.9
_ID_FROM_ROWS = 20


def labelled_rows(
    sheet: Sheet, rows: pd.DataFrame, column: str, classes: Sequence[str] | None = None
) -> pd.DataFrame:
    """The rows that have a label, with one spelling for each. By default any label will do."""
    rows = sheet.without(rows, rows[column].str.strip() == "", "no label")
    is_training = classes is None
    if classes is None:
        if not sheet.has_header and len(rows) >= _ID_FROM_ROWS:
            lone = ~rows[column].duplicated(keep=False) & (rows.index == rows.index[0])
            rows = sheet.without(rows, lone, "it looks like a header")
        classes = find_labels(rows[column])
        _check_classes(sheet, column, classes, len(rows))
    rows = rows.assign(**{column: as_labels(rows[column], classes)})
    lone = rows[column].notna() & ~rows[column].duplicated(keep=False) & is_training
    sheet.note("with a label that no other row has", rows.index[lone])
    return sheet.without(rows, rows[column].isna(), "a label that training does not have")


def _check_classes(sheet: Sheet, column: str, classes: Sequence[str], count: int) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"Column {column!r} of {sheet.path} must hold at least two classes. Found: {classes}"
        )
    if len(classes) > min(MAX_CLASSES, max(10, count // 2)):
        raise ValueError(
            f"Column {column!r} of {sheet.path} has {len(classes):,} different values in {count:,} "
            "rows, too many to be classes. Name the column of labels with --label."
        )


def text_rows(sheet: Sheet, rows: pd.DataFrame, column: str, keep_empty: bool) -> pd.DataFrame:
    too_long = rows[column].str.len() > MAX_CHARACTERS
    rows = sheet.without(rows, too_long, f"more than {MAX_CHARACTERS:,} characters")
    empty = rows[column].str.strip() == ""
    if not keep_empty:
        return sheet.without(rows, empty, "no text")
    sheet.note("with no text", rows.index[empty])
    return rows


def find_features(
    sheet: Sheet, rows: pd.DataFrame, left_out: Collection[str]
) -> tuple[dict[str, bool], list[str]]:
    """(whether each column to learn from is numeric, a sentence for each one passed over)."""
    numeric, notes = {}, []
    for name in (name for name in rows if name not in left_out):
        numbers, odd = as_numbers(rows[name], sheet.delimiter == ";")
        count = numbers.notna().sum()
        is_numeric = bool(count >= _MOSTLY_NUMBERS * (count + odd.sum()))
        distinct = (numbers if is_numeric else rows[name]).nunique()
        unique = distinct == len(rows) >= _ID_FROM_ROWS
        # In a sorted file a row number gives the label away, and in any other it is noise.
        counts_rows = (
            is_numeric and unique and (np.ptp(numbers) == len(rows) - 1 or plain(name) == "id")
        )
        if counts_rows or (not is_numeric and (unique or distinct > MAX_CATEGORIES)):
            notes.append(f"{sheet.path.name}: column {name!r} not used: it holds ids or free text")
        elif distinct:
            numeric[name] = is_numeric
    return numeric, notes


def typed_rows(sheet: Sheet, rows: pd.DataFrame, numeric: Collection[str]) -> pd.DataFrame:
    """With these columns as floats."""
    converted, usable = {}, pd.Series(True, rows.index)
    for name in numeric:
        converted[name], odd = as_numbers(rows[name], sheet.delimiter == ";")
        sheet.note(f"not used: {name!r} is not a number", rows.index[odd & usable])
        usable &= ~odd
    return pd.DataFrame({name: converted.get(name, rows[name]) for name in rows})[usable]
