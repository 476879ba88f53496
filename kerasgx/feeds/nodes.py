"""The nodes of a graph: which count for what, and the batches in which they reach a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kerasgx.feeds.feed import Batches, Batching, Fanout, Feed
from kerasgx.feeds.node_blocks import read_fanout, sampled_batches
from kerasgx.feeds.node_inputs import NodeInputs
from kerasgx.graphs import Graph
from kerasgx.graphs.graph import SPLITS
from kerasgx.layers.checks import MAX_DENSE_VALUES, check_choice
from kerasgx.splits import hashed
from kerasgx.tasks.labels import Labels
from kerasgx.wording import say

MAX_FULL_BATCH_EDGES = 15_000_000
_SAMPLED_NODES, _BLOCK_NODES = 512, 4096
_BLOCK_VALUES, _SMALLEST_BLOCK = 2**28, 8
_FEWEST_EPOCHS, _LEAST_PATIENCE = 10, 2


def node_weights(graphs: Sequence[Graph], split: str) -> np.ndarray:
    """Each node's weight in a split; 0 if it has no label.

    With no `train_mask`, the nodes that no other mask marks are for training.
    """
    check_choice("split", split, SPLITS)
    parts = []
    for graph in graphs:
        masks = {name: getattr(graph, f"{name}_mask") for name in SPLITS}
        mask = masks[split]
        if mask is None and split == "train":
            mask = sum(other > 0 for other in masks.values() if other is not None) == 0
        parts.append(graph.labelled * (0 if mask is None else mask))
    return np.concatenate(parts, dtype=np.float32)


def node_labels(graphs: Sequence[Graph]) -> np.ndarray:
    """Each node's label, or None."""
    return np.concatenate(
        [np.full(g.num_nodes, None) if g.labels is None else g.labels for g in graphs]
    )


def graph_contents(graph: Graph) -> list[np.ndarray]:
    """Arrays that together tell this graph's features and edges from any others."""
    x, of_edges = graph.features, (graph.edges, graph.edge_features, graph.edge_weights)
    of_nodes = [x] if isinstance(x, np.ndarray) else [x.data, x.indices, x.indptr]
    return [*of_nodes, *(array for array in of_edges if array is not None)]


