"""A classifier as a function of gates, one for each word, column or edge: 1 keeps it, 0 removes it.

Every method and every measure of trust is stated once, in these terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.array_integral import PathIntegral
from kerasgx.attribution.integral.path_integral import (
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

Logits = Callable[[tf.Tensor, Any], tf.Tensor]
"""(gates, fixed) -> `(rows, classes)`."""


def log_odds(logits: tf.Tensor) -> tf.Tensor:
    """`log(p / (1 - p))` for every class. Unlike `p`, it does not flatten out near certainty."""
    logits = tf.cast(logits, "float32")
    top = tf.one_hot(tf.argmax(logits, axis=1), tf.shape(logits)[1], True, False)
    shifted = logits - tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
    # The sum over the other classes comes from a subtraction, except for the top class,
    # where that would lose all precision.
    shares = tf.exp(shifted)
    others = tf.math.log(tf.where(top, 1.0, tf.reduce_sum(shares, 1, keepdims=True) - shares))
    below_top = tf.reduce_logsumexp(tf.where(top, -1e30, shifted), axis=1, keepdims=True)
    return shifted - tf.where(top, below_top, others)


def _as_outputs(logits: Logits) -> Outputs:
    return lambda moving, fixed: log_odds(logits(moving[0], fixed))


def integrate_gates(
    logits: Logits,
    gates: tf.Tensor,
    fixed: Any,
    target: tf.Tensor,
    rule: Rule,
    max_steps: tf.Tensor,
) -> Integral:
    """What `Gated.integrate` computes, for use inside another graph."""
    paths = Paths([gates], [tf.zeros_like(gates[:1])], fixed)
    return integrate(_as_outputs(logits), paths, target, rule, max_steps=max_steps)


class GatedFunction:
    """The log-odds of every class. Each use is traced when first needed, once for all shapes."""

    def __init__(self, logits: Logits, fixed: Any, gate_rank: int = 2) -> None:
        outputs, gates = _as_outputs(logits), tf.TensorSpec([None] * gate_rank)
        self.integral = PathIntegral(outputs, [gates], fixed)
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
    """Of its rows, among all examples."""
    counts: np.ndarray
    """How many of a row's gates, from the first, stand for something."""
    shape: tuple[int, ...]
    """Of one row's gates."""

    @cached_property
    def open_gates(self) -> np.ndarray:
        gates = np.zeros((len(self.counts), *self.shape), np.float32)
        gates[np.arange(self.shape[0]) < self.counts[:, None]] = 1
        return gates

    def odds(self, gates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The log-odds of the examples at `rows`, which may repeat, under these gates."""
        return self.function.evaluate(gates, rows, self.fixed).numpy()

    def integrate(self, target: np.ndarray, rule: Rule, chunk: int | None = None) -> Integral:
        """From closed gates to open ones."""
        paths = Paths([self.open_gates], [np.zeros_like(self.open_gates[:1])], self.fixed)
        return self.function.integral(paths, target, rule, chunk)
