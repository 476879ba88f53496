"""Graphs as a `NodeClassifier`'s tensors, and which of their nodes count for what."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse
import tensorflow as tf

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import join_edges, join_features
from kerasgx.graphs.features import Features, dense, is_mostly_zeros
from kerasgx.graphs.graph import SPLITS
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.padding import pad
from kerasgx.layers.checks import check_choice
from kerasgx.layers.sparse_features import Slices
from kerasgx.models.architectures import Architecture
from kerasgx.models.feature_scaling import FeatureScaling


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


def evaluation_weights(graphs: Sequence[Graph], split: str) -> np.ndarray:
    """As `node_weights`, but in graphs with no masks at all, every labelled node counts."""
    unsplit = all(getattr(graph, f"{name}_mask") is None for graph in graphs for name in SPLITS)
    weights = node_weights(graphs, "train" if unsplit and split in SPLITS else split)
    if not weights.any():
        raise ValueError(f"The graph has no labelled node in its `{split}_mask`.")
    return weights


def node_labels(graphs: Sequence[Graph]) -> np.ndarray:
    return np.concatenate(
        [np.full(g.num_nodes, None) if g.labels is None else g.labels for g in graphs]
    )


class NodeInputs:
    """Makes a model's input tensors."""

    def __init__(self, scaling: FeatureScaling, architecture: Architecture, form: str) -> None:
        self._scaling, self._architecture, self._form = scaling, architecture, form
        self._kept: WeakKeyDictionary[Graph, dict[str, Any]] = WeakKeyDictionary()

    def for_all(self, graphs: Sequence[Graph]) -> dict[str, Any]:
        """For predicting every node. One graph's tensors are kept for as long as it lives."""
        if len(graphs) == 1 and graphs[0] in self._kept:
            return self._kept[graphs[0]]
        if self._form == "batched":
            inputs = self._padded(graphs)
        else:
            edges = join_edges(graphs, self._architecture.self_loops)
            inputs = self._listed(join_features(graphs), edges, training=False)
        if len(graphs) == 1:
            self._kept[graphs[0]] = inputs
        return inputs

    def for_rows(self, graphs: Sequence[Graph], rows: np.ndarray, training: bool) -> dict[str, Any]:
        """For these nodes only. Nodes that cannot influence them are left out, to save time."""
        if self._form == "batched":
            return self.for_all(graphs) | {"rows": tf.constant(rows, "int32")}
        features, edges = join_features(graphs), join_edges(graphs, self._architecture.self_loops)
        if not (training and self._architecture.consistency):
            index = EdgeIndex(edges, features.shape[0])
            nodes, edges = index.receptive_field(rows, self._architecture.hops)
            features, rows = features[nodes], np.searchsorted(nodes, rows)
        return self._listed(features, edges, training) | {"rows": tf.constant(rows, "int32")}

    def _listed(self, features: Features, edges: np.ndarray, training: bool) -> dict[str, Any]:
        features = self._scaling(features)
        # "nodes" carries their count in its shape, which XLA needs before it runs.
        nodes = np.zeros((features.shape[0], 0))
        arrays: dict[str, Any] = {"sources": edges[:, 0], "targets": edges[:, 1], "nodes": nodes}
        if is_mostly_zeros(features):
            arrays["by_row"] = Slices.from_csr(scipy.sparse.csr_array(features))
            if training:
                arrays["by_column"] = Slices.from_csr(scipy.sparse.csr_array(features.T))
        else:
            arrays["features"] = dense(features)
        return tf.nest.map_structure(tf.constant, arrays)

    def _padded(self, graphs: Sequence[Graph]) -> dict[str, Any]:
        size = max(graph.num_nodes for graph in graphs)
        examples = [
            {
                "adjacency": np.pad(graph.adjacency(), [(0, 0), (0, size - graph.num_nodes)]),
                "features": dense(self._scaling(graph.features)),
                "mask": np.ones(graph.num_nodes, bool),
            }
            for graph in graphs
        ]
        arrays = pad(examples)
        arrays["real_rows"] = np.flatnonzero(arrays["mask"]).astype(np.int32)
        return tf.nest.map_structure(tf.constant, arrays)
