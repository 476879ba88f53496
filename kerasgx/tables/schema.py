"""How a model reads the rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd

from kerasgx.graphs.batching import in_batches
from kerasgx.schema import Batches, Schema
from kerasgx.tables.columns import MISSING, Column, Table, as_table, is_one_row, to_arrays

Row = dict[str, float | str | None]
"""A number, a category's name or None, by column."""

_RESERVED = ("target", "max_steps")
_ROWS_AT_ONCE = 4096


def safe_names(names: Sequence[str], kind: str) -> list[str]:
    """The names themselves if all can name tensors, and otherwise `kind_0`, `kind_1` and so on."""
    plain = all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in names)
    distinct = len({name.lower() for name in names}.difference(_RESERVED)) == len(names)
    return list(names) if plain and distinct else [f"{kind}_{i}" for i in range(len(names))]


class TableSchema(Schema):
    """The columns that training had. They are found by name, and others are passed over."""

    kind = "table"

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)

    @property
    def input_names(self) -> list[str]:
        """The name of each column's input in an export."""
        return safe_names([column.name for column in self.columns], "column")

    def examples(self, inputs: Table) -> tuple[list[Row], bool]:
        arrays = to_arrays(as_table(inputs), self.columns)
        numbers, categories = (iter(arrays[kind].T.tolist()) for kind in ("numbers", "categories"))
        values = [next(numbers if c.categories is None else categories) for c in self.columns]
        rows: list[Row] = [
            {
                column.name: None if value == MISSING or pd.isna(value) else value
                for column, value in zip(self.columns, row, strict=True)
            }
            for row in zip(*values, strict=True)
        ]
        return rows, is_one_row(inputs)

    def read(self, examples: Sequence[Row]) -> list[Row]:
        return list(examples)

    def batches(self, rows: Sequence[Row]) -> Batches:
        """Rows as the arrays that the encoder looks up."""
        arrays = to_arrays(as_table(rows), self.columns, warn=False)
        for some in in_batches(np.arange(len(rows)), _ROWS_AT_ONCE):
            yield some, {name: array[some] for name, array in arrays.items()}

    def requests(self, read: Sequence[Row], batch_size: int) -> Batches:
        arrays = {
            name: np.array([row[column.name] for row in read], float)
            if column.categories is None
            else np.array([row[column.name] or MISSING for row in read], object)
            for name, column in zip(self.input_names, self.columns, strict=True)
        }
        for some in in_batches(np.arange(len(read)), batch_size):
            yield some, {name: array[some] for name, array in arrays.items()}

    def divisible(self, inputs: Table) -> pd.DataFrame:
        return as_table(inputs)

    def samples(self) -> pd.DataFrame:
        def two_values(column: Column) -> Any:
            if column.categories is None:
                return [column.mean, column.mean + 1]
            return np.resize(list(column.categories) or [MISSING], 2)

        return pd.DataFrame({column.name: two_values(column) for column in self.columns})

    def get_config(self) -> dict[str, Any]:
        return {"columns": [asdict(column) for column in self.columns]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls([Column(**column) for column in config["columns"]])
