"""A graph from a user's table of nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_id, plain
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.features import Features as Matrix
from kerasgx.runs.inputs import user_files
from kerasgx.runs.inputs.edge_files import EdgeRows
from kerasgx.tables.columns import NumberColumn
from kerasgx.tables.graph_columns import NodeFeatures, edge_data
from kerasgx.tables.schema import TableSchema

_MAX_EDGE_CATEGORIES = 50
_WEIGHTS = ("weight", "weights", "重み")


@dataclass(frozen=True)
class EdgeColumns:
    """The other columns of a list of edges: their features, of which one may be their weight."""

    features: NodeFeatures
    weight: str | None = None

    @classmethod
    def of(
        cls, sheet: Sheet, cells: pd.DataFrame, weight: str | None, types: Mapping[str, str]
    ) -> Self:
        """`weight` names a column. By default it is one that is called so, and never negative."""
        by_name = {plain(name): name for name in cells}
        own = {by_name[plain(name)]: kind for name, kind in types.items() if plain(name) in by_name}
        if weight is not None and plain(weight) not in by_name:
            raise ValueError(
                f"{sheet.name} has no column {weight!r} besides its ids: {list(cells)}"
            )
        chosen = next(
            (by_name[x] for x in ([plain(weight)] if weight else _WEIGHTS) if x in by_name), None
        )
        cells = cells[[name for name in cells if name == chosen or cells[name].nunique() > 1]]
        if cells.columns.empty:
            return cls(NodeFeatures(TableSchema([])))
        forced = {chosen: "number"} if weight and chosen else {}
        schema, table = user_files.find_schema(sheet, cells, forced | own)
        is_weight = (
            chosen in table and table[chosen].dtype.kind == "f" and not (table[chosen] < 0).any()
        )
        if weight and not is_weight:
            raise ValueError(
                f"--weight needs numbers of at least 0, and column {chosen!r} has others."
            )
        features = NodeFeatures.of(schema, table, most=_MAX_EDGE_CATEGORIES)
        # A table clips far values. Here a huge one may matter, and the model compresses it.
        columns = [
            replace(x, bounds=None) if isinstance(x, NumberColumn) else x
            for x in features.schema.columns
        ]
        features = replace(features, schema=TableSchema(columns, features.schema.left_out))
        return cls(features, chosen if is_weight else None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are read."""
        return [column.name for column in self.features.schema.columns]

    def summary(self) -> str:
        """How the columns are read, as a table."""
        table = self.features.schema.summary()
        weight = f"\n{self.weight!r} is their weight." if self.weight else ""
        return f"Of the edges:\n{table}{weight}" if table else ""

    def __call__(self, sheet: Sheet, edges: EdgeRows) -> dict[str, Any]:
        """The arguments of a `Graph` for these edges. Without data, repeats are noted."""
        if not self.columns:
            is_repeat = pd.DataFrame(edges.pairs).duplicated().to_numpy()
            remark = (
                t"counted once, as an earlier row has the same edge and no column tells them apart"
            )
            sheet.note(remark, edges.cells.index[is_repeat])
            return {"edges": edges.pairs}
        by_name = {plain(name): name for name in edges.cells}
        if lacking := [name for name in self.columns if plain(name) not in by_name]:
            raise ValueError(
                f"{sheet.name} lacks the columns {lacking}, which the edges had in training."
            )
        cells = edges.cells[[by_name[plain(name)] for name in self.columns]].set_axis(
            self.columns, axis=1
        )
        table = user_files.typed_rows(sheet, cells, self.features.schema)
        return {"edges": edges.pairs} | edge_data(self.features, self.weight, table)

    def get_config(self) -> dict[str, Any]:
        """Plain values for run.json."""
        return self.features.get_config() | {"weight": self.weight}

    @classmethod
    def from_config(cls, config: dict[str, Any] | None) -> Self:
        """The columns that `get_config` gave these values for. An earlier run has none."""
        if config is None:
            return cls(NodeFeatures(TableSchema([])))
        return cls(NodeFeatures.from_config(config), config["weight"])


def node_rows(sheet: Sheet, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The first row of each id."""
    rows = rows.assign(**{column: rows[column].map(as_id)})
    rows = sheet.without(rows, rows[column] == "", t"no id")
    return sheet.without(rows, rows[column].duplicated(), t"an id that an earlier row has")


def member_rows(sheet: Sheet, rows: pd.DataFrame, column: str, owner: str) -> pd.DataFrame:
    """The `node_rows` of a file of many graphs, whose column `owner` names each node's graph."""
    rows = rows.assign(**{name: rows[name].map(as_id) for name in (column, owner)})
    rows = sheet.without(rows, rows[owner] == "", t"no graph")
    shared = rows[column].duplicated() & ~rows.duplicated([column, owner]) & (rows[column] != "")
    if shared.any():
        raise ValueError(
            f"Line {rows.index[shared][0]} of {sheet.name} has an id that another graph has too. "
            "Edges are listed by id, so each node needs its own."
        )
    return node_rows(sheet, rows, column)


def separate_graphs(
    features: Matrix, ids: pd.Series, owners: pd.Series, edges: np.ndarray, **arguments: Any
) -> pd.Series:
    """A `Graph` for each different owner, by the line of its first node.

    Args:
        **arguments: Those of one `Graph` that holds them all.
    """
    data = {name: arguments.pop(name, None) for name in ("edge_features", "edge_weights")}
    numbers, _ = pd.factorize(owners)
    if len(crossing := edges[numbers[edges[:, 0]] != numbers[edges[:, 1]]]):
        source, target = ids.iloc[crossing[0]]
        raise ValueError(f"The edge from {source!r} to {target!r} joins two different graphs.")
    within = pd.Series(numbers).groupby(numbers).cumcount().to_numpy()
    edges_of = pd.Series(edges[:, 0]).groupby(numbers[edges[:, 0]]).indices
    names, graphs = ids.to_numpy(), {}
    for number, nodes in pd.Series(numbers).groupby(numbers).indices.items():
        rows = edges_of.get(number, [])
        own = arguments | {
            name: values[rows] for name, values in data.items() if values is not None
        }
        graph = Graph(features[nodes], within[edges[rows]], node_ids=names[nodes].tolist(), **own)
        graphs[ids.index[nodes[0]]] = graph
    return pd.Series(list(graphs.values()), list(graphs), object)


def molecule_rows(sheet: Sheet, cells: pd.Series, must_have_some: bool = False) -> pd.Series:
    """The graph of each SMILES, by line. The rows that RDKit cannot read are noted."""

    def read(cell: str) -> Graph | None:
        try:
            return Graph.from_smiles(cell)
        except ValueError:
            return None

    cells = sheet.without(cells, cells.str.strip() == "", t"no SMILES")
    graphs = pd.Series(list(map(read, cells.tolist())), cells.index, object)
    if must_have_some and graphs.count() <= len(graphs) / 2:
        odd = "" if cells.empty else f" It has {cells[graphs.isna()].iloc[0][:40]!r}."
        raise ValueError(f"Column {cells.name!r} of {sheet.name} must hold SMILES.{odd}")
    return sheet.without(graphs, graphs.isna(), t"a SMILES that RDKit cannot read")
