"""An explanation of one graph, or of one of its nodes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results import graph_pictures
from kerasgx.attribution.results.explanation import Explanation, Reading, ScoreFields, ranked_frame
from kerasgx.files import PathLike
from kerasgx.graphs import Graph
from kerasgx.graphs.neighbourhood import Reach
from kerasgx.graphs.schema import Example, GraphSchema
from kerasgx.wording import say

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class GraphExplanation(Explanation):
    """Scores for the part of a graph that can influence a prediction.

    `scores`, `delta` and `steps` are the edges'. The nodes' scores answer another question, with
    another baseline, and add up to `node_delta`. So do those of the edges' features, to
    `edge_feature_delta`. `converged` is for all.

    Example:
        >>> graph = gx.Graph([[1], [2], [3]], [(0, 1), (2, 1)], ["a", "b", "a"])
        >>> why = gx.explain(gx.models.NodeClassifier.from_data(graph, "gcn"), graph, node=1)
        >>> why.names, why.node_scores.shape
        (['0 → 1', '2 → 1'], (3,))
    """

    graph: Graph
    node: int | None
    """The explained node's position, or None for a pair or the whole graph."""
    nodes: np.ndarray
    """The positions of the scored nodes, sorted."""
    edges: np.ndarray
    """`(E, 2)` positions of (source, target). Parallel edges each have a row."""
    node_scores: np.ndarray
    feature_scores: np.ndarray | None
    """The `(nodes, features)` scores of a gradient method. Its rows add up to `node_scores`."""
    node_delta: float | None
    feature_names: Sequence[str] | None = None
    pair: tuple[int, int] | None = None
    """The positions of the two ends of an explained link."""
    edge_values: np.ndarray | None = None
    """`(E, edge_feature_names)`: the edges' features and weights, if the model reads any."""
    edge_feature_names: Sequence[str] = ()
    edge_feature_scores: np.ndarray | None = None
    """A score for each of `edge_values`, for the gradient methods."""
    edge_feature_delta: float | None = None
    feature_baseline: str = "at their baseline"
    """What the nodes' features are compared with, in words."""
    is_undirected: bool = False
    """Whether each of `edges` stands for both directions."""

    @classmethod
    def of(
        cls,
        schema: GraphSchema,
        example: Example,
        reach: Reach,
        of_edges: ScoreFields,
        of_nodes: ScoreFields,
        of_values: ScoreFields | None,
    ) -> GraphExplanation:
        """Joins the scores of edges, nodes and edge values, for a model from `gx.models`."""
        (graph, focus), scores, scaling = example, of_nodes["scores"], schema.edge_scaling
        checks = [one.get("converged") for one in (of_edges, of_nodes, of_values) if one]
        of_edges["converged"] = None if None in checks else all(checks)
        is_standard = schema.scaling.method == "standard"
        return cls(
            graph,
            None if isinstance(focus, tuple) else focus,
            reach.nodes,
            reach.nodes[reach.edges],
            scores.sum(axis=1) if scores.ndim == 2 else scores,
            scores if scores.ndim == 2 else None,
            of_nodes.get("delta"),
            schema.scored_features(graph),
            focus if isinstance(focus, tuple) else None,
            scaling.raw([graph], reach.edge_rows) if scaling.num_values else None,
            scaling.value_names,
            None if of_values is None else of_values["scores"],
            None if of_values is None else of_values.get("delta"),
            "average or absent" if is_standard else "at 0",
            **of_edges,
        )

    @property
    def example(self) -> Example:
        return self.graph, self.pair or self.node

    @property
    def title(self) -> str:
        if self.pair is not None:
            first, second = self.ids(self.pair)
            return say(t"{first} and {second}")
        return (
            self.graph.smiles or ""
            if self.node is None
            else say(t"Node {self.ids([self.node])[0]}")
        )

    @property
    def edge_scores(self) -> np.ndarray:
        """Another name for `scores`."""
        return self.scores

    @property
    def names(self) -> list[str]:
        sign, ends = "—" if self.is_undirected else "→", map(self.ids, self.edges.T)
        return [f"{source} {sign} {target}" for source, target in zip(*ends, strict=True)]

    def undirected(self) -> GraphExplanation:
        """A copy in which an edge and its reverse are one, with the sum of their scores.

        Parallel edges stay apart if their values differ.
        """
        values = np.zeros((len(self.edges), 0)) if self.edge_values is None else self.edge_values
        rows = np.column_stack([np.sort(self.edges, axis=1), values])
        _, firsts, owners = np.unique(rows, return_index=True, return_inverse=True, axis=0)

        def summed(scores: np.ndarray) -> np.ndarray:
            totals = np.zeros((len(firsts), *scores.shape[1:]))
            np.add.at(totals, owners, scores)
            return totals

        of_values = self.edge_feature_scores
        return replace(
            self,
            edges=np.sort(self.edges[firsts], axis=1),
            scores=summed(self.scores),
            edge_values=None if self.edge_values is None else values[firsts],
            edge_feature_scores=None if of_values is None else summed(of_values),
            is_undirected=True,
        )

    def within(self, edges: np.ndarray) -> np.ndarray:
        """Whether each scored edge is one of these (source, target) rows."""
        marked = set(map(tuple, np.asarray(edges).tolist()))
        return np.array([tuple(edge) in marked for edge in self.edges.tolist()], bool)

    def contributions(self) -> list[tuple[str, float]]:
        totals = _totals(self.feature_scores, self.method)
        names = self.feature_names or [f"feature {i}" for i in range(len(totals))]
        if self.edge_feature_scores is not None:
            names = [*names, *self.edge_feature_names]
            totals = np.append(totals, self.edge_feature_scores.sum(axis=0))
        return [(names[i], float(totals[i])) for i in np.flatnonzero(totals).tolist()]

    def readings(self) -> list[Reading]:
        """Each feature's total score, with its amount at the node or edge where it counts most."""
        amounts: dict[str, float] = {}
        if self.feature_scores is not None and self.feature_scores.size:
            scores, features = self.feature_scores, self.graph.features
            columns = np.flatnonzero(scores.any(axis=0)[: features.shape[1]])
            nodes = self.nodes[np.abs(scores[:, columns]).argmax(axis=0)]
            names = self.feature_names or [f"feature {i}" for i in range(scores.shape[1])]
            values = np.ravel(features[nodes, columns]).tolist() if len(columns) else []
            amounts |= zip([names[i] for i in columns.tolist()], values, strict=True)
        if (
            self.edge_values is not None
            and self.edge_feature_scores is not None
            and len(self.edges)
        ):
            rows = np.abs(self.edge_feature_scores).argmax(axis=0)
            amounts |= zip(
                self.edge_feature_names, self.edge_values[rows].diagonal().tolist(), strict=True
            )
        return [Reading(name, name, amounts.get(name), x) for name, x in self.contributions()]

    def to_frame(self, kind: str = "edges") -> pd.DataFrame:
        """A table of the scores of `"edges"`, `"nodes"`, `"features"` or `"edge_features"`."""
        if kind == "edges":
            return super().to_frame()
        if kind == "nodes":
            return ranked_frame({"node": self.ids(self.nodes)}, self.node_scores)
        if kind == "features":
            totals = _totals(self.feature_scores, self.method)
            is_named = self.graph.feature_names or self.pair or self.source is not None
            names = self.feature_names if is_named and self.feature_names else range(len(totals))
            return ranked_frame({"feature": names}, totals)
        if kind == "edge_features" and self.edge_feature_names:
            totals = _totals(self.edge_feature_scores, self.method)
            return ranked_frame({"feature": self.edge_feature_names}, totals)
        raise ValueError(
            "`kind` must be 'edges', 'nodes', 'features' or, if the model reads any, "
            f"'edge_features'. Received: {kind=}"
        )

    def to_dict(self) -> dict[str, Any]:
        about: dict[str, Any] = {"node": None if self.node is None else self.ids([self.node])[0]}
        if self.pair is not None:
            about = {"pair": self.ids(self.pair)}
        pairs = zip(self.ids(self.nodes), self.node_scores.tolist(), strict=True)
        nodes = [{"node": name, "score": score} for name, score in pairs]
        about |= super().to_dict() | {"node_delta": self.node_delta, "node_scores": nodes}
        if self.feature_scores is not None:
            about["feature_scores"] = [{"feature": k, "score": x} for k, x in self.contributions()]
        return about

    def draw(
        self,
        path: PathLike | None = None,
        node_labels: Sequence[Any] | None = None,
        *,
        coordinates: ArrayLike | Mapping[Hashable, Sequence[float]] | None = None,
    ) -> Any:
        """The edges that carry the score, and the deciding features. RDKit draws a molecule.

        Args:
            path: Where to save it: .svg, .png or .pdf, or except for a molecule .dot.
            node_labels: One for each node of the graph; by default its id and any known label.
            coordinates: `(N, 2)` places of the graph's nodes, or a dict of them by id.
        """
        is_plain = node_labels is None and coordinates is None and not str(path).endswith(".dot")
        if is_plain:
            return drawing.saved(self._picture(self._caption()), path)
        picture = graph_pictures.of_graph(self, self._caption(), node_labels, coordinates)
        return drawing.saved(picture, path)

    def _picture(self, caption: drawing.Caption) -> Any:
        if self.graph.smiles and self.node is None and self.pair is None:
            return graph_pictures.of_molecule(self, caption)
        return graph_pictures.of_graph(self, caption, None, None)

    def _html(self) -> str:
        caption = self._caption()
        picture = self._picture(replace(caption, check="", converged=True)).to_svg()
        check = drawing.fragment("check", caption=caption)
        return f'<div style="overflow-x:auto">{picture}</div>{check}'

    def _drawing(self) -> Any:
        return self.draw()

    def _describe(self) -> dict[str, Any]:
        ends = {"source": self.ids(self.edges[:, 0]), "target": self.ids(self.edges[:, 1])}
        if self.edge_values is None:
            return ends
        names = [f"edge {x}" if x in _COLUMNS else x for x in self.edge_feature_names]
        return ends | dict(zip(names, self.edge_values.T, strict=True))

    def ids(self, positions: Any) -> list[Any]:
        """The ids of the graph's nodes at these positions, or the positions if it has none."""
        ids = self.graph.node_ids
        return np.asarray(positions).tolist() if ids is None else [ids[i] for i in positions]


_COLUMNS = ("source", "target", "weight", "score", "rank", "normalized", "highlighted")


def _totals(scores: np.ndarray | None, method: str) -> np.ndarray:
    if scores is None:
        raise ValueError(f"Features are scored by the gradient methods, not by {method}.")
    return scores.sum(axis=0)
