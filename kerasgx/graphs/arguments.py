"""A `Graph`'s arguments, checked and made into arrays that cannot be changed."""

from typing import Any

import numpy as np
import scipy.sparse

from kerasgx.graphs.features import Features


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def check_length(name: str, shape: tuple[int, ...], count: int) -> None:
    if shape != (count,):
        raise ValueError(
            f"`{name}` must have one entry for each of {count} nodes. Received: {shape=}"
        )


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


def read_edges(edges: Any, count: int, directed: bool) -> np.ndarray:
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
    edges = edges if directed else np.vstack([edges, edges[:, ::-1]])
    sources, targets = edges.T.astype(np.int64)
    keys = np.sort(targets * count + sources)
    targets, sources = np.divmod(keys[np.diff(keys, prepend=-1) > 0], count)
    return _frozen(np.stack([sources, targets], axis=1).astype(np.int32))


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
