"""Pairs of a graph's nodes: those that are linked, those that are held out, and random ones."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kerasgx.graphs.arguments import pair_keys
from kerasgx.graphs.examples import node_positions
from kerasgx.graphs.graph import Graph
from kerasgx.splits import hashed

PairsById = Iterable[tuple[Hashable, Hashable]] | np.ndarray
"""Pairs of nodes, by id if the graph has ids and otherwise by position."""

_DRAWS = 20


def _no_pairs() -> np.ndarray:
    return np.zeros((0, 2), int)


@dataclass(frozen=True)
class Pairs:
    """What a model of links is asked: `(P, 2)` positions, and the graph that carries messages."""

    graph: Graph
    pairs: np.ndarray
    held_out: np.ndarray = field(default_factory=_no_pairs)
    """The links to validate on in training, when `pairs` are the graph's own links."""
    unlinked: np.ndarray = field(default_factory=_no_pairs)
    """Random pairs with no link, which validation sets against the `held_out` links."""

    @classmethod
    def by_id(cls, graph: Graph, pairs: PairsById) -> Pairs:
        """Reads a user's pairs."""
        return cls(graph, pair_positions(graph, pairs))


def pair_positions(graph: Graph, pairs: Any) -> np.ndarray:
    """Reads a user's pairs of nodes, or a DataFrame's two columns, as `(P, 2)` positions."""
    rows = pairs.to_numpy(object) if hasattr(pairs, "to_numpy") else pairs
    is_positions = (
        graph.node_ids is None and isinstance(rows, np.ndarray) and rows.dtype.kind in "iu"
    )
    if is_positions and rows.shape[1:] == (2,) and ((rows >= 0) & (rows < graph.num_nodes)).all():
        return rows.astype(int)
    rows = rows.tolist() if isinstance(rows, np.ndarray) else list(rows)
    for row in rows:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 2:
            raise ValueError(f"`pairs` must be rows of two nodes. Received: the row {row!r:.100}")
    nodes = node_positions(graph, (node for row in rows for node in row))
    return np.array(nodes, int).reshape(-1, 2)


def link_keys(pairs: np.ndarray, graph: Graph) -> np.ndarray:
    """A number for each pair, which is the same in both directions."""
    return pair_keys(np.sort(pairs, axis=1), graph.num_nodes)


def distinct_links(pairs: np.ndarray, graph: Graph, is_item: np.ndarray | None) -> np.ndarray:
    """Each link once, without self-loops. Of a user and an item, the user comes first."""
    keys = np.unique(link_keys(pairs[pairs[:, 0] != pairs[:, 1]], graph))
    links = np.stack(np.divmod(keys, graph.num_nodes)[::-1], axis=1)
    return links if is_item is None else np.where(is_item[links[:, :1]], links[:, ::-1], links)


def with_edges(graph: Graph, kept: np.ndarray) -> Graph:
    """The graph with only the edges that a mask marks."""
    data = {"edge_features": graph.edge_features, "edge_weights": graph.edge_weights}
    kept_data = {name: values[kept] for name, values in data.items() if values is not None}
    return graph if kept.all() else graph.replace(edges=graph.edges[kept], **kept_data)


def without_links(graph: Graph, pairs: np.ndarray) -> Graph:
    """The graph without any edge between these pairs, in either direction."""
    return with_edges(graph, ~np.isin(link_keys(graph.edges, graph), link_keys(pairs, graph)))


def drawn_by_name(links: np.ndarray, graph: Graph, share: float, seed: int = 0) -> np.ndarray:
    """Marks a share of the links. Each stays on its side as others are added or reordered."""
    if not 0 <= share < 1:
        raise ValueError(f"The share to hold out must be from 0 to below 1. Received: {share}")
    names = hashed(map(str, graph.node_ids or range(graph.num_nodes)))
    keys = hashed(names[links].sum(axis=1), seed)
    return np.argsort(np.argsort(keys)) < min(round(share * len(links)), len(links) - 1)


def unlinked_pairs(links: np.ndarray, graph: Graph, is_item: np.ndarray | None) -> np.ndarray:
    """About as many random pairs as `links`, none of them among those or the graph's edges.

    Where there are users and items, each link's user gets a random item.
    """
    rng, taken = np.random.default_rng(0), link_keys(np.vstack([links, graph.edges]), graph)
    others = np.arange(graph.num_nodes) if is_item is None else np.flatnonzero(is_item)
    found, waiting = [_no_pairs()], links[:, 0]
    for _ in range(_DRAWS):
        if not len(waiting):
            break
        firsts = rng.choice(others, len(waiting)) if is_item is None else waiting
        pairs = np.stack([firsts, rng.choice(others, len(waiting))], axis=1)
        is_free = (pairs[:, 0] != pairs[:, 1]) & ~np.isin(link_keys(pairs, graph), taken)
        found.append(pairs[is_free])
        waiting = waiting[~is_free]
    return np.vstack(found)


def item_mask(graph: Graph) -> np.ndarray | None:
    """Marks the items, if the edges show that the graph has users and items.

    They do if no source is also a target, or if all edges join some first nodes to the rest.
    """
    if not len(graph.edges):
        return None
    lower, upper = np.sort(graph.edges, axis=1).T
    sources, targets = graph.edges.T
    if graph.directed and not np.isin(sources, targets).any():
        if sources.max() < targets.min():
            return np.arange(graph.num_nodes) >= targets.min()
        return np.isin(np.arange(graph.num_nodes), targets)
    return np.arange(graph.num_nodes) >= upper.min() if lower.max() < upper.min() else None
