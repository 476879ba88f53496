"""A graph from a user's table of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.files.cells import as_id
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.features import Features as Matrix
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tables.columns import Limits
from kerasgx.tables.features import Features
from kerasgx.tables.schema import MAX_ONE_HOT, TableSchema

_SPARSE_FROM = 64


@dataclass(frozen=True)
class NodeFeatures:
    """The columns of a file of nodes, which are read and encoded as a table's are."""

    schema: TableSchema
    ids: Sequence[str] = ()
    """If there is no column: the nodes that each have a feature of their own."""
    fills: Sequence[float] = ()
    """For each feature, what a missing value counts as."""

    @classmethod
    def of(cls, schema: TableSchema, table: pd.DataFrame, ids: Sequence[str] = ()) -> Self:
        """With no usable column, each of `ids` gets a feature, or else all nodes share one."""
        schema = schema.learned(table, Limits(MIN_EXAMPLES, MAX_ONE_HOT))
        features = Features(schema.columns)
        if not features.names:
            return cls(TableSchema([], schema.left_out), ids)
        means, _ = features.moments(features.signals_of_arrays(schema.to_arrays(table, None)))
        return cls(schema, fills=(means * features.is_measure).tolist())

    @property
    def normalize(self) -> str:
        """Categories make features sparse, but amounts beside them are not counts of words."""
        columns = self.schema.columns
        are_counts = all(one.kind == "number" and not one.has_missing for one in columns)
        are_flags = all(one.kind == "category" for one in columns)
        return "auto" if are_counts or are_flags else "standard"

    def __call__(self, rows: pd.DataFrame, ids: pd.Series) -> Matrix:
        """The features of these nodes."""
        if self.schema.columns:
            encoding = Features(self.schema.columns)
            signals = encoding.signals_of_arrays(self.schema.to_arrays(rows, None))
            features = encoding.sparse(signals, np.array(self.fills))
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
        return self.schema.get_config() | {"ids": self.ids, "fills": self.fills}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The features that `get_config` gave these values for."""
        return cls(TableSchema.from_config(config), config["ids"], config["fills"])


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
            f"Line {rows.index[shared][0]} of {sheet.name} has an id that another graph has too. "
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
