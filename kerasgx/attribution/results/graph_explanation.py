"""An explanation of one graph, or of one of its nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation, ranked_frame
from kerasgx.files import PathLike
from kerasgx.graphs import Graph

if TYPE_CHECKING:
    import pandas as pd
from kerasgx.tasks.regression import significant


@dataclass(frozen=True, eq=False, repr=False)
class GraphExplanation(Explanation):
    """Scores for the part of a graph that can influence a prediction.

    `scores`, `delta` and `steps` are the edges'. The nodes' scores answer another question, with
    another baseline, and add up to `node_delta`. `converged` is for both.

    Example:
        >>> graph = gx.Graph([[1], [2], [3]], [(0, 1), (2, 1)], ["a", "b", "a"])
        >>> why = gx.explain(gx.models.NodeClassifier.from_data(graph, "gcn"), graph, node=1)
        >>> why.names, why.node_scores.shape
        (['0 → 1', '2 → 1'], (3,))
    """

    graph: Graph
    node: int | None
    """The explained node's position, or None for the whole graph."""
    nodes: np.ndarray
    """The positions of the scored nodes, sorted."""
    edges: np.ndarray
    """`(E, 2)` positions of (source, target)."""
    node_scores: np.ndarray
    feature_scores: np.ndarray | None
    """`(nodes, features)`, for the gradient methods. Its rows add up to `node_scores`."""
    node_delta: float | None
    feature_names: Sequence[str] | None = None

    @property
    def example(self) -> tuple[Graph, int | None]:
        return self.graph, self.node

    @property
    def title(self) -> str:
        return "" if self.node is None else f"Node {self._ids(np.array([self.node]))[0]}"

    @property
    def edge_scores(self) -> np.ndarray:
        """Another name for `scores`."""
        return self.scores

    @property
    def names(self) -> list[str]:
        return [
            f"{source} → {target}"
            for source, target in zip(*self._describe().values(), strict=True)
        ]

    def undirected(self) -> GraphExplanation:
        """A copy in which an edge and its reverse are one, with the sum of their scores."""
        pairs, owners = np.unique(np.sort(self.edges, axis=1), axis=0, return_inverse=True)
        return replace(self, edges=pairs, scores=np.bincount(owners, self.scores))

    def within(self, edges: np.ndarray) -> np.ndarray:
        """Whether each scored edge is one of these (source, target) rows."""
        marked = set(map(tuple, np.asarray(edges).tolist()))
        return np.array([tuple(edge) in marked for edge in self.edges.tolist()], bool)

    def contributions(self) -> list[tuple[str, float]]:
        totals = self._feature_totals()
        names = self.feature_names or [f"feature {i}" for i in range(len(totals))]
        return [(names[i], float(totals[i])) for i in np.flatnonzero(totals).tolist()]

    def to_frame(self, kind: str = "edges") -> pd.DataFrame:
        """As for any explanation, with one row for each of `"edges"`, `"nodes"` or `"features"`."""
        if kind == "edges":
            return super().to_frame()
        if kind == "nodes":
            return ranked_frame({"node": self._ids(self.nodes)}, self.node_scores)
        if kind == "features":
            names = self.feature_names or range(self.graph.num_features)
            return ranked_frame({"feature": names}, self._feature_totals())
        raise ValueError(f"`kind` must be 'edges', 'nodes' or 'features'. Received: {kind=}")

    def to_dict(self) -> dict[str, Any]:
        node = None if self.node is None else self._ids(np.array([self.node]))[0]
        pairs = zip(self._ids(self.nodes), self.node_scores.tolist(), strict=True)
        nodes = [{"node": name, "score": score} for name, score in pairs]
        return (
            {"node": node}
            | super().to_dict()
            | {"node_delta": self.node_delta, "node_scores": nodes}
        )

    def draw(
        self, path: PathLike | None = None, node_labels: Sequence[Any] | None = None
    ) -> drawing.Picture:
        """`node_labels` has one for each node of the graph; by default its id and its class."""
        return drawing.saved(self._drawing(node_labels), path)

    def _drawing(self, node_labels: Sequence[Any] | None = None) -> drawing.Picture:
        if node_labels is None:
            classes = self.graph.labels
            labels = [
                f"{name}"
                if classes is None or classes[i] is None
                else f"{name}\n{_worded(classes[i])}"
                for i, name in zip(self.nodes, self._ids(self.nodes), strict=True)
            ]
        else:
            drawing.check_count("node_labels", len(node_labels), self.graph.num_nodes, "nodes")
            labels = [str(node_labels[i]) for i in self.nodes]
        focus = None if self.node is None else int(np.searchsorted(self.nodes, self.node))
        edges = np.searchsorted(self.nodes, self.edges)
        return drawing.neighbourhood(
            labels, self.node_scores, edges, self.scores, focus, self._caption()
        )

    def _describe(self) -> dict[str, Any]:
        return {"source": self._ids(self.edges[:, 0]), "target": self._ids(self.edges[:, 1])}

    def _ids(self, positions: np.ndarray) -> list[Any]:
        ids = self.graph.node_ids
        return positions.tolist() if ids is None else [ids[i] for i in positions]

    def _feature_totals(self) -> np.ndarray:
        if self.feature_scores is None:
            raise ValueError(f"Features are scored by the gradient methods, not by {self.method}.")
        return self.feature_scores.sum(axis=0)


def _worded(label: Any) -> str:
    """A node's class, labels or values, short enough for a picture."""
    if isinstance(label, tuple):
        return ", ".join("?" if part is None else _worded(part) for part in label)
    return significant(label) if isinstance(label, float) else str(label)
