"""Which rows of a training file are set aside for the test: at random, by group, or the latest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_cell, without_midnight
from kerasgx.files.sheet import Sheet
from kerasgx.splits import hashed, hold_out_by_key, hold_out_groups, joined_keys
from kerasgx.tables.columns import Measure, category_key
from kerasgx.tables.kinds import IDENTIFIER
from kerasgx.tables.schema import TableSchema
from kerasgx.wording import Phrase

_TEST_SHARE = 0.2


def read_groups(cells: pd.Series) -> pd.Series:
    """Each row's group, however it is spelled, or None."""
    keys = {cell: category_key(cell) or None for cell in cells.unique()}
    return cells.astype(object).map(keys)


def read_times(sheet: Sheet, cells: pd.Series, types: Mapping[str, str]) -> pd.Series:
    """The dates, times or numbers of a column, for the rows that have one."""
    name, table = str(cells.name), cells.to_frame()
    kind = {name: types[name]} if name in types else {}
    schema, typed = TableSchema.find(table, kind, usual_decimal=sheet.usual_decimal)
    if schema.left_out.get(name) == IDENTIFIER and cells.str.fullmatch(r"\d*").all():
        schema, typed = TableSchema.find(table, {name: "number"})
    if not any(isinstance(column, Measure) for column in schema.columns):
        raise ValueError(
            f"--time needs dates or numbers, but column {name!r} has {cells.iloc[0][:40]!r}."
        )
    return typed[name].dropna()


def at_random(
    strata: np.ndarray, keys: np.ndarray, groups: pd.Series | None, seed: int
) -> np.ndarray:
    """Marks a fifth of each stratum. Equal keys, or else equal groups, stay on one side."""
    if groups is None:
        return hold_out_by_key(strata, _TEST_SHARE, hashed(keys, seed))
    return hold_out_groups(strata, _TEST_SHARE, hashed(joined_keys(keys, groups.to_numpy()), seed))


def latest(times: pd.Series, things: Phrase = t"rows") -> tuple[np.ndarray, Phrase]:
    """Marks about the last fifth, with rows of one time on one side; and says so."""
    counts = times.value_counts().sort_index(ascending=False)
    if len(counts) < 2:
        raise ValueError(f"--time needs different times, but column {times.name!r} has only one.")
    misses = (counts.cumsum().iloc[:-1] - _TEST_SHARE * len(times)).abs()
    start = misses.idxmin()
    held, shown = (times >= start).to_numpy(), without_midnight(as_cell(start))
    count, name = held.sum(), times.name
    return held, t"The test is on the {count:,} {things} whose {name!r} is {shown} or later."
