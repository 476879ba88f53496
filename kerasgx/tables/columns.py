"""A table's columns: what they hold, and how a model reads them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

MAX_CATEGORIES = 1_000
MISSING = ""

Arrays = dict[str, np.ndarray]
"""`numbers`, in which NaN is missing, and `categories`, in which "" is; one row an example."""


@dataclass(frozen=True)
class Column:
    name: str
    categories: Sequence[str] | None
    """None for numbers."""
    ordered: bool
    has_missing: bool


def as_table(rows: Any) -> pd.DataFrame:
    """A DataFrame with strings for column names. A dict of values, or a Series, is one row."""
    table = pd.DataFrame([dict(rows)] if is_one_row(rows) else rows).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].tolist()
        raise ValueError(f"Each column needs a name of its own. Received twice: {repeated}")
    return table


def is_one_row(rows: Any) -> bool:
    if isinstance(rows, dict):
        return all(np.ndim(value) == 0 for value in rows.values())
    return isinstance(rows, pd.Series)


def find_columns(table: pd.DataFrame) -> list[Column]:
    if table.empty:
        raise ValueError(f"`table` must have rows and columns. Received: shape {table.shape}")
    return [_column(str(name), values) for name, values in table.infer_objects().items()]


def _column(name: str, values: pd.Series) -> Column:
    if values.dtype.kind in "iuf":
        return Column(name, None, False, bool(values.isna().any()))
    if values.dtype.kind in "Mmc":
        raise TypeError(f"Column {name!r} holds {values.dtype}. Turn it into numbers, or drop it.")
    names, ordered = _names(values), getattr(values.dtype, "ordered", False)
    categories = _names(values.dtype.categories) if ordered else np.unique(names[names != MISSING])
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(categories):,} different values, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop ids and free text, and convert numbers."
        )
    return Column(name, categories.tolist(), bool(ordered), bool((names == MISSING).any()))


def _names(values: Any) -> np.ndarray:
    """One missing value can turn a column's 1 into 1.0, so both are "1"."""
    codes, distinct = pd.factorize(values)
    names = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
        for value in distinct.tolist()
    ]
    return np.array([*names, MISSING], object)[codes]


def to_arrays(table: pd.DataFrame, columns: Sequence[Column]) -> Arrays:
    """Other columns are passed over. Values that training never saw are named in a warning."""
    if absent := [column.name for column in columns if column.name not in table]:
        raise ValueError(f"The table lacks the columns {absent}. It has: {list(table.columns)}")
    numbers, categories = [], []
    for column in columns:
        if column.categories is None:
            numbers.append(_numbers(column.name, table[column.name]))
            new = [MISSING] if np.isnan(numbers[-1]).any() else []
        else:
            categories.append(_names(table[column.name]))
            new = sorted(set(categories[-1]).difference(column.categories))
        if new := [name or "(missing)" for name in new if name or not column.has_missing]:
            warnings.warn(
                f"Column {column.name!r} has values that training did not have, which count as "
                f"average: {new[:5]}{' and more' * (len(new) > 5)}",
                stacklevel=4,
            )
    return {
        "numbers": np.array(numbers, float).reshape(len(numbers), len(table)).T,
        "categories": np.array(categories, object).reshape(len(categories), len(table)).T,
    }


def _numbers(name: str, values: pd.Series) -> np.ndarray:
    try:
        numbers = pd.to_numeric(values).to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Column {name!r} must hold numbers. {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} is infinite at position {np.isinf(numbers).argmax()}.")
    return numbers


def to_rows(rows: Any, columns: Sequence[Column]) -> list[dict[str, Any]]:
    """Each row as a dict of floats, category names and None."""
    if not len(table := as_table(rows)):
        return []
    arrays = to_arrays(table, columns)
    numbers, categories = (iter(arrays[kind].T.tolist()) for kind in ("numbers", "categories"))
    values = [next(numbers if column.categories is None else categories) for column in columns]
    return [
        {
            column.name: None if value == MISSING or pd.isna(value) else value
            for column, value in zip(columns, row, strict=True)
        }
        for row in zip(*values, strict=True)
    ]
