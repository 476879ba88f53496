"""A graph as JSON: rows of nodes and edges as training's files had them, or plain arrays."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pydantic
from pydantic import Field

from kerasgx.files.cells import as_cell, as_id
from kerasgx.graphs import Graph
from kerasgx.graphs.named_columns import column_of
from kerasgx.graphs.schema import GraphSchema
from kerasgx.serving.instances.base import FieldError, blaming, path_of
from kerasgx.serving.instances.rows import cells_of, read_columns, respelled, sample_row
from kerasgx.tables.graph_columns import GraphColumns, NodeFeatures, edge_data

_ENDS = ("source", "target")


class GraphObject(pydantic.BaseModel, extra="forbid", strict=True):
    """A graph. Give `nodes` or `features`."""

    nodes: list[dict[str, Any]] | None = Field(
        None, description="A row a node: its id, and its columns or named features."
    )
    features: list[list[float]] | None = Field(
        None, description="A row of numbers a node. Without `ids`, a node goes by its position."
    )
    ids: list[Any] | None = Field(None, description="With `features`: a name for each node.")
    edges: list[Any] | None = Field(
        None, description="Each is [source, target], or an object with those and its columns."
    )
    edge_features: list[list[float]] | None = None
    edge_weights: list[float] | None = None
    directed: bool | None = Field(
        None, description="False adds each edge's reverse. By default as in training's files."
    )
    node: Any = Field(None, description="For a model of nodes: the one to answer for.")
    pair: list[Any] | None = Field(
        None, min_length=2, max_length=2, description="For a model of links: the two nodes."
    )

    @classmethod
    def of(cls, value: Any) -> GraphObject:
        """Checks the types of a JSON value."""
        if not isinstance(value, dict):
            raise FieldError("", "This must be an object with `nodes` or `features`, and `edges`.")
        try:
            return cls.model_validate(value)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise FieldError(path_of(first["loc"]), f"{first['msg']}.") from error


class GraphReader:
    """Makes the `Graph` that a model's training would have made."""

    def __init__(self, schema: GraphSchema, max_values: int) -> None:
        self._schema, self._max_values = schema, max_values
        self.columns = GraphColumns.from_config(schema.columns) if schema.columns else None
        self.id_name = (self.columns and self.columns.node_id) or "id"

    def node_name(self, value: Any, path: str, side: int | None = None) -> Any:
        """A node's id as the graph has it. Of a link's two ends, `side` says which it is."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise FieldError(path, "A node's id must be a string or a number.")
        if self.columns is None:
            return value
        return ("" if side is None else self.columns.prefixes[side]) + as_id(as_cell(value))

    def read(self, given: GraphObject, needs_nodes: bool = True) -> tuple[Graph, list[str]]:
        """The graph, and notes on how its cells were read."""
        if given.edges is None:
            raise FieldError(".edges", "This field is absent. For a graph without edges, send [].")
        if given.nodes is not None and given.features is not None:
            raise FieldError(".features", "Give `nodes` or `features`, and not both.")
        self._check_size(len(given.edges), self._schema.edge_scaling.num_values, ".edges")
        notes: list[str] = []
        nodes: dict[str, Any] | None
        if given.nodes or given.features:
            rows = given.nodes or given.features or []
            self._check_size(len(rows), self._schema.scaling.num_features, ".nodes")
            with blaming(".nodes" if given.nodes else ".features"):
                nodes = self._nodes(rows, notes) if given.nodes else {"features": _matrix(rows)}
            if given.ids is not None:
                with blaming(".ids"):
                    if len(given.ids) != len(given.features or ()):
                        raise ValueError("There must be one for each row of `features`.")
                    nodes["node_ids"] = self._ids(given.ids)
        elif needs_nodes:
            raise FieldError(".nodes", "A graph needs at least one row of `nodes` or `features`.")
        else:
            nodes = None
        with blaming(".edges"):
            ends = self._ends(given.edges, by_id=not nodes or "node_ids" in nodes)
            nodes = nodes or self._nodes_at(ends)
            ids = nodes.get("node_ids") or range(len(nodes["features"]))
            edges, data = _positions(ends, ids), self._edge_data(given, notes)
        directed = self.columns.directed if self.columns else True
        directed = directed if given.directed is None else given.directed
        return Graph(**nodes, edges=edges, **data, directed=directed), notes

    def _check_size(self, count: int, width: int, path: str) -> None:
        if count * width > self._max_values:
            raise FieldError(path, f"This model takes at most {self._max_values // width:,}.")

    def _ids(self, cells: Sequence[Any]) -> list[Any]:
        ids = [self.node_name(cell, f"[{row}]") for row, cell in enumerate(cells)]
        if len(repeats := np.flatnonzero(pd.Index(ids, object).duplicated())):
            raise FieldError(f"[{repeats[0]}]", "Another node has this id.")
        return ids

    def _nodes(self, rows: Sequence[Any], notes: list[str]) -> dict[str, Any]:
        ids = self._ids(cells_of(self.id_name, respelled(rows, [self.id_name]), listed=True))
        if self.columns is None:
            return {"features": _named(rows, self._schema.feature_names), "node_ids": ids}
        encoding = self.columns.nodes
        features = encoding(_typed(encoding, rows, "nodes", notes), pd.Series(ids))
        return {"features": features, "feature_names": encoding.names, "node_ids": ids}

    def _nodes_at(self, ends: list[list[Any]]) -> dict[str, Any]:
        """The nodes that these edges name, for a model of links that reads no features."""
        ids = list(dict.fromkeys(name for pair in ends for name in pair))
        if not ids:
            raise FieldError("", "Without `nodes`, there must be at least one edge.")
        return {"features": np.ones((len(ids), 1)), "node_ids": ids}

    def _ends(self, edges: Sequence[Any], by_id: bool) -> list[list[Any]]:
        found = []
        for position, edge in enumerate(edges):
            if isinstance(edge, dict):
                in_files = self.columns.ends if self.columns else ()
                names = in_files if in_files and in_files[0] in edge else _ENDS
                edge = [edge[name] for name in names if name in edge]
            if not isinstance(edge, list) or len(edge) != 2:
                reason = "This must be [source, target], or an object with those two fields."
                raise FieldError(f"[{position}]", reason)
            names = [self.node_name(x, f"[{position}]", side) for side, x in enumerate(edge)]
            found.append(names if by_id else edge)
        return found

    def _edge_data(self, given: GraphObject, notes: list[str]) -> dict[str, Any]:
        scaling, rows = self._schema.edge_scaling, given.edges or []
        has_columns = any(isinstance(row, dict) and len(row) > len(_ENDS) for row in rows)
        if given.edge_features or given.edge_weights:
            if has_columns:
                raise ValueError(
                    "Give the edges' data in their objects or as arrays, and not both."
                )
            features = _matrix(given.edge_features) if given.edge_features else None
            return {"edge_features": features, "edge_weights": given.edge_weights}
        if not (rows and scaling.num_values):
            if has_columns:
                notes.append("The model was trained without edge data, and passes over it.")
            return {}
        if self.columns is not None:
            table = _typed(self.columns.edges, rows, "edges", notes)
            return edge_data(self.columns.edges, self.columns.weight, table)
        has_weights = any(isinstance(row, dict) and "weight" in row for row in rows)
        return {
            "edge_features": _named(rows, scaling.names) if scaling.num_features else None,
            "edge_weights": cells_of("weight", rows, listed=True) if has_weights else None,
        }

    def sample(self) -> dict[str, Any]:
        """A made-up graph of two nodes."""
        scaling = self._schema.edge_scaling
        if self.columns is None:
            graph: dict[str, Any] = {
                "features": np.eye(2, self._schema.scaling.num_features, dtype=int).tolist(),
                "edges": [[0, 1], [1, 0]],
            }
            if scaling.num_features:
                graph["edge_features"] = [[0] * scaling.num_features] * 2
            return graph | (
                {"edge_weights": [scaling.usual_weight] * 2} if scaling.weighted else {}
            )
        ids = [*self.columns.nodes.ids[:2], "a", "b"][:2]
        row = sample_row(self.columns.nodes.schema)
        edge = dict(zip(_ENDS, ids, strict=True)) | sample_row(self.columns.edges.schema)
        return {"nodes": [{self.id_name: name} | row for name in ids], "edges": [edge]}


def _matrix(rows: Sequence[Any]) -> np.ndarray:
    for position, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise FieldError(f"[{position}]", "Every row must have as many numbers as the first.")
    return np.array(rows)


def _named(rows: Sequence[Any], names: Sequence[str] | None) -> pd.DataFrame:
    """The columns behind a model's named features. "color = red" comes from the column `color`."""
    if not names:
        raise FieldError("", "This model's features have no names. Send them as rows of numbers.")
    is_category = dict(map(column_of, names))
    rows = respelled(rows, is_category)
    table = pd.DataFrame({name: cells_of(name, rows, listed=True) for name in is_category})
    return table.astype({name: "category" for name in table if is_category[name]})


def _typed(
    encoding: NodeFeatures, rows: Sequence[Any], what: str, notes: list[str]
) -> pd.DataFrame:
    values, by_row = read_columns(encoding.schema, rows, listed=True)
    counts = Counter(note for row_notes in by_row for note in row_notes)
    notes += [f"{count:,} of the {what}, {note}" for note, count in counts.items()]
    columns = zip(encoding.schema.columns, values, strict=True)
    return pd.DataFrame({one.name: one.typed(x) for one, x in columns}, range(len(rows)))


def _positions(ends: list[list[Any]], ids: Sequence[Any]) -> np.ndarray:
    places = {name: position for position, name in enumerate(ids)}
    pairs = np.array([[places.get(name, -1) for name in pair] for pair in ends], int).reshape(-1, 2)
    if len(strays := np.flatnonzero((pairs < 0).any(axis=1))):
        raise FieldError(f"[{strays[0]}]", "This edge names a node that the graph does not have.")
    return pairs
