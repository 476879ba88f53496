"""Checks inside an exported graph.

The server passes any shape to the graph, so the graph checks each. A batching server also joins
several callers' rows, and gives an error to all of them. So a row with a bad value is set aside
and gets an `error` of its own, and the call fails only if no row is left.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral import FIRST_STEPS
from kerasgx.attribution.integral.quadrature import MAX_STEPS, Quadrature, Rule
from kerasgx.layers.checks import check_count
from kerasgx.serving.description import ERROR

Request = dict[str, tf.Tensor]
Condition = tuple[tf.Tensor, str]
"""A pair of booleans that must all be true, and the message to give if they are not."""
Screened = tuple[Request, list[Condition]]
"""A request in the form that the model takes, and conditions whose first axis is its rows."""


@dataclass(frozen=True)
class Input:
    """One input of a signature, and what the export's README says of it."""

    shape: tuple[int | None, ...]
    dtype: Any
    meaning: str


Inputs = dict[str, Input]


@dataclass(frozen=True)
class Signature:
    """One entry point of an export: its inputs, their checks, and what it computes.

    `function` gets the rows that `screen` lets pass. `screen` itself must fail on no value.
    """

    inputs: Inputs
    function: Callable[[Request], Request]
    screen: Callable[[Request], Screened] = lambda request: (request, [])
    has_rows: bool = True
    """False if the inputs are one whole, such as the nodes and edges of a single graph."""
    tables: Sequence[Any] = field(default=(), repr=False)
    """The look-up tables that it uses besides the model's."""

    @property
    def spec(self) -> dict[str, tf.TensorSpec]:
        """The inputs as TensorFlow declares them."""
        return {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in self.inputs.items()}


@dataclass(frozen=True)
class Limits:
    """The most tokens in a text, values in a request and integration steps that are served."""

    max_tokens: int = 5_000
    max_values: int = 2**24
    max_steps: int = 512

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_count(name, value, FIRST_STEPS)
        if self.max_steps > MAX_STEPS:
            raise ValueError(f"`max_steps` may be at most {MAX_STEPS}. Received: {self.max_steps}")

    def rule(self) -> Rule:
        """How an explanation's integral is refined."""
        return Quadrature(max_steps=self.max_steps).rule()

    def of_values(self, count: tf.Tensor) -> Condition:
        """The condition that a request has no more values than the limit."""
        return count <= self.max_values, f"A request may have at most {self.max_values} values"


def checked(request: Request, *conditions: tuple[tf.Tensor, str | tf.Tensor]) -> Request:
    """Asserts the conditions, and returns the request in a form that waits for those checks."""
    asserts = [
        tf.debugging.Assert(tf.reduce_all(holds), [message]) for holds, message in conditions
    ]
    with tf.control_dependencies(asserts):
        return dict(zip(request, tf.identity_n(list(request.values())), strict=True))


def within(request: Request, name: str, low: Any, high: Any, bounds: str) -> Condition:
    """The condition that an input lies from `low` to `high`. `bounds` is that range in words."""
    return (request[name] >= low) & (request[name] <= high), f"{name} must be from {bounds}"


def counted(
    request: Request, count: str, names: Sequence[str], least: int = 0, most: int | None = None
) -> tuple[Request, tf.Tensor, Condition]:
    """Clears the padding of some inputs, whose real length the input `count` gives.

    A batching server pads with copies of a request's first value, so only that length tells.

    Returns:
        The request with those inputs cut to one width and padded with blanks, which of their
        entries are real, and the condition that the length is not beyond that width.
    """
    axis = request[count].shape.rank
    widths = [tf.shape(request[name])[axis] for name in names]
    width = tf.reduce_min([*widths, *([] if most is None else [most])])
    real, cut = tf.sequence_mask(request[count], width), {}
    for name in names:
        values = request[name][(*[slice(None)] * axis, slice(width))]
        mask = real if values.shape.rank == axis + 1 else real[..., None]
        cut[name] = tf.where(mask, values, tf.zeros((), values.dtype))
        cut[name].set_shape(request[name].shape)
    bounds = f"{least} to the length of {' and of '.join(names)}"
    return request | cut, real, within(request, count, least, width, bounds)


