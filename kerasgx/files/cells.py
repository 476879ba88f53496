"""Cells are text. This is how other values become cells, and how names are compared."""

import datetime
import json
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

AMBIGUOUS_NUMBER = r"^(-?[1-9]\d{0,2}\.\d{3})$"
"""A number such as 1.234, which is above a thousand where the decimal mark is a comma."""
_NO_LABEL = {"", "na", "n/a", "#n/a", "nan", "null", "?", "\\n", "<na>"}


def as_cell(value: Any) -> str:
    """A value from a workbook, JSON or Python, as text that can be read in only one way."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return "|".join(map(as_cell, value))
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return re.sub(AMBIGUOUS_NUMBER, r"\g<1>0", str(value).removesuffix(".0"))
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" if value.total_seconds() < 0 else ""
        clock = f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
        return clock.removesuffix(".000000")
    return str(value)


def without_midnight(cell: str) -> str:
    """A date that was stored with a time of 00:00:00, as the date alone."""
    return cell.removesuffix(" 00:00:00")


def plain(cell: str) -> str:
    """A name without differences of case, width and spacing, so that its spellings are equal."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def as_id(cell: str) -> str:
    """A cell as an id, without the decimal zeros with which spreadsheets and pandas write 7 as 7.0.

    7.000 stays as it is, because it may be seven thousand.
    """
    cell = cell.strip()
    if cell.endswith("0") and re.match(AMBIGUOUS_NUMBER, cell[:-1]) and cell[-4:] != "0000":
        return cell[:-1]  # The zero that `as_cell` adds.
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$", r"\1", cell)


def is_no_label(cell: str) -> bool:
    """Whether a cell is empty, or says that its label is not known."""
    return plain(cell) in _NO_LABEL


def _label_key(cell: str) -> str:
    return as_id(re.sub(r"^\+(?=[\d.]+$)|(?<=\w)[.。]$", "", plain(cell)))


def find_labels(cells: pd.Series) -> list[str]:
    """The classes, each in its commonest spelling."""
    counts = cells.value_counts(sort=False)
    spellings = counts.groupby(as_id, sort=False).sum().sort_values(ascending=False, kind="stable")
    names: dict[str, str] = {}
    for spelling in spellings.index:
        names.setdefault(_label_key(spelling), spelling)
    names.pop("", None)
    return sorted(names.values())


def as_labels(cells: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Each cell's class; missing where it names none of them."""
    names = {_label_key(name): name for name in classes}
    return cells.map({cell: names.get(_label_key(cell)) for cell in cells.unique()})
