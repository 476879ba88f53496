"""The part of a graph that can influence some of its nodes."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kerasgx.graphs.batching import ranges
from kerasgx.graphs.graph import Graph


class Field(NamedTuple):
    """Part of a graph, as a model sees it."""

    nodes: np.ndarray
    """Their sorted positions in the whole graph."""
    edges: np.ndarray
    """Between positions in `nodes`."""
    features: np.ndarray
    degrees: np.ndarray
    """In the whole graph: the nodes at the rim have edges that this part lacks."""
    focus: int
    """The position in `nodes` of the node that it is about."""


class EdgeIndex:
    """Finds the edges into a node, among edges sorted by target, however many there are."""

    def __init__(self, edges: np.ndarray, num_nodes: int) -> None:
        self.edges = edges
        self._counts = np.bincount(edges[:, 1], minlength=num_nodes)
        self._starts = np.cumsum(self._counts) - self._counts
        self._looped = np.zeros(num_nodes, bool)
        self._looped[edges[edges[:, 0] == edges[:, 1], 0]] = True

    @staticmethod
    def of(graph: Graph) -> "EdgeIndex":
        """Made once, and kept for as long as the graph lives."""
        if graph not in _INDEXES:
            _INDEXES[graph] = EdgeIndex(graph.edges, graph.num_nodes)
        return _INDEXES[graph]

    def degrees(self, nodes: np.ndarray, self_loops: bool) -> np.ndarray:
        return (self._counts[nodes] + (self_loops & ~self._looped[nodes])).astype(np.float32)

    def into(self, nodes: np.ndarray) -> np.ndarray:
        return self.edges[ranges(*self.spans(nodes))]

    def spans(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's incoming edges start, and how many they are."""
        return self._starts[nodes], self._counts[nodes]

    def part(self, node: int | None, hops: int, self_loops: bool) -> tuple[np.ndarray, np.ndarray]:
        """A node's `receptive_field`, or with None all; less the loops that a model adds anyway."""
        if node is None:
            nodes, edges = np.arange(len(self._counts)), self.edges
        else:
            nodes, edges = self.receptive_field(np.array([node]), hops)
        return nodes, edges[edges[:, 0] != edges[:, 1]] if self_loops else edges

    def receptive_field(self, nodes: np.ndarray, hops: int) -> tuple[np.ndarray, np.ndarray]:
        """(sorted nodes, renumbered edges) that messages to `nodes` pass in `hops` rounds."""
        reached = frontier = np.unique(nodes)
        listening = reached[:0]
        for _ in range(hops):
            if not len(frontier):
                break
            listening = reached
            frontier = np.setdiff1d(self.into(frontier)[:, 0], reached)
            reached = np.sort(np.concatenate([reached, frontier]))
        return reached, self.renumbered(self.into(listening), reached)

    def renumbered(self, edges: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """`edges` between positions in `nodes`."""
        # Only the entries that are written are ever touched, so its size costs nothing.
        numbers = np.empty(len(self._counts), np.int32)
        numbers[nodes] = np.arange(len(nodes))
        return numbers[edges]


_INDEXES: WeakKeyDictionary[Graph, EdgeIndex] = WeakKeyDictionary()
