"""Predicting on a graph that is too large for one pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx import progress
from kerasgx.encoders.graphs import GraphBlock
from kerasgx.feeds.node_blocks import block_input, block_spec
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import sample_block
from kerasgx.graphs.schema import GraphSchema
from kerasgx.layers.identity_convolution import IdentityConvolution
from kerasgx.layers.node_projection import NodeProjection
from kerasgx.layers.operations.neighbours import Tensor
from kerasgx.layers.page_rank import PageRank
from kerasgx.networks.graph_network import GraphNetwork
from kerasgx.tracing import Traced

Rows = Callable[[np.ndarray], np.ndarray]
"""A function that takes the positions of some nodes, and returns their states."""


class LayerByLayer:
    """Gives a network's exact outputs, with memory for one layer's states and one block."""

    def __init__(self, network: GraphNetwork, schema: GraphSchema) -> None:
        self._network, self._scaling, self._of_edges = network, schema.scaling, schema.edge_scaling
        self._traced: dict[int, Any] = {}

    def __call__(self, graph: Graph, batch_size: int, verbose: bool) -> np.ndarray:
        passes = sum(map(_passes, self._network.in_order()))
        with progress.bar("Predicting", passes * graph.num_nodes, verbose) as update:
            return self._outputs(graph, partial(self._through, graph, batch_size, update))

    def _outputs(self, graph: Graph, through: Callable[[Any, Rows, Rows], Rows]) -> np.ndarray:
        network, keep = self._network, bool(self._network.architecture.jumping_knowledge)
        states: list[Rows] = []

        def features(nodes: np.ndarray) -> np.ndarray:
            return dense(self._scaling(graph.features[nodes]))

        def combined(nodes: np.ndarray) -> np.ndarray:
            return np.asarray(network.combine([state(nodes) for state in states]))

        x: Rows = features
        for layer in network.hidden:
            x = through(layer, x, states[0] if isinstance(layer, IdentityConvolution) else x)
            if keep or (not states and network.architecture.name == "gcnii"):
                states.append(x)
        x = combined if keep else x
        for layer in network.head:
            x = through(layer, x, x)
        return x(np.arange(graph.num_nodes))

    def _through(
        self, graph: Graph, size: int, update: Any, layer: Any, x: Rows, initial: Rows
    ) -> Rows:
        index, rng = EdgeIndex.of(graph), np.random.default_rng(0)
        hops = [] if isinstance(layer, NodeProjection) and layer.edge_kernel is None else [None]
        has_loops = self._network.architecture.self_loops
        needs_initial = isinstance(layer, IdentityConvolution | PageRank)
        for _ in range(_passes(layer)):
            out = np.empty((graph.num_nodes, layer.output_units), np.float32)
            for rows in in_batches(np.arange(graph.num_nodes), size):
                block = sample_block(index, rows, hops, rng)
                loops = np.searchsorted(block.nodes, rows) if has_loops else None
                inputs = block_input(graph, self._of_edges, block, x(block.nodes), rows, loops)
                first = initial(block.nodes) if needs_initial else inputs.features[:0]
                out[rows] = self._function(layer)(inputs, first)
                update(advance=len(rows))
            x = out.__getitem__
        return x

    def _function(self, layer: Any) -> Any:
        def one_block(block: GraphBlock, initial: Tensor) -> Tensor:
            x, edges = block.features, block.encoded(self._of_edges).links["edges"]
            if isinstance(layer, PageRank):
                h = layer.step(x, initial, edges)
            elif isinstance(layer, IdentityConvolution):
                h = layer(x=x, initial=initial, edges=edges)
            else:
                h = layer(x=x, edges=edges)
            return tf.gather(h, block.rows)

        if id(layer) not in self._traced:
            spec = block_spec(layer.num_features, self._of_edges)
            self._traced[id(layer)] = Traced(one_block, spec, spec.features)
        return self._traced[id(layer)]


def _passes(layer: Any) -> int:
    return layer.steps if isinstance(layer, PageRank) else 1