def explaining(signature: Signature, num_outputs: int | None, limits: Limits) -> Signature:
    """The signature with the two inputs that every request for an explanation has."""
    last = "" if num_outputs is None else f" to {num_outputs - 1}"
    targets, steps = f"0{last}, or -1 for the predicted", f"{FIRST_STEPS} to {limits.max_steps}"
    inputs = {
        "target": Input((None,), "int32", f"The class, label or target by position: {targets}."),
        "max_steps": Input((None,), "int32", f"The most integration steps, from {steps}."),
    }

    def screen(request: Request) -> Screened:
        screened, conditions = signature.screen(request)
        return screened | {name: request[name] for name in inputs}, [
            *conditions,
            within(request, "target", -1, (num_outputs or 2**31) - 1, targets),
            within(request, "max_steps", FIRST_STEPS, limits.max_steps, steps),
        ]

    return replace(signature, inputs=signature.inputs | inputs, screen=screen)


def guarded(signature: Signature, limits: Limits, request: Request) -> Request:
    """The signature's outputs, behind all its checks."""
    request, conditions = signature.screen(_well_shaped(request, signature))
    too_many = limits.of_values(tf.add_n([tf.size(x, "int64") for x in request.values()]))
    if not conditions:
        return signature.function(checked(request, too_many))
    holds = tf.stack([tf.reduce_all(x, list(range(1, x.shape.rank))) for x, _ in conditions])
    is_good = tf.reduce_all(holds, axis=0)
    errors = tf.where(is_good, "", _first_broken(holds, [message for _, message in conditions]))
    request = checked(request, (tf.reduce_any(is_good), errors[0]), too_many)
    good = tf.where(is_good)[:, 0]
    outputs = signature.function({name: tf.gather(x, good) for name, x in request.items()})
    places = tf.maximum(tf.cumsum(tf.cast(is_good, "int32")) - 1, 0)
    outputs = {name: _blanked(tf.gather(x, places), is_good) for name, x in outputs.items()}
    return outputs | {ERROR: errors}


def _blanked(values: tf.Tensor, is_good: tf.Tensor) -> tf.Tensor:
    """Fills the rows that are not good with NaN, -1, false or the empty string."""
    dtype = values.dtype
    blank = tf.zeros((), dtype)
    if dtype.is_floating or dtype.is_integer:
        blank = tf.constant(np.nan if dtype.is_floating else -1, dtype)
    return tf.where(tf.reshape(is_good, [-1] + [1] * (values.shape.rank - 1)), values, blank)


def _first_broken(holds: tf.Tensor, messages: Sequence[str]) -> tf.Tensor:
    return tf.gather(messages, tf.argmin(tf.cast(holds, "int32"), axis=0))


def shape_in_words(shape: Sequence[int | None]) -> str:
    """Writes a shape for a message or a README, such as `(any, 4)`."""
    return f"({', '.join('any' if size is None else str(size) for size in shape)})"


def _well_shaped(request: Request, signature: Signature) -> Request:
    """Checks every input's rank and shape. They share assertions, as a table may have hundreds."""
    inputs: Mapping[str, Input] = signature.inputs
    messages = [
        f"{name} must have the shape {shape_in_words(x.shape)}" for name, x in inputs.items()
    ]
    # `tf.rank` would give the declared rank, without a look at the tensor.
    ranks = tf.stack([tf.raw_ops.Rank(input=request[name]) for name in inputs])
    declared_ranks = np.array([len(x.shape) for x in inputs.values()], np.int32)
    holds = tf.equal(ranks, declared_ranks)
    request = checked(request, (holds, _first_broken(holds, messages)))

    sizes = tf.concat([tf.zeros(0, "int32"), *(tf.shape(request[name]) for name in inputs)], 0)
    declared = np.array([size or -1 for x in inputs.values() for size in x.shape], np.int32)
    holds = tf.equal(sizes, declared) | (declared < 0)
    conditions = [(holds, _first_broken(holds, np.repeat(messages, declared_ranks).tolist()))]
    if signature.has_rows:
        rows = tf.gather(sizes, np.cumsum(declared_ranks) - declared_ranks)
        conditions += [
            (tf.equal(rows, rows[0]), "All inputs must have the same number of rows"),
            (sizes > 0, "No input may be empty: pad it"),
        ]
    return checked(request, *conditions)
