"""How a table's columns become features. Tables and the nodes of a graph share this encoding.

Each column gives one or more *signals*: a number, a part of a date, a category's code, or a mark
for a missing value. Plain features are made from those, and so are the embeddings of an ensemble.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.schema import Arrays
from kerasgx.tables.columns import MISSING, CategoryColumn, Column, DateColumn, Measure
from kerasgx.tables.dates import calendar_part

_CALENDAR_NAMES = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
}


@dataclass(frozen=True)
class Signal:
    """One number for each row, which is NaN where the value is missing or unknown."""

    name: str
    column: int
    part: str = "value"
    """What it tells of its column: `"value"`, `"missing"`, or a part of the calendar."""
    names: Sequence[str] | None = None
    """What each code stands for, if the signal is a code that counts from 1."""
    ordered: bool = False


@dataclass(frozen=True)
class Feature:
    """One input of a plain network."""

    name: str
    signal: int
    code: int | None = None
    """The code for which it is 1; None if it is the signal itself."""
    is_step: bool = False
    """Whether it is also 1 for all higher codes."""


class Features:
    """The features of some columns, before they are centred and scaled.

    A number is itself, and a category is one-hot. An ordered one is a step for each category after
    the first, or with `ordinal="rank"` one number. A date is a trend and parts of the calendar. A
    column that had missing values in training also gets a feature that marks them.
    """

    def __init__(self, columns: Sequence[Column], ordinal: str = "steps") -> None:
        self.columns = tuple(columns)
        self.signals = [one for pair in enumerate(columns) for one in _signals_of(*pair)]
        self.all = [one for pair in enumerate(self.signals) for one in _features_of(*pair, ordinal)]
        self.names = [feature.name for feature in self.all]
        self.sources = np.array([feature.signal for feature in self.all], np.int32)
        """The signal of each feature."""
        self.owners = np.array([signal.column for signal in self.signals], np.int32)[self.sources]
        """The column of each feature."""
        self._first = np.array([feature.code or 0 for feature in self.all], float)
        self._last = np.where([feature.is_step for feature in self.all], np.inf, self._first)
        is_mark = np.array([signal.part == "missing" for signal in self.signals], bool)
        self.is_measure = (self._first == 0) & ~is_mark[self.sources]
        """Whether each feature is a number rather than a flag."""

    @property
    def categories(self) -> list[Sequence[str]]:
        """The known categories of each categorical column."""
        return [one.categories for one in self.columns if isinstance(one, CategoryColumn)]

    def signals_of(self, numbers: Any, codes: Sequence[Any], is_empty: Any, backend: Any) -> Any:
        """Computes the signals of each row, with the shape `(rows, signals)`.

        Args:
            numbers: The array of that name from `TableSchema.to_arrays`.
            codes: For each categorical column, its floats from 1, with 0 for an unknown name.
            is_empty: Which of the schema's categories are missing.
            backend: NumPy for arrays, or TensorFlow for tensors.
        """
        one, zero, values = np.float64(1), np.float64(0), []
        is_measure = [isinstance(column, Measure) for column in self.columns]
        for signal in self.signals:
            column = self.columns[signal.column]
            position = is_measure[: signal.column].count(is_measure[signal.column])
            if not isinstance(column, Measure):
                code, is_missing = codes[position], is_empty[:, position]
                value = backend.where(code > 0, code, np.float64("nan"))
            else:
                value = numbers[:, position]
                is_missing = value != value
                if signal.part not in ("value", "missing"):
                    value = calendar_part(value, signal.part)
                elif column.bounds is not None:
                    low, high = np.array(column.bounds)
                    value = backend.where(
                        value < low, low, backend.where(value > high, high, value)
                    )
            values.append(
                backend.where(is_missing, one, zero) if signal.part == "missing" else value
            )
        # A table of nothing but texts has no signals.
        return backend.stack(values, axis=1) if values else numbers

    def signals_of_arrays(self, arrays: Arrays) -> np.ndarray:
        """Computes the signals of each row from the arrays of `TableSchema.to_arrays`."""
        names = arrays["categories"]
        codes = [
            pd.Index(known, object).get_indexer(names[:, position]) + 1.0
            for position, known in enumerate(self.categories)
        ]
        return self.signals_of(arrays["numbers"], codes, names == MISSING, np)

    def of(self, values: Any, backend: Any, chosen: Any = slice(None)) -> Any:
        """The `chosen` features, from the signal of each. They are NaN where it is."""
        first, last = self._first[chosen], self._last[chosen]
        # 0 times the value carries its NaN over.
        flags = backend.where((values >= first) & (values <= last), np.float64(1), 0 * values)
        return backend.where(first == 0, values, flags)

    def moments(self, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean and scale. A flag's scale is 1, lest a rare one be blown up."""
        means, scales = np.zeros(len(self.all)), np.ones(len(self.all))
        for index, values in enumerate(signals.T):
            features, known = np.flatnonzero(self.sources == index), values[~np.isnan(values)]
            if not (len(features) and len(known)):
                continue
            if self.all[features[0]].code is None:
                means[features] = known.mean()
                scales[features] = spread_of(known) if self.is_measure[features[0]] else 1
            else:
                codes = self._first[features].astype(int)
                shares = np.bincount(known.astype(int), minlength=codes[-1] + 1) / len(known)
                from_here = np.cumsum(shares[::-1])[::-1]
                means[features] = (from_here if self.all[features[0]].is_step else shares)[codes]
        return means, scales

    def sparse(self, signals: np.ndarray, fills: np.ndarray) -> sparse.csr_array:
        """All features, with a missing number at its entry of `fills` and any other value at 0."""
        blocks = [sparse.csr_array((len(signals), 0))]
        for index, values in enumerate(signals.T):
            features = np.flatnonzero(self.sources == index)
            is_one_hot = len(features) > 0 and self._last[features[0]] == 1
            if is_one_hot:
                rows = np.flatnonzero(values > 0)
                ones = np.ones(len(rows)), tuple(np.array([rows, values[rows] - 1], np.int32))
                blocks.append(sparse.csr_array(ones, (len(values), len(features))))
            else:
                block = self.of(values[:, None], np, features)
                fill = np.where(self.is_measure[features], fills[features], 0.0)
                blocks.append(sparse.csr_array(np.where(np.isnan(block), fill, block)))
        return sparse.hstack(blocks, "csr", signals.dtype)


def spread_of(values: np.ndarray) -> float:
    """The standard deviation, or 1 for equal values, to which rounding may give a tiny one."""
    spread = float(values.std())
    return spread if spread and np.ptp(values) else 1.0


def _signals_of(position: int, column: Column) -> list[Signal]:
    name = column.name
    if isinstance(column, CategoryColumn):
        signals = [Signal(name, position, names=column.categories, ordered=column.ordered)]
    else:
        signals = [Signal(name, position)]
    for part in column.parts if isinstance(column, DateColumn) else ():
        signals.append(Signal(f"{name} {part}", position, part, _CALENDAR_NAMES.get(part)))
    if column.has_missing:
        signals.append(Signal(f"{name} missing", position, "missing"))
    return signals


def _features_of(index: int, signal: Signal, ordinal: str) -> list[Feature]:
    if signal.names is None or (signal.ordered and ordinal == "rank"):
        return [Feature(signal.name, index)]
    coded = list(enumerate(signal.names, 1))
    if signal.ordered:
        return [Feature(f"{signal.name} ≥ {name}", index, code, True) for code, name in coded[1:]]
    return [Feature(f"{signal.name} = {name}", index, code) for code, name in coded]
