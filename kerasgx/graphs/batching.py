"""Several graphs as one, and batches cut from them."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import scipy.sparse

from kerasgx.graphs.edge_scaling import NO_EDGE_DATA, EdgeScaling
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


class Edges(NamedTuple):
    """(source, target) rows sorted by target, and any scaled values of theirs."""

    pairs: np.ndarray
    data: np.ndarray

    def take(self, rows: np.ndarray) -> Edges:
        return Edges(self.pairs[rows], self.data[rows])

    def with_loops(self, nodes: np.ndarray, values: np.ndarray) -> Edges:
        """These edges, and an added self-loop with these `values` for each of the sorted nodes."""
        pairs, data = self.take(beside_added_loops(self.pairs, bool(len(values))))
        at = np.searchsorted(pairs[:, 1], nodes)
        return Edges(np.insert(pairs, at, nodes[:, None], 0), np.insert(data, at, values, 0))


def beside_added_loops(pairs: np.ndarray, have_data: bool) -> np.ndarray:
    """Marks the edges that stay where a model adds self-loops: those replace any without data."""
    return (pairs[:, 0] != pairs[:, 1]) | have_data


def join_edges(
    graphs: Sequence[Graph], self_loops: bool, scaling: EdgeScaling = NO_EDGE_DATA
) -> Edges:
    """The edges of the disjoint union. With `self_loops`, one is added for each node."""
    sizes = np.array([graph.num_nodes for graph in graphs], np.int32)
    parts = [graph.edges for graph in graphs]
    pairs = np.concatenate(parts)
    pairs += np.repeat(np.cumsum(sizes, dtype=np.int32) - sizes, list(map(len, parts)))[:, None]
    edges = Edges(pairs, scaling(graphs) if scaling.width else np.zeros((len(pairs), 0), "float32"))
    nodes = np.arange(sizes.sum(), dtype=np.int32)
    return edges.with_loops(nodes, scaling.of_a_loop) if self_loops else edges


def graph_keys(graphs: Sequence[Graph]) -> np.ndarray:
    """A hash of each graph's features and edges, which copies share."""
    digests = b"".join(blake2b(_content(graph), digest_size=8).digest() for graph in graphs)
    return apart_if_chance(np.frombuffer(digests, np.uint64))


def _content(graph: Graph) -> bytes:
    if graph.smiles is not None:
        from kerasgx.graphs.molecules import canonical

        return canonical(graph.smiles).encode()
    arrays = dense(graph.features), graph.edges, graph.edge_features, graph.edge_weights
    return b"".join(array.tobytes() for array in arrays if array is not None)


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(start, start + size)` for each pair, joined."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


class GraphSet:
    """Graphs stored end to end, from which a batch is cut with no loop over its graphs."""

    def __init__(self, graphs: Sequence[Graph], features: np.ndarray, edges: Edges) -> None:
        self.features, (self.edges, self.edge_data) = features, edges
        self.node_counts = np.array([graph.num_nodes for graph in graphs])
        bounds = np.concatenate([[0], np.cumsum(self.node_counts)])
        edge_bounds = np.searchsorted(self.edges[:, 1], bounds)
        self.edge_counts = np.diff(edge_bounds)
        self._first_nodes, self._first_edges = bounds[:-1], edge_bounds[:-1]

    def batch(self, rows: np.ndarray, spare: tuple[int, int] = (0, 0)) -> dict[str, np.ndarray]:
        """The graphs at `rows` as one. `spare` nodes and edges make up one more, last graph."""
        nodes, edges = self.node_counts[rows], self.edge_counts[rows]
        shifts = np.repeat(np.cumsum(nodes) - nodes - self._first_nodes[rows], edges)
        edge_rows = ranges(self._first_edges[rows], edges)
        pairs = self.edges.take(edge_rows, axis=0) + shifts[:, None]
        features = self.features.take(ranges(self._first_nodes[rows], nodes), axis=0)
        # Spread out, because a chain of updates to one node is slow.
        loops = nodes.sum() + np.arange(spare[1]) * spare[0] // max(1, spare[1])
        return {
            "features": _with_zeros(features, spare[0]),
            "sources": np.concatenate([pairs[:, 0], loops], dtype=np.int32),
            "targets": np.concatenate([pairs[:, 1], loops], dtype=np.int32),
            "edge_data": _with_zeros(self.edge_data.take(edge_rows, axis=0), spare[1]),
            "graph_ids": np.repeat(np.arange(len(rows) + 1, dtype=np.int32), [*nodes, spare[0]]),
            "node_counts": nodes.astype(np.int32),
        }

    def packed(self, nodes: int, edges: int, graphs: int) -> list[np.ndarray]:
        """Cuts all rows, in order, into runs that have at most `graphs` graphs.

        A run has fewer nodes than `nodes` and fewer edges than `edges`, as each graph alone must.
        """
        ends = [
            np.append(self._first_nodes, len(self.features)),
            np.append(self._first_edges, len(self.edges)),
        ]
        runs, start = [], 0
        while start < len(self.node_counts):
            fitting = (
                np.searchsorted(x, x[start] + most) - 1
                for x, most in zip(ends, (nodes, edges), strict=True)
            )
            end = min(start + graphs, *fitting)
            runs.append(np.arange(start, end))
            start = end
        return runs

    def filled(
        self, rows: np.ndarray, nodes: int, edges: int, graphs: int
    ) -> dict[str, np.ndarray]:
        """A run from `packed` as a batch, padded to just this many nodes, edges and graphs."""
        spare = nodes - self.node_counts[rows].sum(), edges - self.edge_counts[rows].sum()
        batch = self.batch(rows, spare)
        return batch | {"node_counts": np.pad(batch["node_counts"], (0, graphs - len(rows)))}


def _with_zeros(rows: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([rows, np.zeros((count, rows.shape[1]), rows.dtype)]) if count else rows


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
        """Yields the rows and the arrays of each batch of one epoch."""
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
