"""The columns of a graph's nodes and edges, which are read and encoded as a table's are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from kerasgx.graphs.features import Features as Matrix
from kerasgx.graphs.features import dense
from kerasgx.graphs.schema import GraphSchema
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tables.columns import Limits
from kerasgx.tables.features import Features
from kerasgx.tables.schema import MAX_ONE_HOT, TableSchema, safe_names

_SPARSE_FROM = 64
_OTHER_INPUTS = (
    *("features", "edge_features", "edge_weights"),
    *("sources", "targets", "num_nodes", "num_edges", "node"),
)


@dataclass(frozen=True)
class NodeFeatures:
    """The columns of a file of nodes or of edges, which are read and encoded as a table's are."""

    schema: TableSchema
    ids: Sequence[str] = ()
    """The nodes that each have a feature of their own, because no column gives one."""
    fills: Sequence[float] = ()
    """For each feature, what a missing value counts as."""

    @classmethod
    def of(
        cls,
        schema: TableSchema,
        table: pd.DataFrame,
        ids: Sequence[str] = (),
        most: int = MAX_ONE_HOT,
    ) -> Self:
        """Learns the encoding of a table's columns.

        With no usable column, each of `ids` gets a feature, or else all nodes share one.

        Args:
            most: How many categories a column may keep.
        """
        schema = schema.learned(table, Limits(MIN_EXAMPLES, most))
        features = Features(schema.columns)
        if not features.names:
            return cls(TableSchema([], schema.left_out), ids)
        means, _ = features.moments(features.signals_of_arrays(schema.to_arrays(table, None)))
        return cls(schema, fills=(means * features.is_measure).tolist())

    @property
    def normalize(self) -> str:
        """The `normalize` option that suits these features.

        Categories make features sparse, but amounts beside them are not counts of words.
        """
        columns = self.schema.columns
        are_counts = all(one.kind == "number" and not one.has_missing for one in columns)
        are_flags = all(one.kind == "category" for one in columns)
        return "auto" if are_counts or are_flags else "standard"

    @property
    def names(self) -> list[str] | None:
        """The features' names, if they come from columns."""
        return Features(self.schema.columns).names if self.schema.columns else None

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


def edge_data(features: NodeFeatures, weight: str | None, table: pd.DataFrame) -> dict[str, Any]:
    """The arguments of a `Graph` for the typed columns of its edges."""
    values = pd.DataFrame(dense(features(table, None)), columns=features.names)
    weights = values.pop(weight).to_numpy() if weight else None
    return {
        "edge_weights": weights,
        "edge_features": values.to_numpy() if values.shape[1] else None,
        "edge_feature_names": list(values) or None,
    }


@dataclass(frozen=True)
class GraphColumns:
    """How the files of a model's training became a graph."""

    nodes: NodeFeatures
    edges: NodeFeatures
    weight: str | None
    node_id: str | None
    directed: bool
    ends: Sequence[str]
    """The columns that named the two nodes of each link, if the model predicts links."""
    prefixes: Sequence[str]
    """What tells a user from an item that has the same id."""

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Reads a `GraphSchema`'s `columns`, whose keys are those of run.json."""
        edges = config.get("edge_columns")
        return cls(
            NodeFeatures.from_config(config["features"]),
            NodeFeatures.from_config(edges) if edges else NodeFeatures(TableSchema([])),
            edges["weight"] if edges else None,
            config.get("id"),
            config.get("directed", False),
            config.get("ends", ()),
            config.get("prefixes", ("", "")),
        )

    @property
    def input_names(self) -> tuple[list[str], list[str]]:
        """What an export calls the nodes' columns, and the edges'."""
        nodes = [column.name for column in self.nodes.schema.columns]
        edges = [f"edge_{column.name}" for column in self.edges.schema.columns]
        names = safe_names(nodes + edges, "column", _OTHER_INPUTS)
        return names[: len(nodes)], names[len(nodes) :]

    @property
    def replaced(self) -> list[str]:
        """The inputs of an export that these columns replace."""
        of_nodes = ["features"] if self.nodes.schema.columns else []
        return of_nodes + (["edge_features", "edge_weights"] if self.edges.schema.columns else [])


def raw_columns(schema: GraphSchema) -> GraphColumns | None:
    """The columns that an export takes as they are, if any.

    A model of links takes none, because it needs the nodes' ids, which only the server reads.
    """
    if schema.columns is None or schema.focus_name == "pair":
        return None
    columns = GraphColumns.from_config(schema.columns)
    return columns if columns.replaced else None
