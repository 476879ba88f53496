"""A table's columns: what they hold, and how a model reads them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kerasgx.schema import MIN_EXAMPLES, Arrays
from kerasgx.splits import apart_if_chance, hashed

MAX_CATEGORIES = 1_000
MISSING = ""

Table: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | Mapping[str, Any] | Sequence[Any]
"""A DataFrame or whatever makes one. A Series, or a dict of single values, is one row."""


@dataclass(frozen=True)
class Column:
    """What training found in one column."""

    name: str
    categories: Sequence[str] | None
    """The categories that the model knows, or None for a column of numbers."""
    ordered: bool
    has_missing: bool
    mean: float = 0.0


def as_table(rows: Any) -> pd.DataFrame:
    """A DataFrame with strings for column names. A dict of values, or a Series, is one row."""
    table = pd.DataFrame([dict(rows)] if is_one_row(rows) else rows).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].tolist()
        raise ValueError(f"Each column needs a name of its own. Received twice: {repeated}")
    return table


def is_one_row(rows: Table) -> bool:
    """Whether a user passed a single row rather than a table."""
    if isinstance(rows, dict):
        return all(np.ndim(value) == 0 for value in rows.values())
    return isinstance(rows, pd.Series)


def find_columns(table: pd.DataFrame, min_examples: int = MIN_EXAMPLES) -> list[Column]:
    """A category that fewer than `min_examples` rows have is left out, unless it is ordered."""
    if table.empty:
        raise ValueError(f"`table` must have rows and columns. Received: shape {table.shape}")
    columns = table.infer_objects().items()
    return [_column(str(name), values, min_examples) for name, values in columns]


def _column(name: str, values: pd.Series, min_examples: int) -> Column:
    if values.dtype.kind in "iuf":
        mean = float(values.mean()) if values.count() else 0.0
        return Column(name, None, False, bool(values.isna().any()), mean)
    if values.dtype.kind in "Mmc":
        raise TypeError(f"Column {name!r} holds {values.dtype}. Turn it into numbers, or drop it.")
    names, ordered = _names(values), getattr(values.dtype, "ordered", False)
    categories, counts = np.unique(names[names != MISSING], return_counts=True)
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {len(categories):,} different values, and the limit is "
            f"{MAX_CATEGORIES:,}. Drop ids and free text, and convert numbers."
        )
    known = _names(values.dtype.categories) if ordered else categories[counts >= min_examples]
    return Column(name, known.tolist(), bool(ordered), bool((names == MISSING).any()))


def _names(values: Any) -> np.ndarray:
    """One missing value can turn a column's 1 into 1.0, so both are "1"."""
    codes, distinct = pd.factorize(values)
    names = [
        str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
        for value in distinct.tolist()
    ]
    return np.array([*names, MISSING], object)[codes]


def to_arrays(table: pd.DataFrame, columns: Sequence[Column], warn: bool = True) -> Arrays:
    """`numbers`, in which NaN is missing, and `categories`, in which "" is; one row an example.

    Other columns are passed over. With `warn`, values that the model does not know are named.
    """
    absent = [column.name for column in columns if column.name not in table]
    if absent and len(table):
        raise ValueError(f"The table lacks the columns {absent}. It has: {list(table.columns)}")
    numbers, categories = [], []
    for column in columns:
        values = table.get(column.name, pd.Series([]) if absent else None)
        if column.categories is None:
            numbers.append(_numbers(column.name, values))
            unknown = {MISSING} if np.isnan(numbers[-1]).any() else set()
        else:
            categories.append(_names(values))
            unknown = set(categories[-1]).difference(column.categories)
        if warn:
            _warn_of(column, unknown - {MISSING} if column.has_missing else unknown)
    return {
        "numbers": np.array(numbers, float).reshape(len(numbers), len(table)).T,
        "categories": np.array(categories, object).reshape(len(categories), len(table)).T,
    }


def _warn_of(column: Column, unknown: set[str]) -> None:
    if unknown:
        names = [name or "(missing)" for name in sorted(unknown)]
        warnings.warn(
            f"Column {column.name!r} has values that training had too seldom or never, which count "
            f"as average: {names[:5]}{' and more' if len(names) > 5 else ''}",
            stacklevel=6,
        )


def row_keys(table: pd.DataFrame) -> np.ndarray:
    """A hash of each row, which copies share."""
    keys = hashed(pd.util.hash_pandas_object(table, index=False).to_numpy())
    return apart_if_chance(
        keys, lambda: math.prod(float(values.nunique(dropna=False)) for _, values in table.items())
    )


def _numbers(name: str, values: pd.Series) -> np.ndarray:
    try:
        numbers = pd.to_numeric(values).to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise ValueError(f"Column {name!r} must hold numbers. {error}") from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} is infinite at position {np.isinf(numbers).argmax()}.")
    return numbers
