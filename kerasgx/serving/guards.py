"""Checks inside an exported graph, which turn a bad request into an error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from kerasgx.attribution.integral.quadrature import FIRST_STEPS, MAX_STEPS, Quadrature, Rule
from kerasgx.layers.checks import check_count

Request = dict[str, tf.Tensor]
Condition = tuple[tf.Tensor, str]
"""(booleans that must all be true, what to say otherwise)."""

PER_ROW = tf.TensorSpec([None], "int32")
EXPLAIN_SPEC = {"target": PER_ROW, "max_steps": PER_ROW}


@dataclass(frozen=True)
class Signature:
    spec: dict[str, tf.TensorSpec]
    function: Callable[[Request], Request]


@dataclass(frozen=True)
class Limits:
    """See `export`."""

    max_tokens: int
    max_values: int
    max_steps: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_count(name, value, FIRST_STEPS)
        if self.max_steps > MAX_STEPS:
            raise ValueError(f"`max_steps` may be at most {MAX_STEPS}. Received: {self.max_steps}")

    def rule(self) -> Rule:
        return Quadrature(max_steps=self.max_steps).rule()


def checked(request: Request, *conditions: Condition) -> Request:
    """`request`, which nothing can read until the conditions hold."""
    asserts = [
        tf.debugging.Assert(tf.reduce_all(holds), [message]) for holds, message in conditions
    ]
    with tf.control_dependencies(asserts):
        return {name: tf.identity(tensor) for name, tensor in request.items()}


def same_size(request: Request, names: Iterable[str], axis: int) -> Condition:
    sizes = tf.stack([tf.shape(request[name])[axis] for name in names])
    what = "number of rows" if axis == 0 else "length"
    return sizes == sizes[0], f"{', '.join(names)} must have the same {what}"


def within(request: Request, name: str, low: Any, high: Any, bounds: str) -> Condition:
    return (request[name] >= low) & (request[name] <= high), f"{name} must be from {bounds}"


def well_formed(request: Request, limits: Limits) -> Request:
    """What holds for every request."""
    values = tf.add_n([tf.size(tensor, "int64") for tensor in request.values()])
    conditions = [
        same_size(request, list(request), 0),
        (tf.stack([tf.size(x) for x in request.values()]) > 0, "No input may be empty: pad it"),
        (values <= limits.max_values, f"A request may have at most {limits.max_values} values"),
    ]
    if "max_steps" in request:
        bounds = f"{FIRST_STEPS} to {limits.max_steps}"
        conditions.append(within(request, "max_steps", FIRST_STEPS, limits.max_steps, bounds))
    return checked(request, *conditions)


def known_target(request: Request, num_outputs: int) -> Request:
    bounds = f"0 to {num_outputs - 1}, or -1 for the predicted class"
    return checked(request, within(request, "target", -1, num_outputs - 1, bounds))
