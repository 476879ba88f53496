"""Errors for graph layers' arguments: each names the argument, the expectation and the value."""

import math
from collections.abc import Collection
from numbers import Integral
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.internals import under_xla
from kerasgx.layers.neighbours import EdgeList, Tensor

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


def check_graph(x: Tensor, adjacency: Tensor, edges: Tensor, edge_features: Tensor) -> None:
    """Checks all that static shapes and dtypes can tell."""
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
    lead = "batch, " * len(batch)
    if adjacency is not None:
        axes = f"({lead}nodes, nodes), or an edge list be passed as `edges=`"
        _check_shape("adjacency", adjacency, (*batch, nodes, nodes), axes)
        edge_axes, edge_names = tuple(adjacency.shape), "nodes, nodes"
    else:
        _check_shape("edges", edges, (*batch, None, 2), f"({lead}edges, 2)")
        if not keras.backend.is_int_dtype(edges.dtype) and edges.shape[-2] != 0:
            raise ValueError(f"`edges` must hold integers. Received: edges.dtype={edges.dtype}")
        edge_axes, edge_names = tuple(edges.shape[:-1]), "edges"
    if edge_features is not None:
        axes = f"({lead}{edge_names}, features)"
        _check_shape("edge_features", edge_features, (*edge_axes, None), axes)


def check_dense_size(shape: tuple[int | None, ...], values_per_edge: int) -> None:
    values = math.prod(size or 1 for size in shape) * values_per_edge
    if values > MAX_DENSE_VALUES:
        raise ValueError(
            f"An `adjacency` of shape {shape} needs several tensors of {4 * values / 2**30:.1f} GB "
            f"here, and the limit is {4 * MAX_DENSE_VALUES / 2**30:.0f} GB each. Use the edge-list "
            "form, whose cost grows with the edges (`edges=`, or form='edges' in a model)."
        )


def check_edge_range(x: Tensor, edges: Tensor) -> Tensor:
    """Raises for an edge that names no node. XLA cannot raise, so there `x` comes back as NaN."""
    num_nodes = ops.shape(x)[-2]
    pairs = ops.reshape(ops.cast(edges, "int64"), (-1, 2))
    known = ops.all((pairs >= 0) & (pairs < ops.cast(num_nodes, "int64")), axis=1)
    stray = ~(known | ops.all(ops.equal(pairs, -1), axis=1))
    if under_xla():
        return ops.where(ops.any(stray), float("nan"), x)
    message = "`edges` must name nodes from 0 to {}, or be (-1, -1) as padding. Received: edge {}"
    strays = tf.boolean_mask(pairs, stray)
    if tf.executing_eagerly():
        if len(strays):
            raise ValueError(message.format(int(num_nodes) - 1, strays[0].numpy().tolist()))
        return x
    text = tf.strings.format(message, (ops.convert_to_tensor(num_nodes) - 1, strays[:1]))
    with tf.control_dependencies([tf.debugging.Assert(~ops.any(stray), [text])]):
        return tf.identity(x)
