"""What a user asks about: whole graphs, or nodes of one."""

from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kerasgx.graphs.converters import as_graphs
from kerasgx.graphs.graph import Graph

_POSITIONS: WeakKeyDictionary[Graph, dict[Any, int]] = WeakKeyDictionary()


def graph_examples(
    inputs: Any, node: Any, by_node: bool
) -> tuple[list[tuple[Graph, int | None]], bool]:
    """(graph, a node's position or None) pairs, and whether just one was asked about."""
    graphs = as_graphs(inputs, node_labels=by_node)
    if not by_node:
        refuse_node(node)
        return [(graph, None) for graph in graphs], isinstance(inputs, Graph)
    if node is None or len(graphs) != 1:
        raise ValueError("Pass one graph, and `node=` with one of its nodes or a list of them.")
    single = not isinstance(node, list | range | np.ndarray)
    return [(graphs[0], i) for i in _positions(graphs[0], [node] if single else node)], single


def refuse_node(node: Any) -> None:
    if node is not None:
        raise ValueError(f"`node` goes with a NodeClassifier only. Received: {node=}")


def _positions(graph: Graph, nodes: Any) -> list[int]:
    """Nodes go by their ids, or by their positions if the graph has no ids."""
    if graph.node_ids is None:
        unknown = [
            n for n in nodes if not isinstance(n, Integral) or not 0 <= int(n) < graph.num_nodes
        ]
        if not unknown:
            return [int(node) for node in nodes]
    else:
        if graph not in _POSITIONS:
            _POSITIONS[graph] = {name: position for position, name in enumerate(graph.node_ids)}
        known = _POSITIONS[graph]
        if not (unknown := [node for node in nodes if node not in known]):
            return [known[node] for node in nodes]
    expected = "one of its `node_ids`" if graph.node_ids else f"from 0 to {graph.num_nodes - 1}"
    raise ValueError(f"A `node` of this graph must be {expected}. Received: {unknown[0]!r}")
