"""Pairs of a graph's nodes, as batches that each hold the whole graph."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from kerasgx.encoders.links import LinkBatch, Rivals
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed
from kerasgx.feeds.node_inputs import whole_graph
from kerasgx.feeds.nodes import MAX_FULL_BATCH_EDGES, graph_contents
from kerasgx.graphs.batching import Edges, join_edges
from kerasgx.graphs.graph import Graph
from kerasgx.graphs.link_schema import LinkSchema
from kerasgx.graphs.links import Pairs, link_keys
from kerasgx.graphs.ranking import Scorer
from kerasgx.layers.operations.sparse_features import Slices
from kerasgx.networks.links import LinkSettings
from kerasgx.splits import hashed
from kerasgx.tasks.labels import Labels
from kerasgx.tasks.links import LINK, NO_LINK
from kerasgx.wording import say

_LINKS_AT_ONCE = 2**17
_VALIDATION_RIVALS, _FEWEST_RIVALS, _MOST_PRODUCTS = 4096, 256, 2**24


def link_batch(schema: LinkSchema, graph: Graph, edges: Edges, training: bool) -> LinkBatch:
    """Returns the tensors of a graph that `schema.graph` has read, with no pairs yet."""
    if len(graph.edges) > MAX_FULL_BATCH_EDGES:
        raise ValueError(
            f"A model of links takes {MAX_FULL_BATCH_EDGES // 2:,} links. "
            f"Received: {len(graph.edges) // 2:,}"
        )
    features = schema.scaling(schema.features_of(graph))
    numbers = schema.per_node(graph, np.arange(graph.num_nodes)).values()
    whole = whole_graph(features, edges, np.zeros((0, 2)), training)
    slices = []
    # Weights that are learned would need a gradient, which the slices do not give.
    if training and not schema.edge_scaling.num_values:
        entries = np.arange(1, len(edges.pairs) + 1), edges.pairs.T[::-1]
        slices = [Slices.from_csr(scipy.sparse.csr_array(entries, (graph.num_nodes,) * 2), "int32")]
    return LinkBatch(
        whole, list(map(tf.constant, numbers)), [], [], tf.nest.map_structure(tf.constant, slices)
    )


class LinkFeed(Feed):
    """Feeds pairs of nodes, one a row. The training links come first, then any validation pairs.

    Args:
        scorer: Runs the network on a graph that `schema.graph` has read.
    """

    def __init__(
        self,
        schema: LinkSchema,
        settings: LinkSettings,
        x: Pairs,
        scorer: Callable[[Graph], Scorer],
    ) -> None:
        self._schema, self._settings, self._given, self._scorer = schema, settings, x, scorer
        self.graph, self.pairs = schema.graph(x.graph), np.vstack([x.pairs, x.held_out, x.unlinked])

    def __len__(self) -> int:
        return len(self.pairs)

    def labelled(
        self, labels: Labels | None, split: str
    ) -> tuple[np.ndarray, Labels | None, np.ndarray]:
        if labels is not None:
            return super().labelled(labels, split)
        count, rows = len(self._given.pairs), np.arange(len(self))
        rows = rows[count:] if split == "validation" else rows[:count]
        is_link = rows < count + len(self._given.held_out)
        return rows, np.where(is_link, LINK, NO_LINK).tolist(), np.ones(len(rows))

    def marks(self, split: str, labels: Labels | None) -> bool:
        return split == "validation" and len(self._given.held_out) > 0

    def keys(self) -> np.ndarray:
        return hashed(link_keys(self.pairs, self.graph))

    def contents(self) -> Iterator[np.ndarray]:
        yield from (*graph_contents(self.graph), self.pairs)

    @cached_property
    def _edges(self) -> Edges:
        return join_edges([self.graph], self._schema.self_loops, self._schema.edge_scaling)

    @cached_property
    def _whole(self) -> LinkBatch:
        return link_batch(self._schema, self.graph, self._edges, training=True)

    @cached_property
    def _is_item(self) -> np.ndarray | None:
        return self._schema.is_item(self.graph)

    def _asking_about(self, pairs: np.ndarray, rivals: np.ndarray | None = None) -> LinkBatch:
        batch = self._whole._replace(graph=self._whole.graph._replace(rows=pairs.astype(np.int32)))
        if rivals is None:
            return batch
        anchors, anchor_of = pairs[:, 0], np.arange(len(pairs))
        if len(self._firsts) < len(pairs):
            anchors, anchor_of = self._firsts, self._place_among_firsts[pairs[:, 0]]
        return batch._replace(rivals=[Rivals(*map(np.int32, (rivals, anchors, anchor_of)))])

    @cached_property
    def _firsts(self) -> np.ndarray:
        """The nodes that can come first in a pair."""
        return np.unique(self.pairs if self._is_item is None else self.pairs[:, 0])

    @cached_property
    def _place_among_firsts(self) -> np.ndarray:
        return np.searchsorted(self._firsts, np.arange(self.graph.num_nodes))

    def _rivals(self, count: int, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count = min(
            count, max(_FEWEST_RIVALS, _MOST_PRODUCTS // min(len(self._firsts), len(pairs)))
        )
        is_item = self._is_item
        nodes = np.arange(self.graph.num_nodes) if is_item is None else np.flatnonzero(is_item)
        return rng.choice(nodes, min(count, len(nodes)), replace=False)

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        batch = [(np.arange(len(rows)), self._asking_about(self.pairs[rows]))]
        return Batches(lambda: batch, 1, None)

    def ranking_batches(self, rows: np.ndarray) -> Batches:
        """Returns a batch to validate by, which ranks these links against fixed random nodes."""
        rivals = self._rivals(_VALIDATION_RIVALS, rows, np.random.default_rng(0))
        batch = [(np.arange(len(rows)), self._asking_about(self.pairs[rows], rivals))]
        return Batches(lambda: batch, 1, None).kept()

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        """Each step hides the links that it learns from, if the settings say so."""
        rng, share = batching.rng, self._settings.hidden_share
        wanted = max(1, round(len(rows) * (share or 1)))
        count = -(-wanted // (batching.batch_size or _LINKS_AT_ONCE))
        keys = link_keys(self.pairs[rows], self.graph)
        order = np.argsort(keys)
        of_edges = link_keys(self._edges.pairs, self.graph)
        # An added self-loop belongs to no link, and so to the place after the last.
        places = np.searchsorted(keys[order], of_edges) % len(rows)
        link_of_edge = np.where(keys[order[places]] == of_edges, order[places], len(rows))

        def step(some: np.ndarray) -> Batch:
            pairs = self.pairs[rows[some]]
            if self._is_item is None:
                some, pairs = np.tile(some, 2), np.vstack([pairs, pairs[:, ::-1]])
            batch = self._asking_about(pairs, self._rivals(self._settings.rivals, pairs, rng))
            if not share:
                return some, batch
            is_shown = np.ones(len(rows) + 1, bool)
            is_shown[some] = False
            return some, batch._replace(shown_edges=[is_shown[link_of_edge]])

        def epoch() -> Iterator[Batch]:
            is_whole = count == 1 and not share
            drawn = np.arange(wanted) if is_whole else rng.permutation(len(rows))
            return map(step, drawn[: wanted // count * count].reshape(count, -1))

        return Batches(epoch, count, None, same_size=True)

    def single_batch(self, rows: np.ndarray) -> Batches:
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        return self.training_batches(rows, Batching(len(rows), True, None, rng))

    def all_batches(self, batch_size: int | None, verbose: bool) -> np.ndarray:
        """The network runs once, however many the pairs are."""
        scores = self._scorer(self.graph).of_pairs(self.pairs)
        return np.stack([np.zeros_like(scores), scores], axis=1)

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        ids = self.graph.node_ids or range(self.graph.num_nodes)
        return {"inputs": self.graph, "pair": [(ids[i], ids[j]) for i, j in self.pairs[rows]]}

    def in_short(self, rows: np.ndarray) -> list[str]:
        return [say(t"{first} and {second}") for first, second in self.asking(rows)["pair"]]

    def identifying(self, rows: np.ndarray) -> dict[str, Any]:
        sources, targets = zip(*self.asking(rows)["pair"], strict=True)
        return {"source": sources, "target": targets}
