"""Tables as users pass them in Python."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.splits import apart_if_chance, hashed

type Table = pd.DataFrame | pd.Series | np.ndarray | Mapping[str, Any] | Sequence[Any]
"""A DataFrame or whatever makes one. A Series, or a dict of single values, is one row."""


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


def row_keys(table: pd.DataFrame) -> np.ndarray:
    """A hash of each row, which copies share."""
    keys = hashed(pd.util.hash_pandas_object(table, index=False).to_numpy())
    return apart_if_chance(
        keys, lambda: math.prod(float(values.nunique(dropna=False)) for _, values in table.items())
    )
