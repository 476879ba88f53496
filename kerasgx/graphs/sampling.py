"""Neighbour sampling (Hamilton et al., 2017)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kerasgx.graphs.batching import ranges
from kerasgx.graphs.neighbourhood import EdgeIndex


class Block(NamedTuple):
    """A small graph cut from a large one."""

    nodes: np.ndarray
    """The nodes' sorted positions in the large graph."""
    edges: np.ndarray
    """The edges, as pairs of positions in `nodes`, sorted by target."""
    stands_for: np.ndarray
    """How many of the large graph's edges each edge stands for."""
    edge_rows: np.ndarray
    """The edges' rows in the large graph."""


def sample_block(
    index: EdgeIndex, seeds: np.ndarray, fanout: Sequence[int | None], rng: np.random.Generator
) -> Block:
    """Samples, for each hop, up to `fanout` edges into each newly reached node; None takes all."""
    reached = frontier = np.unique(seeds)
    rows, shares = [], []
    for most in fanout:
        starts, counts = index.spans(frontier)
        taken = counts if most is None else np.minimum(counts, most)
        strides = np.repeat(counts / np.maximum(taken, 1), taken)
        # One edge from each of `taken` equal stretches: every edge is as likely, and none twice.
        phases = np.repeat(rng.random(len(frontier)), taken)
        steps = ((ranges(np.zeros_like(taken), taken) + phases) * strides).astype(np.int64)
        rows.append(np.repeat(starts, taken) + np.minimum(steps, np.repeat(counts - 1, taken)))
        shares.append(strides)
        frontier = np.setdiff1d(index.edges[rows[-1], 0], reached)
        reached = np.sort(np.concatenate([reached, frontier]))
    order = np.argsort(chosen := np.concatenate([np.zeros(0, np.int64), *rows]))
    edges = index.renumbered(index.edges[chosen[order]], reached)
    stands_for = np.concatenate([[], *shares])[order].astype(np.float32)
    return Block(reached, edges, stands_for, chosen[order])
