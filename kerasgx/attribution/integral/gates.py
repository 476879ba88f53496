"""A model as a function of gates, one for each word, column or edge: 1 keeps it, 0 removes it.

Every method and every measure of trust is stated once, in these terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.array_integral import PathIntegral
from kerasgx.attribution.integral.path_integral import (
    Goal,
    Integral,
    Outputs,
    Paths,
    chunk_size,
    integrate,
    map_chunks,
    take,
)
from kerasgx.attribution.integral.quadrature import Rule
from kerasgx.tracing import Traced

Forward = Callable[[tf.Tensor, Any], tf.Tensor]
"""(gates, fixed) -> a model's outputs, `(rows, outputs)`."""


class Quantity(NamedTuple):
    """What is explained, as a task defines it: log-odds, or a value in its own unit."""

    of: Callable[[tf.Tensor], tf.Tensor]
    """A model's outputs -> the quantity, for each output."""
    choose: Callable[[tf.Tensor], tf.Tensor]
    absolute_tolerance: float

    @property
    def goal(self) -> Goal:
        """The goal of its integrals."""
        return Goal(self.choose, self.absolute_tolerance)

    def along(self, forward: Forward) -> Outputs:
        """The quantity as a function of the gates."""
        return lambda moving, fixed: self.of(forward(moving[0], fixed))


def integrate_gates(
    forward: Forward,
    quantity: Quantity,
    gates: tf.Tensor,
    fixed: Any,
    target: tf.Tensor,
    rule: Rule,
    max_steps: tf.Tensor,
) -> Integral:
    """What `Gated.integrate` computes, for use inside another graph."""
    paths, outputs = Paths([gates], [tf.zeros_like(gates[:1])], fixed), quantity.along(forward)
    return integrate(outputs, paths, target, rule, max_steps=max_steps, goal=quantity.goal)


class GatedFunction:
    """The explained quantity under any gates. Each use is traced when first needed, just once."""

    def __init__(
        self, forward: Forward, quantity: Quantity, fixed: Any, gate_rank: int = 2
    ) -> None:
        outputs, gates = quantity.along(forward), tf.TensorSpec([None] * gate_rank)
        self.choose = quantity.choose
        self.integral = PathIntegral(outputs, [gates], fixed, goal=quantity.goal)
        owners = tf.TensorSpec([None], "int32")
        self.evaluate = Traced(partial(_evaluate, outputs), gates, owners, fixed)


def _evaluate(outputs: Outputs, gates: tf.Tensor, owners: tf.Tensor, fixed: Any) -> tf.Tensor:
    """`owners` holds the row of `fixed` that each row of gates is for."""

    def some(rows: tf.Tensor) -> tf.Tensor:
        return outputs([tf.gather(gates, rows)], take(fixed, tf.gather(owners, rows)))

    return map_chunks(tf.size(owners), chunk_size((gates, fixed)), some)


@dataclass(frozen=True)
class Gated:
    """A padded batch of examples, ready to have its gates turned."""

    function: GatedFunction
    fixed: Any
    positions: np.ndarray
    """Where its rows stand among all examples."""
    counts: np.ndarray
    """How many of a row's gates, from the first, stand for something."""
    shape: tuple[int, ...]
    """The shape of one row's gates."""

    @cached_property
    def open_gates(self) -> np.ndarray:
        """1 for every gate that stands for something."""
        gates = np.zeros((len(self.counts), *self.shape), np.float32)
        gates[np.arange(self.shape[0]) < self.counts[:, None]] = 1
        return gates

    def explained(self, gates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The quantity for the examples at `rows`, which may repeat, under these gates."""
        return self.function.evaluate(gates, rows, self.fixed).numpy()

    def integrate(self, target: np.ndarray, rule: Rule, chunk: int | None = None) -> Integral:
        """Integrates from closed gates to open ones."""
        paths = Paths([self.open_gates], [np.zeros_like(self.open_gates[:1])], self.fixed)
        return self.function.integral(paths, target, rule, chunk)
