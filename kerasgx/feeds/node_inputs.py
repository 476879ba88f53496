"""Whole graphs as the input of a model of nodes."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse
import tensorflow as tf

from kerasgx.encoders.graphs import GraphBatch, PaddedGraphs, SparseGraph, WholeGraph
from kerasgx.feeds.layer_by_layer import LayerByLayer
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import Edges, join_edges, join_features
from kerasgx.graphs.features import Features, dense, is_mostly_zeros
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.padding import pad
from kerasgx.graphs.schema import GraphSchema
from kerasgx.layers.checks import check_choice, check_dense_size
from kerasgx.layers.operations.sparse_features import Slices
from kerasgx.networks.graph_network import GraphNetwork


class NodeInputs:
    """Makes one model's input tensors. It caches those of a whole graph while that graph exists.

    Args:
        form: `"edges"` for edge lists, or `"batched"` for padded adjacency matrices. Those
            cannot hold parallel edges, so edges with data always go as lists.
    """

    def __init__(self, schema: GraphSchema, network: GraphNetwork, form: str) -> None:
        check_choice("form", form, ("edges", "batched"))
        self.schema, self.architecture = schema, network.architecture
        self.layer_by_layer = LayerByLayer(network, schema)
        self._network = network
        self._is_padded = form == "batched" and not schema.edge_scaling.width
        self._kept: WeakKeyDictionary[Graph, GraphBatch] = WeakKeyDictionary()

    def check_size(self, graphs: Sequence[Graph]) -> None:
        """Refuses adjacency matrices that would not fit in memory."""
        if self._is_padded:
            nodes = max(graph.num_nodes for graph in graphs)
            for layer in self._network.in_order():
                check_dense_size((len(graphs), nodes, nodes), layer.values_per_edge)

    def for_all(self, graphs: Sequence[Graph]) -> GraphBatch:
        """The input that predicts every node."""
        if len(graphs) == 1 and graphs[0] in self._kept:
            return self._kept[graphs[0]]
        rows = np.arange(sum(graph.num_nodes for graph in graphs))
        if self._is_padded:
            inputs = self._padded(graphs, rows)
        else:
            inputs = self._listed(join_features(graphs), self._edges(graphs), rows, training=False)
        if len(graphs) == 1:
            self._kept[graphs[0]] = inputs
        return inputs

    def for_rows(self, graphs: Sequence[Graph], rows: np.ndarray, training: bool) -> GraphBatch:
        """Returns the input for the nodes `rows`, without the nodes that cannot influence them."""
        if self._is_padded:
            return self._padded(graphs, rows)
        features, edges = join_features(graphs), self._edges(graphs)
        # The consistency loss is on all nodes.
        if not (training and self.architecture.consistency):
            index = EdgeIndex(edges.pairs, features.shape[0])
            nodes, pairs, kept = index.receptive_field(rows, self.architecture.hops)
            edges = Edges(pairs, edges.data[kept])
            features, rows = features[nodes], np.searchsorted(nodes, rows)
        return self._listed(features, edges, rows, training)

    def _edges(self, graphs: Sequence[Graph]) -> Edges:
        return join_edges(graphs, self.schema.self_loops, self.schema.edge_scaling)

    def _listed(
        self, features: Features, edges: Edges, rows: np.ndarray, training: bool
    ) -> GraphBatch:
        return whole_graph(self.schema.scaling(features), edges, rows, training)

    def _padded(self, graphs: Sequence[Graph], rows: np.ndarray) -> GraphBatch:
        size = max(graph.num_nodes for graph in graphs)
        examples = [
            {
                "adjacency": np.pad(graph.adjacency(), [(0, 0), (0, size - graph.num_nodes)]),
                "features": dense(self.schema.scaling(graph.features)),
                "mask": np.ones(graph.num_nodes, bool),
            }
            for graph in graphs
        ]
        arrays = pad(examples)
        real_nodes = np.flatnonzero(arrays["mask"]).astype(np.int32)
        inputs = PaddedGraphs(**arrays, real_nodes=real_nodes, rows=rows.astype(np.int32))
        return tf.nest.map_structure(tf.constant, inputs)


def whole_graph(
    features: Features, edges: Edges, rows: np.ndarray, training: bool
) -> WholeGraph | SparseGraph:
    """The tensors of one graph with scaled features, that answers for `rows`."""
    links = *edges.pairs.T, edges.data, rows.astype(np.int32)
    if not is_mostly_zeros(features):
        return tf.nest.map_structure(tf.constant, WholeGraph(dense(features), *links))
    matrices = [features, features.T] if training else [features]
    slices = tuple(Slices.from_csr(scipy.sparse.csr_array(matrix)) for matrix in matrices)
    size = np.zeros((*features.shape, 0))
    return tf.nest.map_structure(tf.constant, SparseGraph(slices, size, *links))
