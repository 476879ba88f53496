"""A `Graph`'s arguments, checked and made into arrays that cannot be changed."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from kerasgx.graphs.features import Features
from kerasgx.graphs.named_columns import Names, from_table

MAX_NODES = 2**31


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def check_length(name: str, shape: tuple[int, ...], count: int) -> None:
    if shape != (count,):
        raise ValueError(
            f"`{name}` must have one entry for each of {count} nodes. Received: {shape=}"
        )


def check_distinct(node_ids: Sequence[Hashable]) -> None:
    if len(set(node_ids)) < len(node_ids):
        [(repeated, _)] = Counter(node_ids).most_common(1)
        raise ValueError(f"`node_ids` must all differ. Received: {repeated!r} more than once")


def read_features(features: Any) -> Features:
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, dtype=np.float32, copy=True)
        features.sum_duplicates()
        values = features.data
    elif isinstance(features, np.memmap) and features.dtype == np.float32 and features.mode == "r":
        values = features
    else:
        try:
            features = values = np.array(features, np.float32)
        except (TypeError, ValueError) as error:
            raise ValueError(f"`features` must be a matrix of numbers: {error}") from error
    if features.ndim != 2 or 0 in features.shape:
        raise ValueError(
            f"`features` must have shape (nodes, features). Received: {features.shape}"
        )
    if not np.isfinite(_frozen(values).sum(dtype=float)):
        node = np.flatnonzero(~np.isfinite(features.sum(axis=1)))[0]
        raise ValueError(f"`features` must be finite. Received: NaN or infinity at node {node}")
    return features


def with_names(argument: str, values: Any, names: Any) -> tuple[Any, Names | None]:
    """Features and their names, which a DataFrame brings along."""
    if hasattr(values, "to_frame"):
        values = values.to_frame()
    if hasattr(values, "columns") and hasattr(values, "iloc"):
        is_named = any(isinstance(name, str) for name in values.columns)
        values, column_names = from_table(values, argument)
        names = column_names if names is None and is_named else names
    return values, None if names is None else tuple(map(str, names))


def check_names(argument: str, names: Names | None, values: Features | None) -> None:
    width = 0 if values is None else values.shape[1]
    if names is not None and not len(names) == len(set(names)) == width:
        raise ValueError(
            f"`{argument}` must be {width} different names. Received: {list(names)!r:.300}"
        )


def read_pairs(edges: Any, count: int) -> np.ndarray:
    edges = np.asarray(edges)
    if edges.size == 0:
        edges = np.zeros((0, 2), int)
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
        raise ValueError(
            "`edges` must be integers of shape (edges, 2); `Graph.from_scipy` takes a matrix. "
            f"Received: {edges.dtype} of shape {edges.shape}"
        )
    if len(strays := edges[((edges < 0) | (edges >= count)).any(axis=1)]):
        raise ValueError(
            f"`edges` must name nodes from 0 to {count - 1}. Received: edge {strays[0].tolist()}"
        )
    return edges


def pair_keys(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each (source, target) row. They sort by target, and then by source."""
    return pairs[:, 1].astype(np.int64) * count + pairs[:, 0].astype(np.int64)


def read_edges(
    edges: Any, count: int, directed: bool, features: Any, weights: Any
) -> dict[str, np.ndarray | None]:
    """The edges, sorted by target, and their features and weights in the same order."""
    pairs = read_pairs(edges, count)
    data = {"edge_features": features, "edge_weights": weights}
    given = {name: _per_edge(name, x, len(pairs)) for name, x in data.items() if x is not None}
    if not given:
        keys = np.sort(pair_keys(pairs if directed else np.vstack([pairs, pairs[:, ::-1]]), count))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    else:
        rows = np.arange(len(pairs))
        if not directed:
            again = _to_reverse(pairs, np.column_stack(list(given.values())), count)
            rows, pairs = np.concatenate([rows, again]), np.vstack([pairs, pairs[again, ::-1]])
        order = np.argsort(keys := pair_keys(pairs, count), kind="stable")
        keys, given = keys[order], {name: _frozen(x[rows[order]]) for name, x in given.items()}
    targets, sources = np.divmod(keys, count)
    return data | given | {"edges": _frozen(np.stack([sources, targets], 1).astype(np.int32))}


def _per_edge(name: str, values: Any, count: int) -> np.ndarray:
    try:
        array = np.array(values.toarray() if scipy.sparse.issparse(values) else values, np.float32)
    except (TypeError, ValueError) as error:
        hint = "; for categories, pass a DataFrame" if name == "edge_features" else ""
        raise ValueError(f"`{name}` must be numbers{hint}: {error}") from error
    are_weights = name == "edge_weights"
    if not are_weights and array.ndim == 1:
        array = array[:, None]
    if array.ndim != (1 if are_weights else 2) or len(array) != count:
        raise ValueError(
            f"`{name}` must have one {'number' if are_weights else 'row'} for each of {count} "
            f"edges. Received: shape {array.shape}"
        )
    if len(odd := np.argwhere(~np.isfinite(array))):
        raise ValueError(f"`{name}` must be finite. Received: NaN or infinity at edge {odd[0, 0]}")
    if are_weights and (array < 0).any():
        raise ValueError(
            "`edge_weights` must be at least 0; pass signed values as `edge_features`. "
            f"Received: {array.min():g} at edge {array.argmin()}"
        )
    return array


