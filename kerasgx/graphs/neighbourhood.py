"""The part of a graph that can influence some of its nodes."""

import numpy as np


def receptive_field(
    edges: np.ndarray, num_nodes: int, nodes: np.ndarray, hops: int
) -> tuple[np.ndarray, np.ndarray]:
    """(sorted nodes, renumbered edges) that `hops` rounds of messages to `nodes` pass through."""
    reached, used = np.zeros(num_nodes, bool), np.zeros(len(edges), bool)
    reached[nodes] = True
    for _ in range(hops):
        used, before = reached[edges[:, 1]], used.sum()
        if used.sum() == before:
            break
        reached[edges[used, 0]] = True
    numbers = np.cumsum(reached, dtype=np.int32) - 1
    return np.flatnonzero(reached), numbers[edges[used]]
