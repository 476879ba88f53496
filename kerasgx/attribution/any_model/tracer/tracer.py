"""Runs a model so that all of it is a smooth function of gates at its inputs' own values.

A float input moves straight from its baseline. Ids, strings and bins cannot, so they stay as they
are, and the first floats that are made from them move instead. Masks never move.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from kerasgx.attribution.any_model.tracer import operations as kinds
from kerasgx.attribution.any_model.tracer.blending import Blender, UntraceableError, between
from kerasgx.attribution.any_model.tracer.lineage import Lineage, Origin, Root, Spread, Stage
from kerasgx.layers.internals import watched_operations


@dataclass
class Findings:
    """What a run has shown about the inputs, which go by their positions."""

    looked_up: set[int] = field(default_factory=set)
    sequences: set[int] = field(default_factory=set)
    """The inputs whose ids are looked up in one table, several at a time."""
    embedded: set[int] = field(default_factory=set)
    """The inputs whose ids get vectors from a table, and not one-hot rows or counts."""
    masking: set[int] = field(default_factory=set)
    """The inputs from which a mask or a graph's structure is made."""
    lost: dict[int, str] = field(default_factory=dict)
    """The inputs that could not be followed, each with the operation at which it was lost."""
    enters_functions: bool = False
    """Whether an input goes into a `tf.function` of the user's, whose operations are hidden."""


