"""Each node's best new partners, where a pair's score is the product of two rows."""

from typing import Any, NamedTuple

import numpy as np

from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.features import dense
from kerasgx.graphs.graph import Graph
from kerasgx.graphs.neighbourhood import EdgeIndex

_VALUES_AT_ONCE = 2**22
_PAIRS_AT_ONCE = 4096
_RANKED_NODES = 5_000


class Scorer(NamedTuple):
    """The score of the pair (i, j) is `left[i] . right[j]`. The rows may be sparse."""

    left: Any
    right: Any

    def of_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """The score of each of these `(P, 2)` pairs."""
        parts = in_batches(pairs, _PAIRS_AT_ONCE)
        sums = [(self.left[some[:, 0]] * self.right[some[:, 1]]).sum(axis=1) for some in parts]
        return np.concatenate([np.zeros(0, np.float32), *sums])

    def top(
        self, graph: Graph, nodes: np.ndarray, candidates: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each node's `k` best candidates and their scores, as `(nodes, k)` arrays, the best first.

        A node itself and its neighbours in the undirected `graph` come last, with -inf.
        """
        index, k, right = EdgeIndex.of(graph), min(k, len(candidates)), self.right[candidates].T
        places = np.full(graph.num_nodes, -1)
        places[candidates] = np.arange(len(candidates))
        best, scores = np.empty((len(nodes), k), int), np.empty((len(nodes), k), np.float32)
        size = max(1, _VALUES_AT_ONCE // max(1, len(candidates)))
        for rows in in_batches(np.arange(len(nodes) if k else 0), size):
            some, own = nodes[rows], np.arange(len(rows))
            found = dense(self.left[some] @ right)
            owners = np.append(np.repeat(own, index.spans(some)[1]), own)
            known = places[np.append(graph.edges[index.rows_into(some), 0], some)]
            found[owners[known >= 0], known[known >= 0]] = -np.inf
            chosen = np.sort(np.argpartition(found, -k, axis=1)[:, -k:], axis=1)
            order = np.argsort(-found[own[:, None], chosen], axis=1, kind="stable")
            chosen = chosen[own[:, None], order]
            best[rows], scores[rows] = candidates[chosen], found[own[:, None], chosen]
        return best, scores

    def recall(self, graph: Graph, links: np.ndarray, is_item: np.ndarray | None, k: int) -> float:
        """The share of a node's held-out links that are among its top k, averaged over nodes.

        With users and items, it is over users. Of very many nodes it takes a fixed sample.
        """
        links = np.vstack([links, links[:, ::-1]]) if is_item is None else links
        nodes, counts = np.unique(links[:, 0], return_counts=True)
        some = np.random.default_rng(0).permutation(len(nodes))[:_RANKED_NODES]
        candidates = np.arange(graph.num_nodes) if is_item is None else np.flatnonzero(is_item)
        best, _ = self.top(graph, nodes[some], candidates, k)
        size = graph.num_nodes
        hits = np.isin(nodes[some, None] * size + best, links[:, 0] * size + links[:, 1])
        return float(np.mean(hits.sum(axis=1) / counts[some]))
