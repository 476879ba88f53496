"""The part of a graph that can influence some of its nodes."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kerasgx.graphs.batching import beside_added_loops, ranges
from kerasgx.graphs.edge_scaling import EdgeScaling
from kerasgx.graphs.graph import Graph


class Field(NamedTuple):
    """Part of a graph, as a model sees it."""

    nodes: np.ndarray
    """The nodes' sorted positions in the whole graph."""
    edges: np.ndarray
    """The edges, as pairs of positions in `nodes`."""
    features: np.ndarray
    degrees: np.ndarray
    """The nodes' degrees in the whole graph. Those at the rim have edges that this part lacks."""
    focus: np.ndarray
    """The position in `nodes` of the node that it is about, or those of a pair."""
    edge_rows: np.ndarray
    """The edges' rows in the whole graph."""
    edge_data: np.ndarray


class Reach(NamedTuple):
    """Some nodes of a graph, and edges among them."""

    nodes: np.ndarray
    """The nodes' sorted positions in the whole graph."""
    edges: np.ndarray
    """The edges, as pairs of positions in `nodes`, sorted by target."""
    edge_rows: np.ndarray
    """The edges' rows in the whole graph."""


class EdgeIndex:
    """Finds the edges into a node, among edges sorted by target, however many there are."""

    def __init__(
        self, edges: np.ndarray, num_nodes: int, weights: np.ndarray | None = None
    ) -> None:
        self.edges = edges
        self._counts = np.bincount(edges[:, 1], minlength=num_nodes)
        self._starts = np.cumsum(self._counts) - self._counts
        self._totals = (
            self._counts if weights is None else np.bincount(edges[:, 1], weights, num_nodes)
        )
        self._looped = np.zeros(num_nodes, bool)
        self._looped[edges[edges[:, 0] == edges[:, 1], 0]] = True

    @staticmethod
    def of(graph: Graph) -> EdgeIndex:
        """The index of a graph, which is made once and kept for as long as the graph lives."""
        if graph not in _INDEXES:
            _INDEXES[graph] = EdgeIndex(graph.edges, graph.num_nodes, graph.edge_weights)
        return _INDEXES[graph]

    def degrees(self, nodes: np.ndarray, self_loops: bool, scaling: EdgeScaling) -> np.ndarray:
        """The total of the factors of each node's incoming edges, with any added self-loop."""
        added = self_loops & (~self._looped[nodes] | bool(scaling.width))
        return (self._totals[nodes] / scaling.usual_weight + added).astype(np.float32)

    def rows_into(self, nodes: np.ndarray) -> np.ndarray:
        return ranges(*self.spans(nodes))

    def spans(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's incoming edges start, and how many they are."""
        return self._starts[nodes], self._counts[nodes]

    def part(self, focus: Any, hops: int, self_loops: bool, scaling: EdgeScaling) -> Reach:
        """The `receptive_field` of a node or a pair, or the whole graph if `focus` is None.

        Self-loops that the model replaces with its own are left out.
        """
        if focus is None:
            reach = Reach(np.arange(len(self._counts)), self.edges, np.arange(len(self.edges)))
        else:
            reach = self.receptive_field(np.ravel(focus), hops)
        if not self_loops:
            return reach
        kept = beside_added_loops(reach.edges, bool(scaling.width))
        return Reach(reach.nodes, reach.edges[kept], reach.edge_rows[kept])

    def receptive_field(self, nodes: np.ndarray, hops: int) -> Reach:
        """The nodes and edges that messages to `nodes` pass in `hops` rounds."""
        reached = frontier = np.unique(nodes)
        listening = reached[:0]
        for _ in range(hops):
            if not len(frontier):
                break
            listening = reached
            frontier = np.setdiff1d(self.edges[self.rows_into(frontier), 0], reached)
            reached = np.sort(np.concatenate([reached, frontier]))
        rows = self.rows_into(listening)
        return Reach(reached, self.renumbered(self.edges[rows], reached), rows)

    def renumbered(self, edges: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The edges, with each end replaced by its position in `nodes`."""
        # Only the entries that are written are ever touched, so its size costs nothing.
        numbers = np.empty(len(self._counts), np.int32)
        numbers[nodes] = np.arange(len(nodes))
        return numbers[edges]


_INDEXES: WeakKeyDictionary[Graph, EdgeIndex] = WeakKeyDictionary()
