"""How a model reads the features and weights of edges."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx.graphs.graph import Graph
from kerasgx.graphs.named_columns import GraphDataWarning, by_name, united

_SAMPLED_EDGES = 200_000
WEIGHT = "edge weight"


@dataclass(frozen=True)
class EdgeScaling:
    """Scales edge data as `asinh((x - center) / spread)`, since amounts differ a millionfold.

    A weight is read twice. As a factor it says how much of a node's attention an edge gets. That
    cannot tell a lone weight of 5 from one of 1e6, so it is also the last of the features.
    """

    num_features: int = 0
    names: Sequence[str] | None = None
    weighted: bool = False
    center: Sequence[float] = ()
    spread: Sequence[float] = ()
    usual_weight: float = 1.0
    """The weight that becomes a factor of 1, which is that of an added self-loop."""
    needs_weights: bool = False
    """Whether a graph without weights is refused, because no edge had the weight 1 in training."""

    @classmethod
    def fitted(cls, graphs: Sequence[Graph]) -> EdgeScaling:
        """The scaling for these graphs' edges."""
        linked = [graph for graph in graphs if len(graph.edges) and graph.has_edge_data]
        if not linked:
            return cls()
        featured = [graph for graph in linked if graph.edge_features is not None]
        names = united(graph.edge_feature_names for graph in featured)
        width = next((x.edge_features.shape[1] for x in linked if x.edge_features is not None), 0)
        weighted = any(graph.edge_weights is not None for graph in linked)
        plain = cls(len(names) if names else width, names, weighted)
        values = plain.raw([plain.conformed(graph) for graph in graphs])
        needs_weights = weighted and not (values[:, -1] == 1).any()
        values = values[np.random.default_rng(0).permutation(len(values))[:_SAMPLED_EDGES]]
        low, center, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, values.std(axis=0, dtype=float))
        is_flag = np.isin(values, (0, 1)).all(axis=0)
        center, spread = np.where(is_flag, 0, center), np.where(is_flag | (spread == 0), 1, spread)
        positive = values[values[:, -1] > 0, -1]
        usual = float(np.median(positive)) if weighted and len(positive) else 1.0
        return cls(
            plain.num_features,
            names,
            weighted,
            center.tolist(),
            spread.tolist(),
            usual,
            needs_weights,
        )

    @property
    def num_values(self) -> int:
        """How many values an edge has: its features, and its weight."""
        return self.num_features + 1 if self.weighted else self.num_features

    @property
    def width(self) -> int:
        """How many values an edge has once they are scaled, with the weight's factor last."""
        return self.num_values + 1 if self.weighted else self.num_values

    @property
    def value_names(self) -> list[str]:
        names = self.names or [f"edge feature {i}" for i in range(self.num_features)]
        return [*names, WEIGHT] if self.weighted else list(names)

    def conformed(self, graph: Graph) -> Graph:
        """The graph with the edge data that the model takes, and no other."""
        features, weights, changes = graph.edge_features, graph.edge_weights, dict[str, Any]()
        if not len(graph.edges):
            return graph
        if self.weighted and weights is None and self.needs_weights:
            raise ValueError("This model takes `edge_weights`. Received: a graph without them")
        if weights is not None and not self.weighted:
            changes["edge_weights"] = None
        if features is not None and not self.num_features:
            changes["edge_features"] = None
        if changes:
            unread = " and ".join(f"`{name}`" for name in changes)
            message = f"The model was trained without {unread}, and passes over them."
            warnings.warn(message, GraphDataWarning, stacklevel=2)
        names, width = graph.edge_feature_names, 0 if features is None else features.shape[1]
        if self.names and names and features is not None and tuple(self.names) != names:
            changes["edge_features"] = by_name(features, names, self.names, "edge features")
            changes["edge_feature_names"] = self.names
        elif self.num_features and width != self.num_features:
            raise ValueError(
                f"This model takes {self.num_features} `edge_features`. Received: {width}"
            )
        return graph.replace(**changes) if changes else graph

    def raw(self, graphs: Sequence[Graph], rows: Any = slice(None)) -> np.ndarray:
        """The unscaled `(edges, num_values)` of conformed graphs, or of some `rows` of just one."""
        if not self.num_values:
            return np.zeros((sum(len(graph.edges[rows]) for graph in graphs), 0), np.float32)
        linked = [graph for graph in graphs if len(graph.edges)]
        columns = []
        if self.num_features:
            parts = [x.edge_features[rows] for x in linked if x.edge_features is not None]
            columns.append(np.concatenate([np.zeros((0, self.num_features), np.float32), *parts]))
        if self.weighted:
            parts = [
                np.ones(len(x.edges[rows])) if x.edge_weights is None else x.edge_weights[rows]
                for x in linked
            ]
            columns.append(np.concatenate([[], *parts], dtype=np.float32)[:, None])
        return np.hstack(columns)

    def scaled(self, raw: Any, backend: Any = np) -> Any:
        """Scales `raw` values to `(..., width)`. For a tensor, pass Keras's `ops` as backend."""
        if not self.num_values:
            return raw
        center, spread = np.array([self.center, self.spread], np.float32)
        features = backend.arcsinh((raw - center) / spread)
        factors = [raw[..., -1:] / np.float32(self.usual_weight)] if self.weighted else []
        return backend.concatenate([features, *factors], axis=-1)

    def __call__(self, graphs: Sequence[Graph], rows: Any = slice(None)) -> np.ndarray:
        """The scaled values of these graphs' edges, end to end."""
        return self.scaled(self.raw(graphs, rows))

    @property
    def of_a_loop(self) -> np.ndarray:
        """The scaled values of an added self-loop."""
        return (np.arange(self.width) >= self.num_values).astype(np.float32)


NO_EDGE_DATA = EdgeScaling()
