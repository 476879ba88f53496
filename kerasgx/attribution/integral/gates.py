"""A model as a function of gates, one for each word, column or edge: 1 keeps it, 0 removes it.

Every method and every measure of trust is stated once, in these terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.array_integral import PathIntegral
from kerasgx.attribution.integral.path_integral import Goal, Integral, Integrator
from kerasgx.attribution.integral.paths import Outputs, Paths, chunk_size, ends_of
from kerasgx.attribution.integral.quadrature import Rule

Forward = Callable[[tf.Tensor, Any], tf.Tensor]
"""A function from (gates, fixed) to a model's outputs, `(rows, outputs)`."""


class Quantity(NamedTuple):
    """What is explained, as a task defines it: log-odds, or a value in its own unit."""

    of: Callable[[tf.Tensor], tf.Tensor]
    """Turns a model's outputs into the quantity, for each output."""
    choose: Callable[[tf.Tensor], tf.Tensor]
    absolute_tolerance: float

    @property
    def goal(self) -> Goal:
        """The `Goal` for integrals of this quantity."""
        return Goal(self.choose, self.absolute_tolerance)

    def along(self, forward: Forward) -> Outputs:
        """The quantity as a function of the gates."""
        return lambda gates, fixed, _: self.of(forward(gates[0], fixed))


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
    paths, outputs = Paths([gates], fixed), quantity.along(forward)
    chunk = chunk_size((gates, fixed))
    ends = ends_of(outputs, paths, chunk)
    return Integrator(outputs, quantity.goal).whole(paths, ends, target, rule, chunk, max_steps)


class GateFunction(Protocol):
    """The explained quantity as a function of gates, and of what is fixed for a batch."""

    def choose(self, explained: np.ndarray) -> Any:
        """The output to explain for each example, if the user names none."""

    def evaluate(self, gates: np.ndarray, rows: np.ndarray, fixed: Any) -> np.ndarray:
        """The quantity for the examples at `rows`, which may repeat, under these gates."""

    def integrate(
        self, gates: np.ndarray, fixed: Any, target: np.ndarray, rule: Rule, chunk: int | None
    ) -> Integral:
        """Integrates from closed gates to `gates`."""


class GatedFunction:
    """The `GateFunction` of a `Forward`."""

    def __init__(
        self, forward: Forward, quantity: Quantity, fixed: Any, gate_rank: int = 2
    ) -> None:
        specs = Paths([tf.TensorSpec([None] * gate_rank)], fixed)
        self._quantity = quantity
        self._integral = PathIntegral(quantity.along(forward), specs, quantity.goal)

    def choose(self, explained: np.ndarray) -> Any:
        return self._quantity.choose(explained)

    def evaluate(self, gates: np.ndarray, rows: np.ndarray, fixed: Any) -> np.ndarray:
        return self._integral.evaluate(Paths([gates], fixed), rows)

    def integrate(
        self, gates: np.ndarray, fixed: Any, target: np.ndarray, rule: Rule, chunk: int | None
    ) -> Integral:
        return self._integral(Paths([gates], fixed), target, rule, chunk)


@dataclass(frozen=True)
class Gated:
    """A padded batch of examples, with the function that runs them under any gates."""

    function: GateFunction
    fixed: Any
    positions: np.ndarray
    """The position of each row among all examples."""
    counts: np.ndarray
    """How many of a row's gates, from the first, stand for something."""
    shape: tuple[int, ...]
    """The shape of one row's gates."""

    @cached_property
    def open_gates(self) -> np.ndarray:
        """The gates of the whole examples: 1 for each that stands for something, 0 for padding."""
        gates = np.zeros((len(self.counts), *self.shape), np.float32)
        gates[np.arange(self.shape[0]) < self.counts[:, None]] = 1
        return gates

    def explained(self, gates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The quantity for the examples at `rows`, which may repeat, under these gates."""
        return self.function.evaluate(gates, rows, self.fixed)

    def integrate(self, target: np.ndarray, rule: Rule, chunk: int | None = None) -> Integral:
        """Integrates from closed gates to open ones."""
        return self.function.integrate(self.open_gates, self.fixed, target, rule, chunk)
