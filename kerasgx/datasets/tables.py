"""Tables from the UCI Machine Learning Repository."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from kerasgx.datasets.sources import Source
from kerasgx.splits import hold_out

if TYPE_CHECKING:
    import pandas as pd

CAR = Source(
    "car/car.data",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/car/car.data",
    "b703a9ac69f11e64ce8c223c0a40de4d2e9d769f7fb20be5f8f2e8a619893d83",
)
_LEVELS = {
    "buying": ["low", "med", "high", "vhigh"],
    "maint": ["low", "med", "high", "vhigh"],
    "doors": ["2", "3", "4", "5more"],
    "persons": ["2", "4", "more"],
    "lug_boot": ["small", "med", "big"],
    "safety": ["low", "med", "high"],
}


@dataclass(frozen=True, eq=False)
class TableDataset:
    """Labelled rows, each marked for training or for the test.

    Example:
        >>> table, labels = gx.datasets.load("wine").test
        >>> table.shape
        (36, 13)
    """

    name: str
    credit: str
    table: pd.DataFrame = field(repr=False)
    labels: pd.Series = field(repr=False)
    is_test: np.ndarray = field(repr=False)

    @classmethod
    def split(
        cls, name: str, credit: str, table: pd.DataFrame, labels: pd.Series, seed: int
    ) -> TableDataset:
        """Marks a random fifth of each class for the test."""
        held = hold_out(labels.factorize()[0], 0.2, np.random.default_rng(seed))
        return cls(name, credit, table, labels, held)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def train(self) -> tuple[pd.DataFrame, pd.Series]:
        """The training rows and their labels."""
        return self.table[~self.is_test], self.labels[~self.is_test]

    @property
    def test(self) -> tuple[pd.DataFrame, pd.Series]:
        """The test rows and their labels."""
        return self.table[self.is_test], self.labels[self.is_test]


def load_car(seed: int = 0) -> TableDataset:
    """Loads Car Evaluation, which has six ordered columns. `seed` draws the test split."""
    import pandas as pd

    file = io.BytesIO(CAR.open().read_bytes())
    table = pd.read_csv(file, names=[*_LEVELS, "class"], dtype=str)
    labels = table.pop("class")
    for name, levels in _LEVELS.items():
        if unknown := set(table[name]).difference(levels):
            raise ValueError(
                f"{CAR.path}: `{name}` must be one of {levels}. Found: {unknown.pop()!r}"
            )
        table[name] = pd.Categorical(table[name], levels, ordered=True)
    credit = (
        "Car Evaluation, by Bohanec and Zupan (1997); UCI Machine Learning Repository. CC BY 4.0."
    )
    return TableDataset.split("car", credit, table, labels, seed)


def load_wine(seed: int = 0) -> TableDataset:
    """Loads the copy of Wine that comes with scikit-learn. `seed` draws the test split."""
    from sklearn import datasets

    data = datasets.load_wine(as_frame=True)
    credit = "Wine, by Aeberhard and Forina (1991); UCI Machine Learning Repository. CC BY 4.0."
    return TableDataset.split(
        "wine", credit, data.data, data.target.map("cultivar {}".format), seed
    )
