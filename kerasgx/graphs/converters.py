"""The arguments of a `Graph`, from SciPy, networkx and Spektral."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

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
    graph: nx.Graph, features: str | Sequence[str] | None, labels: str | None
) -> dict[str, Any]:
    """See `Graph.from_networkx`."""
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
    return {
        "features": matrix,
        "edges": edges,
        "labels": classes,
        "directed": graph.is_directed(),
        "node_ids": list(position),
    }


def from_spektral(source: Any) -> dict[str, Any]:
    """See `Graph.from_spektral`."""
    if not hasattr(source, "graphs"):
        return spektral_graph(source, None, None)
    if len(source) != 1:
        raise ValueError(
            "`from_spektral` makes one graph: convert the data set's graphs one by one, or pass "
            f"it straight to a model. Received: {len(source)} graphs"
        )
    masks = {ours: getattr(source, theirs, None) for ours, theirs in _SPEKTRAL_MASKS.items()}
    return spektral_graph(source[0], source.a, None) | masks


def spektral_graph(graph: Any, shared_adjacency: Any, node_labels: bool | None) -> dict[str, Any]:
    """With `node_labels=None`, the shape of `y` tells whether it is for the nodes or the graph."""
    adjacency = shared_adjacency if graph.a is None else graph.a
    if adjacency is None:
        raise ValueError("A Spektral graph needs an adjacency `a`, its own or its data set's.")
    features = np.ones((adjacency.shape[0], 1)) if graph.x is None else graph.x
    # Spektral's convolutions compute `a @ x`, so a row there is a target.
    arguments = {"features": features, "edges": matrix_edges(adjacency, features)[:, ::-1]}
    if graph.y is not None:
        y = np.asarray(graph.y)
        if node_labels is None:
            per_node = y.ndim > 0 and len(y) == features.shape[0]
            node_labels = per_node and (y.ndim == 2 or not _is_one_hot(y))
        if node_labels:
            arguments["labels"] = _labels(y.reshape(len(y), -1))
        else:
            arguments["label"] = _labels(y.reshape(1, -1))[0]
    return arguments


def _is_one_hot(rows: np.ndarray) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=-1) <= 1).all())


def _labels(rows: np.ndarray) -> list[Any]:
    """One label a row. One-hot rows give classes, and among them a row of zeros has none."""
    if rows.shape[1] == 1:
        return list(rows[:, 0].tolist())
    if not _is_one_hot(rows):
        return list(rows.tolist())
    return [int(row.argmax()) if row.any() else None for row in rows]