class NodeFeed(Feed):
    """One graph or several, with a row for each node. Their masks say which rows count."""

    def __init__(self, inputs: NodeInputs, graphs: list[Graph]) -> None:
        inputs.check_size(graphs)
        self._inputs, self.graphs = inputs, graphs

    def __len__(self) -> int:
        return sum(graph.num_nodes for graph in self.graphs)

    def labelled(
        self, labels: Labels | None, split: str
    ) -> tuple[np.ndarray, Labels | None, np.ndarray]:
        """Only the labels of the split are read. With no masks at all, every one counts."""
        graphs = self._with(labels)
        unsplit = all(getattr(g, f"{name}_mask") is None for g in graphs for name in SPLITS)
        weights = node_weights(graphs, "train" if unsplit and split in SPLITS else split)
        if not len(rows := np.flatnonzero(weights)):
            raise ValueError(f"The graph has no labelled node in its `{split}_mask`.")
        return rows, node_labels(graphs)[rows], weights[rows]

    def _with(self, labels: Labels | None) -> list[Graph]:
        if labels is None:
            return self.graphs
        if len(self.graphs) != 1:
            raise ValueError("With several graphs, give each its own `labels`, and no `y`.")
        return [self.graphs[0].replace(labels=labels)]

    def marks(self, split: str, labels: Labels | None) -> bool:
        return bool(node_weights(self._with(labels), split).any())

    def own_labels(self) -> list[Any]:
        labels = node_labels(self.graphs)
        labels[node_weights(self.graphs, "train") == 0] = None
        return list(labels)

    def unsplit(self) -> NodeFeed:
        no_masks = {f"{name}_mask": None for name in SPLITS}
        return NodeFeed(self._inputs, [graph.with_masks(**no_masks) for graph in self.graphs])

    def keys(self) -> np.ndarray:
        """No node is a copy of another, because each has its own place in the graph."""
        return hashed(np.arange(len(self)))

    def contents(self) -> Iterator[np.ndarray]:
        for graph in self.graphs:
            yield from graph_contents(graph)

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        return _one(len(rows), self._inputs.for_rows(self.graphs, rows, training=False))

    def single_batch(self, rows: np.ndarray) -> Batches:
        if (count := sum(len(graph.edges) for graph in self.graphs)) > MAX_FULL_BATCH_EDGES:
            raise ValueError(
                f"One step may take {MAX_FULL_BATCH_EDGES:,} edges, and this graph has "
                f"{count:,}. Sample neighbours: `fit(graph, fanout=10)`."
            )
        return _one(len(rows), self._inputs.for_rows(self.graphs, rows, training=True))

    def check_fanout(self, fanout: Fanout) -> None:
        if fanout is not None and len(self.graphs) > 1:
            raise ValueError(f"`fanout` is for one graph. Received: {len(self.graphs)}")

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        if batching.fanout is None:
            return self.single_batch(rows)
        return self._sampled(rows, batching, lambda: (batching.order(len(rows)), batching.rng))

    def validation_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        if batching.fanout is None:
            return self.batches(rows)
        return self._sampled(
            rows, batching, lambda: (np.arange(len(rows)), np.random.default_rng(0))
        )

    def _sampled(
        self,
        rows: np.ndarray,
        batching: Batching,
        start_pass: Callable[[], tuple[np.ndarray, np.random.Generator]],
    ) -> Batches:
        fanout = read_fanout(batching.fanout, self._inputs.architecture)
        reach = 1 + float(np.cumprod(fanout).sum())
        size = batching.batch_size or _block_size(self.graphs[0], _SAMPLED_NODES, reach)
        return sampled_batches(
            self.graphs[0],
            self._inputs.schema,
            self._inputs.architecture,
            rows,
            fanout,
            size,
            start_pass,
        )

    def schedule(self, epochs: int, patience: int, batches: Batches) -> tuple[int, int]:
        """The defaults are for one step an epoch, so they are divided among sampled steps."""
        if batches.spec is None:
            return epochs, patience
        count = len(batches)
        return max(_FEWEST_EPOCHS, epochs // count), max(_LEAST_PATIENCE, patience // count)

    def all_batches(self, batch_size: int | None, verbose: bool) -> Batches | np.ndarray:
        """Returns one batch of all nodes or, for a large graph or a `batch_size`, the raw outputs.

        Those outputs are computed layer by layer, and are exact.
        """
        if batch_size is None and not _is_large(self.graphs):
            return _one(len(self), self._inputs.for_all(self.graphs))

        def outputs(graph: Graph) -> np.ndarray:
            reach = 1 + len(graph.edges) / graph.num_nodes
            size = batch_size or _block_size(graph, _BLOCK_NODES, reach)
            return self._inputs.layer_by_layer(graph, size, verbose)

        return np.concatenate(list(map(outputs, self.graphs)))

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        if len(self.graphs) != 1:
            raise ValueError(f"Nodes are explained in one graph. Received: {len(self.graphs)}")
        ids = self.graphs[0].node_ids or range(len(self))
        return {"inputs": self.graphs[0], "node": [ids[row] for row in rows]}

    def in_short(self, rows: np.ndarray) -> list[str]:
        if len(self.graphs) > 1:
            return super().in_short(rows)
        return [say(t"Node {node}") for node in self.asking(rows)["node"]]


def _block_size(graph: Graph, usual: int, reach: float) -> int:
    """How many nodes a block answers for, if each brings `reach` nodes' features along.

    A block's features are dense, so wide ones such as a bag of words need smaller blocks.
    """
    if graph.num_nodes * graph.num_features <= _BLOCK_VALUES:
        return usual
    return int(np.clip(_BLOCK_VALUES / (reach * graph.num_features), _SMALLEST_BLOCK, usual))


def _one(count: int, inputs: Any) -> Batches:
    batch = [(np.arange(count), inputs)]
    return Batches(lambda: batch, 1, None, same_size=True)


def _is_large(graphs: Sequence[Graph]) -> bool:
    """Whether one pass would not fit in memory. Features may be mapped from a far larger file."""
    size = sum(graph.num_nodes + len(graph.edges) for graph in graphs)
    values = sum(graph.features.size for graph in graphs)
    return size > MAX_FULL_BATCH_EDGES or values > MAX_DENSE_VALUES
