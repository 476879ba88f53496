"""Graphs from SciPy, networkx and Spektral."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from kerasgx.graphs.graph import Graph

if TYPE_CHECKING:
    import networkx as nx

_SPEKTRAL_MASKS = {"train_mask": "mask_tr", "validation_mask": "mask_va", "test_mask": "mask_te"}


def matrix_edges(adjacency: Any, features: Any) -> np.ndarray:
    """(row, column) for each non-zero entry."""
    matrix, count = scipy.sparse.coo_array(adjacency), np.shape(features)[0]
    if matrix.shape != (count, count):
        raise ValueError(
            f"`adjacency` must have shape {(count, count)}, for the {count} rows of `features`. "
            f"Received: {matrix.shape}"
        )
    return np.stack(matrix.nonzero(), axis=1)


def from_networkx(
    graph: nx.Graph, features: str | Sequence[str] | None, labels: str | None, **options: Any
) -> Graph:
    position = {node: index for index, node in enumerate(graph)}
    if features is None:
        matrix = scipy.sparse.eye_array(len(position))
    else:
        names = [features] if isinstance(features, str) else features
        for node, attributes in graph.nodes(data=True):
            if missing := [name for name in names if name not in attributes]:
                raise ValueError(f"Node {node!r} lacks {missing}. It has: {list(attributes)}")
        matrix = [np.hstack([graph.nodes[node][name] for name in names]) for node in graph]
    classes = None if labels is None else [label for _, label in graph.nodes(data=labels)]
    if classes is not None and all(label is None for label in classes):
        raise ValueError(f"`labels` must name a node attribute. No node has {labels!r}")
    edges = [(position[source], position[target]) for source, target in graph.edges()]
    defaults = {"directed": graph.is_directed(), "node_ids": list(position)}
    return Graph(matrix, edges, classes, **defaults | options)


def from_spektral(source: Any, **options: Any) -> Graph:
    if not hasattr(source, "graphs"):
        return _from_spektral_graph(source, None, None, options)
    if len(source) != 1:
        raise ValueError(
            "`from_spektral` makes one graph: convert the data set's graphs one by one, or pass "
            f"it straight to a model. Received: {len(source)} graphs"
        )
    masks = {ours: getattr(source, theirs, None) for ours, theirs in _SPEKTRAL_MASKS.items()}
    return _from_spektral_graph(source[0], source.a, None, masks | options)


def as_graphs(data: Any, node_labels: bool) -> list[Graph]:
    """A `Graph`, a Spektral `Dataset` or a sequence of either's graphs, as a list of ours."""
    if isinstance(data, Graph) or (hasattr(data, "n_nodes") and not hasattr(data, "graphs")):
        data = [data]
    elif node_labels and hasattr(data, "graphs") and len(data) == 1:
        return [from_spektral(data)]
    shared = getattr(data, "a", None)
    graphs = []
    for item in data:
        if not isinstance(item, Graph) and not hasattr(item, "n_nodes"):
            raise TypeError(
                "Expected a `gx.Graph`, a list of them, or a Spektral `Dataset`; see "
                f"`Graph.from_networkx` and `Graph.from_scipy`. Received: {type(data).__name__}"
            )
        graphs.append(
            item if isinstance(item, Graph) else _from_spektral_graph(item, shared, node_labels, {})
        )
    return graphs


def _from_spektral_graph(
    graph: Any, shared_adjacency: Any, node_labels: bool | None, options: dict[str, Any]
) -> Graph:
    adjacency = shared_adjacency if graph.a is None else graph.a
    if adjacency is None:
        raise ValueError("A Spektral graph needs an adjacency `a`, its own or its data set's.")
    features = np.ones((adjacency.shape[0], 1)) if graph.x is None else graph.x
    if graph.y is not None:
        y = np.asarray(graph.y)
        if node_labels is None:
            per_node = y.ndim > 0 and len(y) == features.shape[0]
            node_labels = per_node and (y.ndim == 2 or not _is_one_hot(y))
        if node_labels:
            options = {"labels": _classes(y.reshape(len(y), -1))} | options
        else:
            options = {"label": _classes(y.reshape(1, -1))[0]} | options
    # Spektral's convolutions compute `a @ x`, so a row there is a target.
    return Graph(features, matrix_edges(adjacency, features)[:, ::-1], **options)


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=-1) <= 1).all())


def _classes(rows: np.ndarray) -> list[Any]:
    """One class a row. A one-hot row of zeros has none."""
    if rows.shape[1] == 1:
        return list(rows[:, 0].tolist())
    if not _is_one_hot(rows):
        raise ValueError(f"`y` must hold classes, plain or one-hot. Received: {rows[:3]}")
    return [int(row.argmax()) if row.any() else None for row in rows]
