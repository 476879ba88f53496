"""Blocks of a large graph as a model's input, and batches of sampled ones."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.graphs import GraphBlock
from kerasgx.feeds.feed import Batch, Batches
from kerasgx.graphs import Graph
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import Block, sample_block
from kerasgx.layers.checks import check_count
from kerasgx.networks.architecture import Architecture


def block_spec(num_features: int) -> GraphBlock:
    """The `TensorSpec`s that fit every block."""
    indices, floats = tf.TensorSpec([None], "int32"), tf.TensorSpec([None])
    return GraphBlock(
        tf.TensorSpec((None, num_features)), indices, indices, floats, floats, indices
    )


def block_input(
    index: EdgeIndex, block: Block, features: np.ndarray, rows: np.ndarray, loops: np.ndarray | None
) -> GraphBlock:
    """A block with its nodes' features, that answers for the graph's nodes `rows`.

    Args:
        loops: The positions in the block of the nodes that get a self-loop, if any do.
    """
    block = block if loops is None else block.with_loops(loops)
    sources, targets = block.edges.T
    degrees = index.degrees(block.nodes, loops is not None)
    positions = np.searchsorted(block.nodes, rows).astype(np.int32)
    return GraphBlock(features, sources, targets, block.stands_for, degrees, positions)


def read_fanout(fanout: Any, architecture: Architecture) -> list[int]:
    """One number is for each hop of a shallow network, and for two hops of a deep one."""
    rounds = architecture.rounds
    listed = [fanout] * (rounds if rounds <= 3 else 2) if np.ndim(fanout) == 0 else list(fanout)
    for most in listed:
        check_count("fanout", most)
    return listed[:rounds]


def sampled_batches(
    graph: Graph,
    scaling: FeatureScaling,
    architecture: Architecture,
    nodes: np.ndarray,
    fanout: Sequence[int],
    batch_size: int,
    start_pass: Callable[[], tuple[np.ndarray, np.random.Generator]],
) -> Batches:
    """Batches of `nodes` with their sampled neighbourhoods, made as they are needed.

    Args:
        start_pass: Gives the order of the nodes in one pass, and the generator to sample with.
    """
    count = -(-len(nodes) // batch_size)

    def make() -> Iterator[Batch]:
        index, (order, rng) = EdgeIndex.of(graph), start_pass()
        for positions in np.array_split(order, count):
            block = sample_block(index, nodes[positions], fanout, rng)
            loops = np.arange(len(block.nodes)) if architecture.self_loops else None
            features = dense(scaling(graph.features[block.nodes]))
            inputs = block_input(index, block, features, nodes[positions], loops)
            if not architecture.convolves:
                # A mean of sampled neighbours is right as it is; only a sum has to be scaled up.
                inputs = inputs._replace(edge_factors=np.ones_like(inputs.edge_factors))
            yield positions, inputs

    share = partial(_share, hops=architecture.rounds)
    return Batches(make, count, block_spec(scaling.num_features), share=share)


def _share(block: GraphBlock, some: np.ndarray, hops: int) -> GraphBlock:
    """The part of a block that some of its labelled nodes need."""
    edges = np.stack([block.sources, block.targets], axis=1)
    nodes, kept = EdgeIndex(edges, len(block.degrees)).receptive_field(block.rows[some], hops)
    return GraphBlock(
        block.features[nodes],
        kept[:, 0],
        kept[:, 1],
        block.edge_factors[np.isin(block.targets, nodes[kept[:, 1]])],
        block.degrees[nodes],
        np.searchsorted(nodes, block.rows[some]).astype(np.int32),
    )
