"""Blocks of a large graph as a model's input, and batches of sampled ones."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.graphs import GraphBlock
from kerasgx.feeds.feed import Batch, Batches
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import Edges, beside_added_loops
from kerasgx.graphs.edge_scaling import EdgeScaling
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.sampling import Block, sample_block
from kerasgx.graphs.schema import GraphSchema
from kerasgx.layers.checks import check_count
from kerasgx.networks.architecture import Architecture


def block_spec(num_features: int, scaling: EdgeScaling) -> GraphBlock:
    """The `TensorSpec`s that fit every block."""
    indices, floats = tf.TensorSpec([None], "int32"), tf.TensorSpec([None])
    features, edge_data = tf.TensorSpec((None, num_features)), tf.TensorSpec((None, scaling.width))
    return GraphBlock(features, indices, indices, edge_data, floats, floats, indices)


def block_input(
    graph: Graph,
    scaling: EdgeScaling,
    block: Block,
    features: np.ndarray,
    rows: np.ndarray,
    loops: np.ndarray | None,
) -> GraphBlock:
    """A block with its nodes' features, that answers for the graph's nodes `rows`.

    Args:
        loops: The positions in the block of the nodes that get a self-loop, if any do.
    """
    edges = Edges(
        block.edges, np.column_stack([scaling([graph], block.edge_rows), block.stands_for])
    )
    if loops is not None:
        kept = edges.take(beside_added_loops(edges.pairs, bool(scaling.width)))
        edges = kept.with_loops(loops, np.append(scaling.of_a_loop, 1))
    (sources, targets), data = edges.pairs.T, edges.data
    degrees = EdgeIndex.of(graph).degrees(block.nodes, loops is not None, scaling)
    positions = np.searchsorted(block.nodes, rows).astype(np.int32)
    return GraphBlock(features, sources, targets, data[:, :-1], data[:, -1], degrees, positions)


def read_fanout(fanout: Any, architecture: Architecture) -> list[int]:
    """Returns how many neighbours to sample in each hop.

    A single number stands for every hop of a residual network or one of up to three hops. Any
    deeper network is sampled for two hops only.
    """
    rounds = architecture.rounds
    hops = 2 if rounds > 3 and architecture.name != "residual" else rounds
    listed = [fanout] * hops if np.ndim(fanout) == 0 else list(fanout)
    for most in listed:
        check_count("fanout", most)
    return listed[:rounds]


def sampled_batches(
    graph: Graph,
    schema: GraphSchema,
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
            features = dense(schema.scaling(graph.features[block.nodes]))
            inputs = block_input(
                graph, schema.edge_scaling, block, features, nodes[positions], loops
            )
            if architecture.attends:
                # A mean of sampled neighbours is right as it is; only a sum has to be scaled up.
                inputs = inputs._replace(edge_factors=np.ones_like(inputs.edge_factors))
            yield positions, inputs

    share = partial(_share, hops=architecture.rounds)
    spec = block_spec(schema.scaling.num_features, schema.edge_scaling)
    return Batches(make, count, spec, share=share)


def _share(block: GraphBlock, some: np.ndarray, hops: int) -> GraphBlock:
    """The part of a block that some of its labelled nodes need."""
    edges = np.stack([block.sources, block.targets], axis=1)
    nodes, kept, rows = EdgeIndex(edges, len(block.degrees)).receptive_field(block.rows[some], hops)
    return GraphBlock(
        block.features[nodes],
        kept[:, 0],
        kept[:, 1],
        block.edge_data[rows],
        block.edge_factors[rows],
        block.degrees[nodes],
        np.searchsorted(nodes, block.rows[some]).astype(np.int32),
    )
