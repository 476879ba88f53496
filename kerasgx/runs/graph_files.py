"""A graph from a user's table of nodes and list of edges."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.files.cells import as_id
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.features import Features as Matrix
from kerasgx.tables.columns import Column, find_columns, to_arrays
from kerasgx.tables.features import Features

_SPARSE_FROM = 64


@dataclass(frozen=True)
class NodeFeatures:
    """The columns of a file of nodes, which are encoded as a table's are."""

    columns: Sequence[Column]
    ids: Sequence[str] = ()
    """If there is no column: the nodes that each have a feature of their own."""

    @classmethod
    def of(cls, table: pd.DataFrame, ids: Sequence[str] = ()) -> "NodeFeatures":
        """With no usable column, each of `ids` gets a feature, or else all nodes share one."""
        columns = [] if table.columns.empty else find_columns(table)
        return cls(columns) if Features(columns).names else cls([], ids)

    @property
    def normalize(self) -> str:
        """Categories make features sparse, but amounts beside them are not counts of words."""
        kinds = {column.categories is None for column in self.columns}
        return "standard" if len(kinds) == 2 else "auto"

    def __call__(self, rows: pd.DataFrame, ids: pd.Series) -> Matrix:
        """The features of these nodes."""
        if self.columns:
            features = Features(self.columns).filled(to_arrays(rows, self.columns))
        elif self.ids:
            positions = pd.Index(self.ids).get_indexer(ids)
            if (positions < 0).any():
                raise ValueError(
                    "The nodes had no features in training, so the model knows only those. "
                    f"It does not know {ids[positions < 0].iloc[0]!r}."
                )
            features = sparse.eye_array(len(self.ids), format="csr")[positions]
        else:
            return np.ones((len(rows), 1))
        return features.toarray() if features.shape[1] < _SPARSE_FROM else features

    def get_config(self) -> dict[str, Any]:
        """Plain values for run.json."""
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "NodeFeatures":
        """The features that `get_config` gave these values for."""
        return cls([Column(**column) for column in config["columns"]], config["ids"])


def node_rows(sheet: Sheet, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The first row of each id."""
    rows = rows.assign(**{column: rows[column].map(as_id)})
    rows = sheet.without(rows, rows[column] == "", "no id")
    return sheet.without(rows, rows[column].duplicated(), "an id that an earlier row has")


def member_rows(sheet: Sheet, rows: pd.DataFrame, column: str, owner: str) -> pd.DataFrame:
    """The same for a file of many graphs, in which the column `owner` names each node's graph."""
    rows = rows.assign(**{name: rows[name].map(as_id) for name in (column, owner)})
    rows = sheet.without(rows, rows[owner] == "", "no graph")
    shared = rows[column].duplicated() & ~rows.duplicated([column, owner]) & (rows[column] != "")
    if shared.any():
        raise ValueError(
            f"Line {rows.index[shared][0]} of {sheet.path} has an id that another graph has too. "
            "Edges are listed by id, so each node needs its own."
        )
    return node_rows(sheet, rows, column)


def separate_graphs(
    features: Matrix, edges: np.ndarray, ids: pd.Series, owners: pd.Series, directed: bool
) -> pd.Series:
    """A `Graph` for each different owner, by the line of its first node."""
    numbers, _ = pd.factorize(owners)
    if len(crossing := edges[numbers[edges[:, 0]] != numbers[edges[:, 1]]]):
        source, target = ids.iloc[crossing[0]]
        raise ValueError(f"The edge from {source!r} to {target!r} joins two different graphs.")
    within = pd.Series(numbers).groupby(numbers).cumcount().to_numpy()
    edges_of = pd.Series(edges[:, 0]).groupby(numbers[edges[:, 0]]).indices
    names, graphs = ids.to_numpy(), {}
    for number, nodes in pd.Series(numbers).groupby(numbers).indices.items():
        links = within[edges[edges_of.get(number, [])]]
        graph = Graph(features[nodes], links, directed=directed, node_ids=names[nodes].tolist())
        graphs[ids.index[nodes[0]]] = graph
    return pd.Series(list(graphs.values()), list(graphs), object)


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
