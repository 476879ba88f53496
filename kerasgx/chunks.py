"""Loops over a few rows at a time, inside a TensorFlow graph, which bound its memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

_MATRIX = tf.TensorSpec((None, None), "float64")

TOKENS_AT_ONCE = 1024
"""How many tokens a transformer reads at once. Their gradient takes up to 1 MB each."""
ROWS_ARE_FEW = ContextVar("rows_are_few", default=False)
"""Whether the function being traced gets at most `TOKENS_AT_ONCE` tokens, and so needs no loop."""


@contextmanager
def with_few_rows() -> Iterator[None]:
    """Makes `ROWS_ARE_FEW` true inside the block."""
    token = ROWS_ARE_FEW.set(True)
    try:
        yield
    finally:
        ROWS_ARE_FEW.reset(token)


def in_chunks(count: tf.Tensor, size: tf.Tensor, step: Callable[..., Any], state: Any) -> Any:
    """Runs `state = step(rows, state)` for `size` rows at a time, and returns the last state.

    A size of None takes all at once, without the loop, which costs more than a small model does.
    """
    if size is None:
        return step(tf.range(count), state)

    def body(start: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        return start + size, step(tf.range(start, tf.minimum(start + size, count)), state)

    return tf.while_loop(lambda start, _: start < count, body, (0, state), parallel_iterations=1)[1]


def map_chunks(
    count: tf.Tensor,
    size: tf.Tensor,
    function: Callable[..., tf.Tensor],
    spec: tf.TensorSpec = _MATRIX,
) -> tf.Tensor:
    """The results of `function(rows)`, joined, in the type and shape of `spec`."""
    if size is None:
        return tf.ensure_shape(tf.cast(function(tf.range(count)), spec.dtype), spec.shape)

    def step(rows: tf.Tensor, parts: tf.TensorArray) -> tf.TensorArray:
        return parts.write(rows[0] // size, tf.cast(function(rows), spec.dtype))

    parts = tf.TensorArray(spec.dtype, -(-count // size), infer_shape=False)
    return tf.ensure_shape(in_chunks(count, size, step, parts).concat(), spec.shape)
