"""How a table's columns become features. Tables and the nodes of a graph share this encoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.schema import Arrays
from kerasgx.tables.columns import MISSING, Column

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class _Feature:
    name: str
    column: int
    codes: tuple[int, int] | None = None
    """The first and last category, counted from 1, for which it is 1; None for a plain number."""
    marks_missing: bool = False


class Features:
    """The features of some columns, before they are centred and scaled.

    A number is itself, and a category is one-hot. An ordered one is a step for each category after
    the first, or with `ordinal="rank"` one number. A column that had missing values in training
    also gets a feature that marks them.
    """

    def __init__(self, columns: Sequence[Column], ordinal: str = "steps") -> None:
        self.columns = tuple(columns)
        features = [
            feature
            for position, column in enumerate(columns)
            for feature in _features_of(column, position, ordinal)
        ]
        self.names = [feature.name for feature in features]
        self.owners = np.array([feature.column for feature in features], np.int32)
        """The column of each feature."""
        marks_missing = np.array([feature.marks_missing for feature in features], bool)
        self._is_copied = np.array([feature.codes is None for feature in features], bool)
        self.is_measure = self._is_copied & ~marks_missing
        """Whether each feature is a number rather than a flag."""
        codes = [feature.codes or (0, 0) for feature in features]
        self._first, self._last = np.array(codes, float).reshape(-1, 2).T
        # Arrays hold the numeric columns first, and then the categorical ones.
        stored = np.argsort([column.categories is not None for column in columns], kind="stable")
        self.sources = np.argsort(stored)[self.owners] + len(columns) * marks_missing
        """For each feature, a position among the arrays' columns and then their missing marks."""

    @property
    def categories(self) -> list[Sequence[str]]:
        """The known categories of each categorical column."""
        return [column.categories for column in self.columns if column.categories is not None]

    def of(self, values: Any, backend: Any = np) -> Any:
        """The features, with NaN for those of a value that is missing or unknown.

        Args:
            values: What each feature's source holds: a number, a category's code from 1, NaN, or
                1 where the column's cell is empty.
            backend: NumPy for arrays, or TensorFlow for tensors.
        """
        is_within = (values >= self._first) & (values <= self._last)
        # 0 times the value carries its NaN over.
        return backend.where(
            self._is_copied, values, backend.where(is_within, np.float64(1), 0 * values)
        )

    def in_pieces(self, arrays: Arrays) -> list[slice]:
        """Slices of the rows that are small enough to turn into features at once."""
        size = max(1, _VALUES_AT_ONCE // max(1, len(self.names)))
        return [slice(start, start + size) for start in range(0, len(arrays["numbers"]), size)]

    def of_arrays(self, arrays: Arrays, rows: slice) -> np.ndarray:
        """The features of some rows of `to_arrays`."""
        numbers, names = arrays["numbers"][rows], arrays["categories"][rows]
        codes = np.zeros(names.shape)
        for position, known in enumerate(self.categories):
            codes[:, position] = pd.Index(known, object).get_indexer(names[:, position]) + 1
        known_codes = np.where(codes > 0, codes, np.nan)
        values = np.hstack([numbers, known_codes, np.isnan(numbers), names == MISSING])
        return self.of(values[:, self.sources])

    def filled(self, arrays: Arrays) -> sparse.csr_array:
        """All features, with a missing number at its mean and an unknown category at 0."""
        means = np.array([column.mean for column in self.columns])[self.owners] * self.is_measure
        pieces = (self.of_arrays(arrays, rows) for rows in self.in_pieces(arrays))
        return sparse.vstack([sparse.csr_array(np.where(np.isnan(x), means, x)) for x in pieces])


def _features_of(column: Column, position: int, ordinal: str) -> list[_Feature]:
    name, coded = column.name, list(enumerate(column.categories or (), 1))
    if column.categories is None or (column.ordered and ordinal == "rank"):
        features = [_Feature(name, position)]
    elif column.ordered:
        features = [
            _Feature(f"{name} ≥ {category}", position, (code, len(coded)))
            for code, category in coded[1:]
        ]
    else:
        features = [
            _Feature(f"{name} = {category}", position, (code, code)) for code, category in coded
        ]
    if column.has_missing:
        features.append(_Feature(f"{name} missing", position, marks_missing=True))
    return features
