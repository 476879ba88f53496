"""Graphs and nodes as users pass them to a model."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any
from weakref import WeakKeyDictionary

from kerasgx.graphs.converters import spektral_graph
from kerasgx.graphs.graph import Graph

Graphs = Graph | str | Iterable[Graph | str]
"""One graph or several. A Spektral `Graph` or `Dataset` will do too, or a molecule's SMILES."""

_POSITIONS: WeakKeyDictionary[Graph, dict[Any, int]] = WeakKeyDictionary()


def is_graph(value: object) -> bool:
    """Whether this is one graph, ours or Spektral's."""
    return isinstance(value, Graph) or (hasattr(value, "n_nodes") and not hasattr(value, "graphs"))


def as_graphs(data: Any, node_labels: bool) -> list[Graph]:
    """`Graphs` as a list of ours. With `node_labels`, Spektral's `y` has a row for each node."""
    if is_graph(data) or isinstance(data, str):
        data = [data]
    elif node_labels and hasattr(data, "graphs") and len(data) == 1:
        return [Graph.from_spektral(data)]
    elif isinstance(data, Mapping):
        raise TypeError("Expected a `gx.Graph`, a SMILES, or a list of them. Received: a dict")
    shared_adjacency = getattr(data, "a", None)
    graphs = []
    for item in data:
        if isinstance(item, str) and not (node_labels or hasattr(data, "columns")):
            item = Graph.from_smiles(item)
        if not is_graph(item):
            raise TypeError(
                "Expected a `gx.Graph`, a list of them, or a Spektral `Dataset`; see "
                f"`Graph.from_networkx` and `Graph.from_scipy`. Received: {type(data).__name__}"
            )
        if not isinstance(item, Graph):
            item = Graph(**spektral_graph(item, shared_adjacency, node_labels))
        graphs.append(item)
    return graphs


def is_one_node(graph: Graph, nodes: Any) -> bool:
    """Whether a user passed one node, and not a collection. An id may itself be a tuple."""
    if isinstance(nodes, tuple | frozenset):
        return nodes in (graph.node_ids or ())
    return isinstance(nodes, str | bytes) or not isinstance(nodes, Iterable)


def node_positions(graph: Graph, nodes: Iterable[Hashable]) -> list[int]:
    """The position of each node, which is given by its id, or by position if the graph has none."""
    if graph.node_ids is not None and graph not in _POSITIONS:
        _POSITIONS[graph] = {name: position for position, name in enumerate(graph.node_ids)}
    positions = []
    for node in nodes:
        if graph.node_ids is not None and node in _POSITIONS[graph]:
            positions.append(_POSITIONS[graph][node])
        elif (
            graph.node_ids is None
            and isinstance(node, Integral)
            and 0 <= int(node) < graph.num_nodes
        ):
            positions.append(int(node))
        else:
            known = (
                "one of its `node_ids`" if graph.node_ids else f"from 0 to {graph.num_nodes - 1}"
            )
            raise ValueError(f"A `node` of this graph must be {known}. Received: {node!r}")
    return positions
