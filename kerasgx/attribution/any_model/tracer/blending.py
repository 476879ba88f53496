"""Floats that move with the gates, in place of values through which no gradient can pass."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import tensorflow as tf

from kerasgx.attribution.any_model.tracer import operations as kinds
from kerasgx.attribution.any_model.tracer.lineage import Lineage, Spread


class UntraceableError(Exception):
    """Nothing tells which input values each result of an operation comes from."""


def between(start: tf.Tensor | None, end: tf.Tensor, gates: tf.Tensor) -> tf.Tensor:
    """Exactly `start` at a closed gate and `end` at an open one. No start means zeros."""
    gates = tf.cast(gates, end.dtype)
    return gates * end if start is None else gates * end + (1 - gates) * tf.cast(start, end.dtype)


@dataclass
class Blender:
    """Moves a looked-up or converted value straight from what it is at the baseline."""

    lineage: Lineage
    inputs: dict[int, tf.Tensor]
    """What the model is given for each input that moves."""
    with_baseline: frozenset[int]
    """The positions of the inputs for which the user gave a baseline."""
    blanked: set[int] = field(default_factory=set)
    """The inputs, found so far, whose look-ups start from zeros, which no id stands for."""
    _spreads: dict[Any, Spread] = field(default_factory=dict)

    def blended(self, tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """`tensor` as floats that move with the gates."""
        origin = self.lineage.origin(tensor)
        if origin is None or origin.is_mask:
            return tf.cast(tensor, dtype)
        if self.lineage.root(tensor) is None and self.lineage.original(tensor) is tensor:
            op = tensor.op
            if op.type == "Cast" and tensor.dtype != tf.bool:
                return self.blended(op.inputs[0], dtype)
            if op.type == "DenseBincount" and op.inputs[0].shape.rank == 2:
                return self._counted(tensor, dtype)
            if op.type in kinds.RESIZING:
                return kinds.on_data(tensor, lambda x: self.blended(x, dtype), dtype)
            # A sum of one-hot rows is exact only if each row moves with its own gate.
            if tensor.dtype.is_integer and self._works_on_floats(op):
                return kinds.on_data(tensor, lambda x: self.blended(x, dtype), dtype)
        blank = self._is_look_up(self.lineage.original(tensor)) and self.is_blank(tensor)
        start = None if blank else self.lineage.at_baseline(tensor)
        end = tf.cast(self.lineage.at_input(tensor), dtype)
        return between(start, end, self.spread(tensor, blank).mean())

    def selected(self, tensor: tf.Tensor) -> tf.Tensor:
        """Passes from the choice of a `where` at the baseline to its choice at the input."""
        condition, *branches = tensor.op.inputs
        start = kinds.again(tensor, [self.lineage.at_baseline(condition), *branches])
        return between(start, tensor, self.spread(condition, False).mean())

    def is_blank(self, ids: tf.Tensor) -> bool:
        """Whether what these ids look up starts from zeros, for want of a baseline id."""
        origin = self.lineage.origin(ids)
        lacking = origin.unbinned - self.with_baseline if origin else frozenset()
        self.blanked |= lacking
        return bool(lacking)

    def spread(self, tensor: tf.Tensor, blank: bool) -> Spread:
        """The gates behind `tensor`, in a shape that broadcasts to its own."""
        key = tensor.ref(), blank
        if key not in self._spreads:
            tensor = self.lineage.original(tensor)
            root = self.lineage.root(tensor)
            self._spreads[key] = root.gates(blank) if root else self._through(tensor, blank)
        return self._spreads[key]

    def whole_spread(self, tensor: tf.Tensor, blank: bool) -> Spread:
        """The gates behind `tensor`, broadcast to its shape."""
        return Spread(*(tf.broadcast_to(x, tf.shape(tensor)) for x in self.spread(tensor, blank)))

    def _through(self, tensor: tf.Tensor, blank: bool) -> Spread:
        op, moving = tensor.op, self.lineage.moving_inputs(tensor.op)
        try:
            if op.type in kinds.ELEMENTWISE:
                return _added([self.spread(x, blank) for x in moving])
            if op.type == "OneHot":
                ids = self.spread(op.inputs[0], blank)
                return Spread(*(tf.expand_dims(x, op.get_attr("axis")) for x in ids))
            if op.type in ("UpperBound", "LowerBound") and len(moving) == 1:
                return self.spread(op.inputs[1], blank)
            if self._is_look_up(tensor) and op.type in kinds.TABLES:
                ids = self.whole_spread(op.inputs[1], blank)
                return Spread(*(kinds.with_rank(x, tensor) for x in ids))
            if op.type in kinds.REDUCING and self.lineage.origin(op.inputs[0]):
                keep = tensor.shape.rank == op.inputs[0].shape.rank
                parts = self.whole_spread(op.inputs[0], blank)
                return Spread(*(tf.reduce_sum(x, op.inputs[1], keep) for x in parts)).evened()
            if op.type in kinds.REARRANGING and self._only_data_moves(op):
                return self._rearranged(tensor, blank)
            raise UntraceableError(op.type)
        except UntraceableError:
            return self._by_example(tensor, blank)

    def _rearranged(self, tensor: tf.Tensor, blank: bool) -> Spread:
        dtype = self.spread(self.lineage.moving_inputs(tensor.op)[0], blank).total.dtype

        def part(x: tf.Tensor, index: int) -> tf.Tensor:
            if self.lineage.origin(x) is None:
                return tf.zeros(tf.shape(x), dtype)
            return self.whole_spread(x, blank)[index]

        total = kinds.on_data(tensor, lambda x: part(x, 0), dtype)
        return Spread(total, kinds.on_data(tensor, lambda x: part(x, 1), dtype))

    def _by_example(self, tensor: tf.Tensor, blank: bool) -> Spread:
        """The gates of an unknown operation on inputs of one value each, which share its result."""
        origin = self.lineage.origin(tensor)
        sources = [self.inputs[source] for source in sorted(origin.sources if origin else ())]
        if not tensor.shape.rank or any(map(kinds.is_wide, sources)):
            raise UntraceableError(tensor.op.type)
        shape = [-1] + [1] * (tensor.shape.rank - 1)
        spreads = [self.spread(x, blank) for x in sources]
        return _added([Spread(*(tf.reshape(x, shape) for x in spread)) for spread in spreads])

    def _counted(self, tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """A multi-hot or count vector, to which each id adds as much as its gate is open."""
        ids, size, _ = tensor.op.inputs
        blank, rows = self.is_blank(ids), tf.shape(ids, size.dtype)[0]
        gates = tf.cast(self.whole_spread(ids, blank).mean(), dtype)

        def count(own: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
            slots = tf.where(own < size, own + size * tf.range(rows)[:, None], -1)
            total, number = (
                tf.math.unsorted_segment_sum(x, slots, rows * size)
                for x in (weights, tf.ones_like(weights))
            )
            if tensor.op.get_attr("binary_output"):
                total /= tf.maximum(number, 1)
            return tf.reshape(total, tf.shape(tensor))

        if blank:
            return count(ids, gates)
        return count(ids, gates) + count(self.lineage.at_baseline(ids), 1 - gates)

    def _is_look_up(self, tensor: tf.Tensor) -> bool:
        op = tensor.op
        if op.type not in kinds.LOOK_UPS or self.lineage.root(tensor):
            return False
        return op.type not in kinds.TABLES or self.lineage.origin(op.inputs[0]) is None

    def _only_data_moves(self, op: tf.Operation) -> bool:
        data = kinds.data_positions(op)
        return all(i in data or not self.lineage.origin(x) for i, x in enumerate(op.inputs))

    def _works_on_floats(self, op: tf.Operation) -> bool:
        known = op.type in kinds.REARRANGING | kinds.ARITHMETIC | {"Sum", "Max"}
        return known and self._only_data_moves(op)


def _added(spreads: list[Spread]) -> Spread:
    return Spread(*(reduce(tf.add, parts) for parts in zip(*spreads, strict=True))).evened()
