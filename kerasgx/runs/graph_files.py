"""A graph from a user's table of nodes and list of edges."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.files.cells import as_id
from kerasgx.files.sheet import Sheet
from kerasgx.tables.columns import Column, find_columns, to_arrays

_ONE_HOT_DENSE = 64


@dataclass(frozen=True)
class NodeFeatures:
    """Numbers as they are, with the training mean for a gap; categories one-hot."""

    columns: Sequence[Column]
    means: Sequence[float]

    @classmethod
    def of(cls, table: pd.DataFrame, ids: pd.Series) -> "NodeFeatures":
        """Nodes with no features each get one of their own."""
        if table.columns.empty:
            return cls([Column(str(ids.name), ids.tolist(), False, False)], [])
        return cls(find_columns(table), table.select_dtypes("number").mean().fillna(0).tolist())

    def __call__(self, rows: pd.DataFrame) -> Any:
        arrays = to_arrays(rows, self.columns)
        parts = [
            sparse.csr_array(np.where(np.isnan(arrays["numbers"]), self.means, arrays["numbers"]))
        ]
        categorical = [
            column.categories for column in self.columns if column.categories is not None
        ]
        for categories, values in zip(categorical, arrays["categories"].T, strict=True):
            codes = pd.Index(categories).get_indexer(values)
            known = np.flatnonzero(codes >= 0)
            parts.append(
                sparse.csr_array(
                    (np.ones(len(known)), (known, codes[known])), (len(rows), len(categories))
                )
            )
        features = sparse.hstack(parts, "csr")
        return features.toarray() if features.shape[1] < _ONE_HOT_DENSE else features

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "NodeFeatures":
        return cls([Column(**column) for column in config["columns"]], config["means"])


def node_rows(sheet: Sheet, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The first row of each id."""
    rows = rows.assign(**{column: rows[column].map(as_id)})
    rows = sheet.without(rows, rows[column] == "", "no id")
    return sheet.without(rows, rows[column].duplicated(), "an id that an earlier row has")


def read_edges(sheet: Sheet, ids: pd.Series) -> np.ndarray:
    """`(E, 2)` positions in `ids`, from a sheet's first two columns. It may have a header."""
    if len(sheet.columns) < 2:
        raise ValueError(f"{sheet.path} must have two columns, of source and target ids.")
    known, parts, is_first = pd.Index(ids), [], not sheet.has_header
    for chunk in sheet.chunks(500_000):
        rows = sheet.usable(chunk)
        ends = np.stack([_positions(known, rows.iloc[:, side]) for side in (0, 1)], axis=1)
        found = (ends >= 0).all(axis=1)
        is_header = (np.arange(len(rows)) == 0) & is_first & (ends < 0).all(axis=1)
        sheet.note("not used: an id that no node has", rows.index[~found & ~is_header])
        parts.append(ends[found])
        is_first = False
    if not sum(map(len, parts)):
        raise ValueError(
            f"No row of {sheet.path} joins two of the nodes. Its first two columns must be ids "
            f"such as {', '.join(map(repr, ids.iloc[:3]))}."
        )
    return np.concatenate(parts)


def _positions(known: pd.Index, cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return known.get_indexer([as_id(cell) for cell in distinct])[codes]
