"""The arguments of a `Graph`, from SciPy, networkx and Spektral."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from kerasgx.graphs.named_columns import GraphDataWarning

if TYPE_CHECKING:
    import networkx as nx

Columns = dict[str, Any]

_FEW_CATEGORIES, _MAX_CATEGORIES = 20, 200
_SPEKTRAL_MASKS = {"train_mask": "mask_tr", "validation_mask": "mask_va", "test_mask": "mask_te"}


def overruled(found: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """A converter's arguments with the user's own. Names go with the features that they name."""
    stale = [f"{name[:-1]}_names" for name in ("features", "edge_features") if name in options]
    return found | dict.fromkeys(stale) | options


def matrix_edges(adjacency: Any, features: Any) -> dict[str, Any]:
    """The edge (row, column) for each non-zero entry, and its weight."""
    matrix, count = scipy.sparse.coo_array(adjacency), np.shape(features)[0]
    if matrix.shape != (count, count):
        raise ValueError(
            f"`adjacency` must have shape {(count, count)}, for the {count} rows of `features`. "
            f"Received: {matrix.shape}"
        )
    # In row-major order, which is that of Spektral's edge features.
    stored = np.lexsort(matrix.coords[::-1])
    stored = stored[matrix.data[stored] != 0]
    edges = np.stack(matrix.coords, axis=1)[stored]
    return {"edges": edges} | _with_weights({}, matrix.data[stored], "weight")


def _with_weights(columns: Columns, weights: Any, name: str, keep: bool = False) -> dict[str, Any]:
    """The `edge_features` and `edge_weights` of a `Graph`.

    Signed weights become a feature. Weights that are all 1 are dropped, unless `keep` asks that
    parallel edges stay apart and no feature does that.
    """
    weights = np.asarray(weights, float)
    if is_signed := (weights < 0).any():
        columns = columns | {name: weights}
    is_needed = not is_signed and ((weights != 1).any() or (keep and not columns))
    return {"edge_features": _table(columns), "edge_weights": weights if is_needed else None}


def _table(columns: Columns) -> Any:
    import pandas as pd

    return pd.DataFrame(columns) if columns else None


def from_networkx(
    graph: nx.Graph,
    features: str | Sequence[str] | None,
    labels: str | None,
    edge_features: str | Sequence[str] | None,
    weight: str | None,
) -> dict[str, Any]:
    """The arguments of a `Graph` for one of networkx. `Graph.from_networkx` has the options."""
    position = {node: index for index, node in enumerate(graph)}
    if features is None:
        matrix = scipy.sparse.eye_array(len(position))
    else:
        matrix = _table(_attributes("Node", graph.nodes(data=True), features))
    classes = None if labels is None else [label for _, label in graph.nodes(data=labels)]
    if classes is not None and all(label is None for label in classes):
        raise ValueError(f"`labels` must name a node attribute. No node has {labels!r}")
    edges = [((source, target), data) for source, target, data in graph.edges(data=True)]
    if edge_features is None:
        edge_features = _usable_attributes([data for _, data in edges], weight)
    elif weight in ([edge_features] if isinstance(edge_features, str) else edge_features):
        weight = None
    if weight not in (None, "weight") and edges and not any(weight in data for _, data in edges):
        raise ValueError(f"`weight` must name an edge attribute. No edge has {weight!r}")
    columns, weights = (
        _attributes("Edge", edges, edge_features),
        [x.get(weight, 1) for _, x in edges],
    )
    return {
        "features": matrix,
        "edges": [(position[source], position[target]) for (source, target), _ in edges],
        "labels": classes,
        "directed": graph.is_directed(),
        "node_ids": list(position),
    } | _with_weights(columns, weights, str(weight), keep=graph.is_multigraph())


def _attributes(kind: str, items: Iterable[tuple[Any, Any]], names: str | Sequence[str]) -> Columns:
    """A column for each of these attributes, or for each entry of one that is a vector."""
    names, items, columns = [names] if isinstance(names, str) else names, list(items), {}
    for item, attributes in items:
        if missing := [name for name in names if name not in attributes]:
            raise ValueError(f"{kind} {item!r} lacks {missing}. It has: {list(attributes)}")
    for name in names if items else ():
        values = [attributes[name] for _, attributes in items]
        if np.ndim(values[0]) == 0:
            columns[str(name)] = values
        else:
            columns |= {f"{name}[{i}]": one for i, one in enumerate(np.vstack(values).T)}
    return columns


def _usable_attributes(edges: list[dict[str, Any]], weight: str | None) -> list[str]:
    """The attributes that every edge has as numbers or categories. Others get a warning."""

    def is_usable(name: str) -> bool:
        values = [edge.get(name) for edge in edges]
        if all(isinstance(value, str) for value in values):
            return len(set(values)) <= max(_FEW_CATEGORIES, min(len(values) // 2, _MAX_CATEGORIES))
        try:
            return bool(np.isfinite(np.array(values, float)).all())
        except TypeError, ValueError:
            return False

    names = dict.fromkeys(name for edge in edges for name in edge if name != weight)
    usable = [name for name in names if is_usable(name)]
    if others := [name for name in names if name not in usable]:
        warnings.warn(
            f"The edge attributes {others} are left out: some edges lack them, or they are neither "
            "numbers nor categories. `edge_features=` chooses the attributes.",
            GraphDataWarning,
            stacklevel=4,
        )
    return usable


def from_spektral(source: Any) -> dict[str, Any]:
    """The arguments of a `Graph` for a Spektral graph, or for a data set of one with its masks."""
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
    """The arguments of a `Graph` for one Spektral graph.

    With `node_labels=None`, the shape of `y` tells whether it is for the nodes or the graph.
    """
    adjacency = shared_adjacency if graph.a is None else graph.a
    if adjacency is None:
        raise ValueError("A Spektral graph needs an adjacency `a`, its own or its data set's.")
    features = np.ones((adjacency.shape[0], 1)) if graph.x is None else graph.x
    # Spektral's convolutions compute `a @ x`, so a row there is a target.
    arguments = {"features": features} | matrix_edges(adjacency, features)
    entries = arguments["edges"]
    arguments["edges"] = entries[:, ::-1]
    if np.ndim(graph.e) == 2 and len(graph.e) != len(entries):
        warnings.warn(
            f"`e` is left out: it has {len(graph.e):,} rows, and `a` has {len(entries):,} edges.",
            GraphDataWarning,
            stacklevel=4,
        )
    elif graph.e is not None:
        values = graph.e[tuple(entries.T)] if np.ndim(graph.e) == 3 else graph.e
        signed = [] if arguments["edge_features"] is None else [arguments["edge_features"]]
        arguments["edge_features"] = np.column_stack([values, *signed])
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
