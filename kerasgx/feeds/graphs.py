"""Many small graphs, as batches that are each one graph."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.graphs import JoinedGraphs
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed
from kerasgx.graphs.batching import (
    EvenBatches,
    GraphSet,
    graph_keys,
    in_batches,
    join_edges,
    join_features,
)
from kerasgx.graphs.examples import Graphs
from kerasgx.graphs.features import dense
from kerasgx.graphs.schema import GraphSchema
from kerasgx.tasks.labels import Labels

TRAINING_BATCH_SIZE = 64
_PREDICT_BATCH_SIZE = 256
_PACKED_FROM_NODES, _PACKED_NODES = 100_000, 4096


class GraphFeed(Feed):
    """Graphs that each get one prediction. Their labels default to their own."""

    def __init__(self, schema: GraphSchema, graphs: Graphs) -> None:
        self._schema, self.graphs = schema, schema.graphs(graphs)
        indices = tf.TensorSpec([None], "int32")
        features = tf.TensorSpec([None, schema.scaling.num_features])
        edge_data = tf.TensorSpec([None, schema.edge_scaling.width])
        self._spec = JoinedGraphs(features, indices, indices, edge_data, indices, indices)

    def __len__(self) -> int:
        return len(self.graphs)

    @cached_property
    def stored(self) -> GraphSet:
        """All graphs end to end, with their features scaled."""
        features = dense(self._schema.scaling(join_features(self.graphs)))
        edges = join_edges(self.graphs, self._schema.self_loops, self._schema.edge_scaling)
        return GraphSet(self.graphs, features, edges)

    def labelled(
        self, labels: Labels | None, split: str
    ) -> tuple[np.ndarray, Labels | None, np.ndarray]:
        return super().labelled(self.own_labels() if labels is None else labels, split)

    def own_labels(self) -> list[Any]:
        return [graph.label for graph in self.graphs]

    def keys(self) -> np.ndarray:
        return graph_keys(self.graphs)

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        parts = in_batches(np.arange(len(rows)), batch_size or _PREDICT_BATCH_SIZE)

        def make() -> Iterator[Batch]:
            return ((at, JoinedGraphs(**self.stored.batch(rows[at]))) for at in parts)

        return Batches(make, len(parts), self._spec, share=_share)

    def all_batches(self, batch_size: int | None, verbose: bool) -> Batches:
        """Very many small graphs are packed into batches of one size, which is worth compiling."""
        every = np.arange(len(self))
        if batch_size or not self.graphs or len(self.stored.features) < _PACKED_FROM_NODES:
            return self.batches(every, batch_size)
        stored = self.stored
        # Edges per node are rounded up to a half, so that other calls mostly reuse this size.
        edges = _PACKED_NODES * (1 + 2 * len(stored.edges) // len(stored.features)) // 2
        if stored.node_counts.max() > _PACKED_NODES / 4 or stored.edge_counts.max() > edges / 4:
            return self.batches(every)
        size = _PACKED_NODES, edges, _PREDICT_BATCH_SIZE
        runs = stored.packed(*size)

        def make() -> Iterator[Batch]:
            return ((rows, JoinedGraphs(**stored.filled(rows, *size))) for rows in runs)

        return Batches(make, len(runs), self._spec, same_size=True)

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        size = batching.batch_size or TRAINING_BATCH_SIZE
        if not batching.shuffle:
            return self.batches(rows, size)
        even = EvenBatches(self.stored, rows, size, batching.rng)

        def epoch() -> Iterator[Batch]:
            return ((np.searchsorted(rows, some), JoinedGraphs(**batch)) for some, batch in even)

        return Batches(epoch, len(even), self._spec, same_size=True, share=_share)

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        return {"inputs": [self.graphs[row] for row in rows]}

    def in_short(self, rows: np.ndarray) -> list[str]:
        return [self.graphs[row].smiles or "" for row in rows]


def _share(batch: JoinedGraphs, rows: np.ndarray) -> JoinedGraphs:
    """Cuts out the consecutive graphs `rows` of a batch, for one replica."""
    first, end = np.searchsorted(batch.graph_ids, [rows[0], rows[-1] + 1]).tolist()
    inside = (batch.targets >= first) & (batch.targets < end)
    return JoinedGraphs(
        batch.features[first:end],
        batch.sources[inside] - first,
        batch.targets[inside] - first,
        batch.edge_data[inside],
        batch.graph_ids[first:end] - int(rows[0]),
        batch.node_counts[rows],
    )
