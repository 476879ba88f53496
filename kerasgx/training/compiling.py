"""Compiling a step with XLA only once that earns its time back."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.tracing import Traced

# Compiling takes some seconds. That pays once the first figure of input values has gone through,
# where each call counts for its own values plus the second figure. The rule counts and does not
# time, so that a seed gives the same result on a busy machine.
_WORTH_COMPILING, _OF_A_CALL = 35_000_000, 16_000
_PRODUCTS_A_VALUE = 200
_LARGE = 1_000_000
"""A step with this many input values is always compiled, because that also saves much memory."""


def expect(function: Callable[[Any], Any], calls: int) -> None:
    """Tells a `Frugal` function how many calls are coming. Any other function is left alone."""
    if isinstance(function, Frugal):
        function.expected = calls


class Frugal:
    """A function that runs as a plain graph until enough work on one shape is done or expected.

    Args:
        spec: The input specs of the plain graph, or None to trace a graph for each shape.
        products: How many multiplications a call makes. It counts if the input's size understates
            the work.
    """

    def __init__(self, function: Callable[[Any], Any], spec: Any, products: float = 0) -> None:
        self._plain = Traced(function, *[] if spec is None else [spec])
        self._compiled = Traced(function, jit_compile=True)
        self._least, self.expected = products / _PRODUCTS_A_VALUE, 0
        self._calls: Counter[tuple[Any, ...]] = Counter()
        self._compiled_for: set[tuple[Any, ...]] = set()

    def __call__(self, inputs: Any) -> Any:
        shapes = tuple(tuple(np.shape(x)) for x in tf.nest.flatten(inputs))
        if shapes not in self._compiled_for:
            values, calls = sum(map(math.prod, shapes)), self._calls[shapes] + self.expected
            if (
                values >= _LARGE
                or calls * (_OF_A_CALL + max(values, self._least)) >= _WORTH_COMPILING
            ):
                self._compiled_for.add(shapes)
            self._calls[shapes] += 1
        self.expected = max(0, self.expected - 1)
        return (self._compiled if shapes in self._compiled_for else self._plain)(inputs)