def _to_reverse(pairs: np.ndarray, data: np.ndarray, count: int) -> np.ndarray:
    """The rows whose reverse an undirected graph adds.

    Where most edges are listed both ways with the same data, only the others need one. Otherwise
    two such rows are two edges, as are a payment and its return.
    """
    rows = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    keys, data = pair_keys(np.sort(pairs[rows], axis=1), count), data[rows]
    if 4 * (len(keys) - len(np.unique(keys))) <= len(keys):
        return rows
    # Rows with the same two nodes and data are sorted into a run, with one direction first.
    is_back = pairs[rows, 0] > pairs[rows, 1]
    order = np.lexsort([is_back, *data.T, keys])
    is_new = (np.diff(keys[order]) != 0) | (np.diff(data[order], axis=0) != 0).any(axis=1)
    runs = np.cumsum(np.append(0, is_new))
    sizes, backs = np.bincount(runs), np.bincount(runs, is_back[order])
    matched, place = np.minimum(backs, sizes - backs)[runs], np.arange(len(runs))
    place -= (np.cumsum(sizes) - sizes)[runs]
    lacking = order[(place >= matched) & (place < sizes[runs] - matched)]
    return rows[np.sort(lacking)] if 2 * len(lacking) < len(rows) else rows


def with_their_data(graph: Any, edges: Any, directed: bool) -> dict[str, Any]:
    """New edges for a graph that has edge data. Those that stay keep theirs, and any parallels."""
    pairs = read_pairs(edges, MAX_NODES)
    pairs = np.unique(pairs if directed else np.vstack([pairs, pairs[:, ::-1]]), axis=0)
    old, new = pair_keys(graph.edges, MAX_NODES), pair_keys(pairs, MAX_NODES)
    kept, added = np.isin(old, new), pairs[~np.isin(new, old)]
    features, weights = graph.edge_features, graph.edge_weights
    if features is not None and len(added):
        raise ValueError(
            f"The new edge {added[0].tolist()} needs `edge_features`, like the others."
        )
    return {
        "edges": np.vstack([graph.edges[kept], added.astype(int)]),
        "edge_features": None if features is None else features[kept],
        "edge_weights": None if weights is None else np.append(weights[kept], np.ones(len(added))),
    }


def read_label(label: Any) -> Any:
    """One label as a plain value or a tuple of them; None if it is missing."""
    if isinstance(label, np.ndarray | np.generic):
        label = label.tolist()
    if isinstance(label, list | tuple | set | frozenset):
        values = tuple(map(read_label, label))
        return None if values and all(value is None for value in values) else values
    if label is None or isinstance(label, str | int):
        return label
    import pandas as pd

    return None if pd.isna(label) else label


def read_labels(labels: Any, count: int, unlabelled: Any) -> np.ndarray:
    """An object array of what `read_label` gives for each node."""
    given = labels
    if len(getattr(labels, "shape", ())) == 2:
        rows = np.asarray(labels)
        given = rows[:, 0] if rows.shape[1] == 1 else rows
    listed = given.tolist() if hasattr(given, "tolist") else list(given)
    check_length("labels", (len(listed),), count)
    plain = np.fromiter(map(read_label, listed), object)
    # Among other negative numbers, -1 is a value too.
    negatives = {label for label in set(plain) if isinstance(label, int | float) and label < 0}
    if unlabelled != -1 or negatives == {-1}:
        plain[plain == unlabelled] = None
    return _frozen(plain)


def read_mask(name: str, mask: Any, count: int) -> np.ndarray | None:
    if mask is None:
        return None
    mask = np.array(mask)
    check_length(name, mask.shape, count)
    if mask.dtype.kind not in "biuf" or not (np.isfinite(mask) & (mask >= 0)).all():
        raise ValueError(f"`{name}` must hold booleans, or weights of at least 0. Received: {mask}")
    return _frozen(mask.astype(bool if np.isin(mask, (0, 1)).all() else np.float32))


def check_disjoint(masks: dict[str, np.ndarray | None]) -> None:
    train = masks["train_mask"]
    for name, mask in masks.items():
        if train is None or mask is None or name == "train_mask":
            continue
        if len(shared := np.flatnonzero((train > 0) & (mask > 0))):
            raise ValueError(
                f"`train_mask` and `{name}` must not overlap. Both have node {shared[0]}"
            )
