"""A `NodeClassifier` on one block of a graph at a time: sampled to train, exact to predict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import Block, sample_block
from kerasgx.layers.checks import check_count
from kerasgx.layers.identity_convolution import IdentityConvolution
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.layers.node_projection import NodeProjection
from kerasgx.layers.page_rank import PageRank
from kerasgx.models.architectures import Architecture
from kerasgx.models.feature_scaling import FeatureScaling, dense
from kerasgx.models.graph_network import GraphNetwork
from kerasgx.models.step_model import Step
from kerasgx.tracing import Traced

Rows = Callable[[np.ndarray], np.ndarray]
"""Nodes -> their states."""

_EDGES_SPEC = {
    "sources": tf.TensorSpec([None], "int32"),
    "targets": tf.TensorSpec([None], "int32"),
    "stands_for": tf.TensorSpec([None]),
    "degrees": tf.TensorSpec([None]),
    "rows": tf.TensorSpec([None], "int32"),
}


def block_spec(num_features: int) -> dict[str, tf.TensorSpec]:
    return _EDGES_SPEC | {"features": tf.TensorSpec((None, num_features))}


def edge_list(inputs: dict[str, Tensor], architecture: Architecture) -> EdgeList:
    edges = EdgeList(inputs["sources"], inputs["targets"], (tf.size(inputs["degrees"]),))
    edges.whole_degrees = inputs["degrees"][:, None]
    # A mean of sampled neighbours is right as it is; a sum has to be scaled up.
    edges.gates = inputs["stands_for"] if architecture.convolves else None
    return edges


def _arrays(
    index: EdgeIndex, block: Block, rows: np.ndarray, loops: np.ndarray | None
) -> dict[str, Any]:
    block = block if loops is None else block.with_loops(loops)
    return {
        "sources": block.edges[:, 0],
        "targets": block.edges[:, 1],
        "stands_for": block.stands_for,
        "degrees": index.degrees(block.nodes, loops is not None),
        "rows": np.searchsorted(block.nodes, rows).astype(np.int32),
    }


def read_fanout(fanout: int | Sequence[int], architecture: Architecture) -> list[int]:
    """One number is for each hop of a shallow network, and for two hops of a deep one."""
    rounds = architecture.rounds
    listed = [fanout] * (rounds if rounds <= 3 else 2) if isinstance(fanout, int) else list(fanout)
    for most in listed:
        check_count("fanout", most)
    return listed[:rounds]


@dataclass(frozen=True)
class SampledSteps:
    """Batches of labelled nodes with their sampled neighbourhoods, made as they are needed."""

    graph: Graph
    scaling: FeatureScaling
    architecture: Architecture
    fanout: Sequence[int]
    batch_size: int
    labelled: tuple[np.ndarray, np.ndarray, np.ndarray]
    """(nodes, class indices, weights)."""
    rng: np.random.Generator | None
    """With None, every pass is the same."""

    def __len__(self) -> int:
        return -(-len(self.labelled[0]) // self.batch_size)

    def __iter__(self) -> Iterator[Step]:
        index, rng = EdgeIndex.of(self.graph), self.rng or np.random.default_rng(0)
        nodes, labels, weights = self.labelled
        for own in np.array_split(rng.permutation(len(nodes)), len(self)):
            block = sample_block(index, nodes[own], self.fanout, rng)
            loops = np.arange(len(block.nodes)) if self.architecture.self_loops else None
            features = dense(self.scaling(self.graph.features[block.nodes]))
            yield (
                _arrays(index, block, nodes[own], loops) | {"features": features},
                labels[own],
                weights[own],
            )


def share_of_block(inputs: dict[str, np.ndarray], own: np.ndarray, hops: int) -> dict[str, Any]:
    """The part of a block that some of its labelled nodes need."""
    edges = np.stack([inputs["sources"], inputs["targets"]], axis=1)
    nodes, kept = EdgeIndex(edges, len(inputs["degrees"])).receptive_field(
        inputs["rows"][own], hops
    )
    return {
        "sources": kept[:, 0],
        "targets": kept[:, 1],
        "stands_for": inputs["stands_for"][np.isin(edges[:, 1], nodes[kept[:, 1]])],
        "degrees": inputs["degrees"][nodes],
        "features": inputs["features"][nodes],
        "rows": np.searchsorted(nodes, inputs["rows"][own]).astype(np.int32),
    }


class LayerByLayer:
    """Exact logits, in memory for one layer's states and one block."""

    def __init__(self, network: GraphNetwork, scaling: FeatureScaling) -> None:
        self._network, self._scaling = network, scaling
        self._traced: dict[int, Any] = {}

    def __call__(self, graph: Graph, batch_size: int) -> np.ndarray:
        check_count("batch_size", batch_size)
        network, keep = self._network, bool(self._network.architecture.jumping_knowledge)
        states: list[Rows] = []

        def features(nodes: np.ndarray) -> np.ndarray:
            return dense(self._scaling(graph.features[nodes]))

        x: Rows = features
        for layer in network.hidden:
            x = self._through(layer, graph, x, states[0] if states else x, batch_size).__getitem__
            if keep or (not states and isinstance(layer, NodeProjection)):
                states.append(x)
        if keep:
            x = lambda nodes: np.asarray(network.combine([state(nodes) for state in states]))  # noqa: E731
        for layer in network.head:
            x = self._through(layer, graph, x, x, batch_size).__getitem__
        return x(np.arange(graph.num_nodes))

    def _through(self, layer: Any, graph: Graph, x: Rows, initial: Rows, size: int) -> np.ndarray:
        index, rng = EdgeIndex.of(graph), np.random.default_rng(0)
        hops = [] if isinstance(layer, NodeProjection) else [None]
        initial = initial if isinstance(layer, IdentityConvolution) else x
        needs_initial = isinstance(layer, IdentityConvolution | PageRank)
        for _ in range(layer.steps if isinstance(layer, PageRank) else 1):
            out = np.empty((graph.num_nodes, layer.output_units), np.float32)
            for rows in in_batches(np.arange(graph.num_nodes), size):
                block = sample_block(index, rows, hops, rng)
                loops = np.searchsorted(block.nodes, rows) if layer.self_loops else None
                states = x(block.nodes)
                first = initial(block.nodes) if needs_initial else states[:0]
                out[rows] = self._function(layer)(_arrays(index, block, rows, loops), states, first)
            x = out.__getitem__
        return out

    def _function(self, layer: Any) -> Any:
        def one_block(inputs: dict[str, Tensor], x: Tensor, initial: Tensor) -> Tensor:
            edges = edge_list(inputs, self._network.architecture)
            if isinstance(layer, PageRank):
                h = layer.step(x, initial, edges)
            else:
                h = layer(
                    x=x,
                    edges=edges,
                    **{"initial": initial} if isinstance(layer, IdentityConvolution) else {},
                )
            return tf.gather(h, inputs["rows"])

        if id(layer) not in self._traced:
            states = tf.TensorSpec((None, layer.num_features))
            self._traced[id(layer)] = Traced(one_block, _EDGES_SPEC, states, states)
        return self._traced[id(layer)]
