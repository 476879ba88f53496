"""Texts and typed tables from a user's file. Rows that cannot be used are noted."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_numbers, plain
from kerasgx.files.sheet import Sheet
from kerasgx.tables.columns import MAX_CATEGORIES
from kerasgx.text.parser import MAX_CHARACTERS

_MOSTLY_NUMBERS = 0.9
_ID_FROM_ROWS = 20


def text_rows(sheet: Sheet, rows: pd.DataFrame, column: str, keep_empty: bool) -> pd.DataFrame:
    """The rows whose text is not too long. An empty one is noted, and kept only if asked."""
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
    """Whether each column to learn from is numeric, and a sentence for each one passed over."""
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
    """The rows with these columns as floats, less those that have a word in one."""
    converted, usable = {}, pd.Series(True, rows.index)
    for name in numeric:
        converted[name], odd = as_numbers(rows[name], sheet.delimiter == ";")
        sheet.note(f"not used: {name!r} is not a number", rows.index[odd & usable])
        usable &= ~odd
    return pd.DataFrame({name: converted.get(name, rows[name]) for name in rows}, rows.index)[
        usable
    ]
