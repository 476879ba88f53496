"""Labels, ids and numbers, as people type them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "\\n"}
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+(?:%s\d*)?"


def plain(cell: str) -> str:
    """What two spellings of one name share."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def as_id(cell: str) -> str:
    """Spreadsheets and pandas write 7 as 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell.strip())


def _label_key(cell: str) -> str:
    return as_id(re.sub(r"^\+(?=[\d.]+$)|(?<=\w)[.。]$", "", plain(cell)))


def find_labels(cells: pd.Series) -> list[str]:
    """The classes, each in its commonest spelling."""
    spellings = (
        cells.map(as_id).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    )
    names: dict[str, str] = {}
    for spelling in spellings.index:
        names.setdefault(_label_key(spelling), spelling)
    names.pop("", None)
    return sorted(names.values())


def as_labels(cells: pd.Series, classes: Sequence[str]) -> pd.Series:
    """Each cell's class; missing where it names none of them."""
    names = {_label_key(name): name for name in classes}
    return cells.map({cell: names.get(_label_key(cell)) for cell in cells.unique()})


def as_numbers(cells: pd.Series, decimal_comma: bool) -> tuple[pd.Series, pd.Series]:
    """(floats, with NaN for what is missing or no number; which cells are the latter)."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if decimal_comma and cells.str.contains(",").any():
        numbers[:] = np.nan
    odd = cells[~np.isfinite(numbers)].map(plain).astype(object)
    if len(odd):
        text = odd.str.replace(r"^[$€£¥]|[%円€]$|[ '’]", "", regex=True).str.replace("−", "-")
        group, point = (".", ",") if decimal_comma and odd.str.contains(",").any() else (",", ".")
        grouped = text.str.fullmatch(_GROUPED % (re.escape(group), re.escape(point))).astype(bool)
        text = text.where(~grouped, text.str.replace(group, "")).str.replace(point, ".")
        numbers[odd.index] = pd.to_numeric(text, errors="coerce").replace([np.inf, -np.inf], np.nan)
    return numbers, numbers.isna() & ~odd.isin(_MISSING).reindex(cells.index, fill_value=True)
