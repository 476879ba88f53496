"""Checks of the layers' arguments. Each error names the argument, the expectation and the value."""

import math
from collections.abc import Callable, Collection
from numbers import Integral
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.internals import only_finding_shapes, under_xla
from kerasgx.layers.operations.neighbours import EdgeList, Tensor

MAX_DENSE_VALUES = 2**28


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {list(choices)}. Received: {name}={value!r}")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be an integer of at least {minimum}. Received: {name}={value!r}"
        )


def check_rate(name: str, value: float) -> None:
    if not 0 <= value < 1:
        raise ValueError(f"`{name}` must be at least 0 and below 1. Received: {name}={value!r}")


def _check_shape(name: str, tensor: Tensor, expected: tuple[int | None, ...], axes: str) -> None:
    shape = tuple(tensor.shape)
    if len(shape) != len(expected) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(shape, expected, strict=True)
    ):
        raise ValueError(
            f"`{name}` must have shape {axes}, here {expected}. Received: {name}.shape={shape}"
        )


def check_graph(
    x: Tensor,
    adjacency: Tensor,
    edges: Tensor,
    edge_features: Tensor = None,
    edge_weights: Tensor = None,
    x_target: Tensor = None,
) -> None:
    """Checks a graph layer's inputs, as far as their static shapes and dtypes can tell."""
    if (adjacency is None) == (edges is None):
        received = "neither" if edges is None else "both"
        raise ValueError(f"Pass exactly one of `adjacency` and `edges`. Received: {received}")
    if len(x.shape) not in (2, 3):
        raise ValueError(
            "`x` must have shape (nodes, features) or (batch, nodes, features). "
            f"Received: x.shape={tuple(x.shape)}"
        )
    if isinstance(edges, EdgeList):
        return
    *batch, nodes, _ = x.shape
    lead, targets = "batch, " * len(batch), nodes
    if x_target is not None:
        _check_shape("x_target", x_target, (*batch, None, None), f"({lead}targets, features)")
        targets = x_target.shape[-2]
    if adjacency is not None:
        edge_names = lead + ("nodes, nodes" if x_target is None else "targets, sources")
        axes = f"({edge_names}), or an edge list be passed as `edges=`"
        _check_shape("adjacency", adjacency, (*batch, targets, nodes), axes)
        edge_axes = tuple(adjacency.shape)
        if is_sparse(adjacency):
            stored = adjacency.values.shape[0] if isinstance(adjacency, tf.SparseTensor) else None
            edge_axes, edge_names = (stored,), "stored entries"
    else:
        _check_shape("edges", edges, (*batch, None, 2), f"({lead}edges, 2)")
        # Keras saves only the shapes of a subclassed model's inputs, and builds it on floats.
        is_made_up = only_finding_shapes() or edges.shape[-2] == 0
        if not (keras.backend.is_int_dtype(edges.dtype) or is_made_up):
            raise ValueError(f"`edges` must hold integers. Received: edges.dtype={edges.dtype}")
        edge_axes, edge_names = tuple(edges.shape[:-1]), f"{lead}edges"
    if edge_features is not None:
        _check_shape(
            "edge_features", edge_features, (*edge_axes, None), f"({edge_names}, features)"
        )
    if edge_weights is not None:
        _check_shape("edge_weights", edge_weights, edge_axes, f"({edge_names})")


def is_sparse(tensor: Tensor) -> bool:
    return isinstance(tensor, tf.SparseTensor) or getattr(tensor, "sparse", False) is True


def check_dense_size(shape: tuple[int | None, ...], values_per_edge: int) -> None:
    values = math.prod(size or 1 for size in shape) * values_per_edge
    if values > MAX_DENSE_VALUES:
        raise ValueError(
            f"An `adjacency` of shape {shape} needs several tensors of {4 * values / 2**30:.1f} GB "
            f"here, and the limit is {4 * MAX_DENSE_VALUES / 2**30:.0f} GB each. Use the edge-list "
            "form, whose cost grows with the edges (`edges=`, or form='edges' in a model)."
        )


def check_edge_range(x: Tensor, edges: Tensor, x_target: Tensor | None = None) -> Tensor:
    """Raises for an edge that names no node. XLA cannot raise, so there `x` comes back as NaN."""
    sizes = [ops.shape(nodes)[-2] for nodes in (x, x if x_target is None else x_target)]
    last = tf.cast(tf.stack(sizes), "int64") - 1
    pairs = ops.reshape(ops.cast(edges, "int64"), (-1, 2))
    known = ops.all((pairs >= 0) & (pairs <= last), axis=1)
    stray = ~(known | ops.all(ops.equal(pairs, -1), axis=1))
    return _checked(
        x,
        stray,
        "`edges` must name nodes from 0 to {}, or be (-1, -1) as padding. Received: edge {}",
        lambda: (last[0] if x_target is None else last, tf.boolean_mask(pairs, stray)[:1]),
    )


def check_edge_weights(x: Tensor, weights: Tensor) -> Tensor:
    """Raises for a negative or non-finite weight. Under XLA, `x` comes back as NaN instead."""
    is_invalid = ~((weights >= 0) & ops.isfinite(weights))
    message = (
        "`edge_weights` must be finite and at least 0; pass signed values as `edge_features`. "
        "Received: {}"
    )
    return _checked(x, is_invalid, message, lambda: (tf.boolean_mask(weights, is_invalid)[:1],))


def _checked(x: Tensor, is_wrong: Tensor, message: str, shown: Callable[[], Any]) -> Tensor:
    """Returns `x`, or raises `message`, filled in from `shown()`, if any of `is_wrong` is true."""
    if under_xla():
        return ops.where(ops.any(is_wrong), float("nan"), x)
    if tf.executing_eagerly():
        if ops.any(is_wrong):
            raise ValueError(message.format(*(one.numpy().squeeze().tolist() for one in shown())))
        return x
    text = tf.strings.format(message, shown())
    with tf.control_dependencies([tf.debugging.Assert(~ops.any(is_wrong), [text])]):
        return tf.identity(x)
