"""Several graphs as one, and batches cut from them."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b

import numpy as np
import scipy.sparse

from kerasgx.graphs.features import Features, dense
from kerasgx.graphs.graph import Graph
from kerasgx.splits import apart_if_chance

_JITTER = 0.3
# A node, with its matrix products, costs about as much as this many edges.
_EDGES_PER_NODE = 16


def join_features(graphs: Sequence[Graph]) -> Features:
    if not graphs:
        raise ValueError("Expected at least one graph. Received: none")
    if len(widths := {graph.num_features for graph in graphs}) > 1:
        raise ValueError(f"All graphs need the same number of features. Received: {sorted(widths)}")
    parts = [graph.features for graph in graphs]
    if len(parts) == 1:
        return parts[0]
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in parts], "csr")
    return np.concatenate(parts)


def join_edges(graphs: Sequence[Graph], self_loops: bool) -> np.ndarray:
    """The edges of the disjoint union, sorted by target. With `self_loops`, one for each node."""
    sizes = np.array([graph.num_nodes for graph in graphs], np.int32)
    offsets = np.repeat(np.cumsum(sizes) - sizes, [len(graph.edges) for graph in graphs])
    edges = np.concatenate([graph.edges for graph in graphs])
    edges += offsets[:, None].astype(np.int32)
    if not self_loops:
        return edges
    edges, nodes = edges[edges[:, 0] != edges[:, 1]], np.arange(sizes.sum(), dtype=np.int32)
    return np.insert(edges, np.searchsorted(edges[:, 1], nodes), nodes[:, None], axis=0)


def graph_keys(graphs: Sequence[Graph]) -> np.ndarray:
    """A hash of each graph's features and edges, which copies share."""
    contents = (dense(graph.features).tobytes() + graph.edges.tobytes() for graph in graphs)
    digests = b"".join(blake2b(content, digest_size=8).digest() for content in contents)
    return apart_if_chance(np.frombuffer(digests, np.uint64))


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each pair, joined."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


class GraphSet:
    """Graphs stored end to end, from which a batch is cut with no loop over its graphs."""

    def __init__(self, graphs: Sequence[Graph], features: np.ndarray, self_loops: bool) -> None:
        self.features, self.edges = features, join_edges(graphs, self_loops)
        self.node_counts = np.array([graph.num_nodes for graph in graphs])
        bounds = np.concatenate([[0], np.cumsum(self.node_counts)])
        edge_bounds = np.searchsorted(self.edges[:, 1], bounds)
        self.edge_counts = np.diff(edge_bounds)
        self._first_nodes, self._first_edges = bounds[:-1], edge_bounds[:-1]

    def batch(self, rows: np.ndarray, spare: tuple[int, int] = (0, 0)) -> dict[str, np.ndarray]:
        """The graphs at `rows` as one. `spare` nodes and edges make up one more, last graph."""
        nodes, edges = self.node_counts[rows], self.edge_counts[rows]
        shifts = np.repeat(np.cumsum(nodes) - nodes - self._first_nodes[rows], edges)
        pairs = self.edges.take(ranges(self._first_edges[rows], edges), axis=0) + shifts[:, None]
        features = self.features.take(ranges(self._first_nodes[rows], nodes), axis=0)
        # Spread out, because a chain of updates to one node is slow.
        loops = nodes.sum() + np.arange(spare[1]) * spare[0] // max(1, spare[1])
        return {
            "features": np.concatenate(
                [features, np.zeros((spare[0], features.shape[1]), "float32")]
            ),
            "sources": np.concatenate([pairs[:, 0], loops], dtype=np.int32),
            "targets": np.concatenate([pairs[:, 1], loops], dtype=np.int32),
            "graph_ids": np.repeat(np.arange(len(rows) + 1, dtype=np.int32), [*nodes, spare[0]]),
            "node_counts": nodes.astype(np.int32),
        }


class EvenBatches:
    """Random batches that are padded to the same size, because XLA compiles for each size.

    Each batch takes one graph in a round, the most unusual sizes first, and the fullest batch takes
    the smallest. So the totals are close, and padding is small.
    """

    def __init__(
        self, graphs: GraphSet, rows: np.ndarray, batch_size: int, rng: np.random.Generator
    ) -> None:
        self._graphs, self._rows, self._rng = graphs, rows, rng
        self._batch_size = min(batch_size, len(rows))
        self._counts = np.stack([graphs.node_counts, graphs.edge_counts], axis=1)
        # A fixed sample, so that the same graphs give the same size in every call to `fit`.
        sample = np.random.default_rng(0)
        totals = np.concatenate([self._counts[self._draw(sample)].sum(axis=1) for _ in range(10)])
        usual = np.minimum(1.03 * totals.max(axis=0), 1.5 * np.median(totals, axis=0))
        self._capacity = usual.astype(int) + 2

    def __len__(self) -> int:
        return -(-len(self._rows) // self._batch_size)

    def __iter__(self) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """One epoch of (rows, batch)."""
        for rows in self._draw(self._rng):
            needed, capacity = self._counts[rows].sum(axis=0), self._capacity
            while (needed >= capacity).any():
                capacity = 2 * capacity
            nodes, edges = capacity - needed
            yield rows, self._graphs.batch(rows, (nodes, edges))

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        rows = np.resize(rng.permutation(self._rows), len(self) * self._batch_size)
        costs = self._counts[rows] @ (_EDGES_PER_NODE, 1)
        excess = costs - costs.mean()
        unusual = np.abs(excess) * rng.uniform(1 - _JITTER, 1 + _JITTER, len(rows))
        rounds = np.argsort(-unusual, kind="stable").reshape(self._batch_size, -1)
        totals = np.zeros(len(self))
        for in_round in rounds:
            in_round[np.argsort(-totals)] = in_round[np.argsort(excess[in_round])]
            totals += excess[in_round]
        return rng.permutation(rows[rounds.T])