class Tracer:
    """One run of a model, inside a function that is being traced.

    Args:
        looked_up: The inputs that an earlier run found to be ids. What compares them is a mask.
        with_baseline: The inputs for which the user gave a baseline.
    """

    def __init__(self, looked_up: set[int], with_baseline: frozenset[int]) -> None:
        self.lineage, self.found = Lineage(), Findings(set(looked_up))
        self.blender = Blender(self.lineage, {}, with_baseline)
        self._is_paused = False

    def add_input(
        self, source: int, value: tf.Tensor, baseline: tf.Tensor | None, gates: tf.Tensor
    ) -> tf.Tensor:
        """What to give the model for an input that moves. No baseline means zeros."""

        def start() -> tf.Tensor:
            return tf.zeros_like(value) if baseline is None else baseline

        def spread(blank: bool) -> Spread:
            moves = (
                tf.ones_like(gates) if blank else tf.cast(tf.not_equal(value, start()), gates.dtype)
            )
            return Spread(gates * moves, moves)

        is_float, own = value.dtype.is_floating, frozenset([source])
        given = between(baseline, value, gates) if is_float else value
        given = self.blender.inputs[source] = tf.ensure_shape(given, value.shape)
        origin = Origin(Stage.EARLY if is_float else Stage.STILL, own, own)
        return self.lineage.add_root(given, origin, Root(value, start, spread))

    def findings(self) -> Findings:
        """What the run has shown, once it is over."""
        operations = tf.compat.v1.get_default_graph().get_operations()
        calls = [op for op in operations if op.type.endswith("PartitionedCall")]
        origins = [self.lineage.origin(x) for op in calls for x in op.inputs]
        return replace(
            self.found, enters_functions=any(x and x.stage < Stage.LATE for x in origins)
        )

    def watching(self) -> Any:
        """The context in which to call the model."""
        return watched_operations(self._watch)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the operations that are made within as they are."""
        before, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = before

    def held(self, tensor: Any) -> Any:
        """A mask, or a graph's structure, as it is for the example itself."""
        origin = self.lineage.origin(tensor)
        if origin is None or origin.stage == Stage.LATE:
            return tensor
        self.found.masking |= origin.sources
        with self.paused():
            return self.lineage.substitute(tensor, self.lineage.at_input(tensor), None)

    def note_look_up(self, ids: tf.Tensor, in_a_table: bool = True) -> None:
        """Remembers that the inputs behind the tensor `ids` are ids."""
        if origin := self.lineage.origin(ids):
            self.found.looked_up |= origin.unbinned
            if in_a_table:
                self.found.embedded |= origin.unbinned
            if kinds.is_wide(ids):
                self.found.sequences |= origin.unbinned

    def moved(self, tensor: tf.Tensor, make: Callable[[], tf.Tensor], stage: Stage) -> tf.Tensor:
        """`make()` in place of `tensor`, if its gates can be found."""
        origin = self.lineage.origin(tensor)
        assert origin is not None
        try:
            return self.lineage.substitute(tensor, make(), replace(origin, stage=stage))
        except UntraceableError as error:
            self.found.lost |= dict.fromkeys(origin.sources, str(error))
            return self.lineage.note(tensor, None)

    def _watch(self, op: tf.Operation) -> list[tf.Tensor] | None:
        # Every tensor is looked at as it is made, so that no later question recurses far.
        origins = [self.lineage.origin(output) for output in op.outputs]
        if self._is_paused or not any(origins):
            return None
        return [
            self._instead_of(output, origin) if origin else output
            for output, origin in zip(op.outputs, origins, strict=True)
        ]

    def _instead_of(self, tensor: tf.Tensor, origin: Origin) -> tf.Tensor:
        op, moving = tensor.op, self.lineage.moving_inputs(tensor.op)
        if tensor.dtype.is_floating and any(x.dtype.is_floating for x in moving):
            return self._from_floats(tensor, origin)
        if origin.stage == Stage.LATE:
            return tensor
        if op.type in kinds.LOOK_UPS and not origin.is_mask:
            in_a_table = op.type in kinds.TABLES
            self.note_look_up(op.inputs[1 if in_a_table else 0], in_a_table)
        if not tensor.dtype.is_floating:
            return self._discrete(tensor, origin)
        if origin.is_mask:
            return self.held(tensor)
        stage = Stage.LATE if op.type in kinds.LOOK_UPS else Stage.EARLY
        return self.moved(tensor, lambda: self.blender.blended(tensor, tensor.dtype), stage)

    def _from_floats(self, tensor: tf.Tensor, origin: Origin) -> tf.Tensor:
        op = tensor.op
        for x in op.inputs:
            # Floats that stand still were made out of sight, as by a `tf.function` of the user's.
            if (
                x.dtype.is_floating
                and (made := self.lineage.origin(x))
                and made.stage == Stage.STILL
            ):
                self.found.lost |= dict.fromkeys(made.sources, x.op.type)
        if op.type in kinds.STEPPING and origin.stage == Stage.EARLY:
            return self.moved(
                tensor, lambda: self.blender.blended(tensor, tensor.dtype), origin.stage
            )
        condition = self.lineage.origin(op.inputs[0]) if op.type in kinds.SELECTING else None
        if condition is None or condition.stage != Stage.STILL:
            return tensor
        if condition.is_mask:
            self.found.masking |= condition.sources
            return tensor
        return self.moved(tensor, lambda: self.blender.selected(tensor), origin.stage)

    def _discrete(self, tensor: tf.Tensor, origin: Origin) -> tf.Tensor:
        origin = replace(origin, is_mask=origin.is_mask or self._is_mask(tensor, origin))
        # A comparison such as `x > 0` is often part of a continuous function, and so may move.
        may_move = tensor.dtype == tf.bool and tensor.op.type not in {"Cast", *kinds.EQUALITIES}
        if origin.stage == Stage.STILL or (may_move and not origin.is_mask):
            return self.lineage.note(tensor, origin)
        still = replace(origin, stage=Stage.STILL)
        return self.lineage.substitute(tensor, self.lineage.at_input(tensor), still)

    def _is_mask(self, tensor: tf.Tensor, origin: Origin) -> bool:
        """Whether these booleans mark padding, as against being features."""
        kind = tensor.op.type
        if tensor.dtype != tf.bool:
            return False
        are_ids = origin.sources <= self.found.looked_up
        if not kinds.is_wide(tensor):
            return kind == "NotEqual" and are_ids
        if not any(map(kinds.is_wide, self.lineage.moving_inputs(tensor.op))):
            # A length, compared with each position.
            return kind in kinds.ORDERINGS
        return are_ids or origin.is_reduced
