"""Blocks of a graph as a `NodeClassifier`'s inputs, and sampled steps on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.graphs import Graph
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import Block, sample_block
from kerasgx.layers.checks import check_count
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.models.architectures import Architecture
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.step_model import Step

EDGES_SPEC = {
    "sources": tf.TensorSpec([None], "int32"),
    "targets": tf.TensorSpec([None], "int32"),
    "stands_for": tf.TensorSpec([None]),
    "degrees": tf.TensorSpec([None]),
    "rows": tf.TensorSpec([None], "int32"),
}


def block_spec(num_features: int) -> dict[str, tf.TensorSpec]:
    return EDGES_SPEC | {"features": tf.TensorSpec((None, num_features))}


def edge_list(inputs: dict[str, Tensor], architecture: Architecture) -> EdgeList:
    shape = (tf.size(inputs["degrees"]),)
    edges = EdgeList(inputs["sources"], inputs["targets"], shape, is_sorted=True)
    edges.whole_degrees = inputs["degrees"][:, None]
    # A mean of sampled neighbours is right as it is; a sum has to be scaled up.
    edges.gates = inputs["stands_for"] if architecture.convolves else None
    return edges


def block_arrays(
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


def read_fanout(fanout: Any, architecture: Architecture) -> list[int]:
    """One number is for each hop of a shallow network, and for two hops of a deep one."""
    rounds = architecture.rounds
    listed = [fanout] * (rounds if rounds <= 3 else 2) if np.ndim(fanout) == 0 else list(fanout)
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
                block_arrays(index, block, nodes[own], loops) | {"features": features},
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
