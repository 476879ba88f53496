"""What each tensor of a traced model has to do with the model's inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import tensorflow as tf

from kerasgx.attribution.any_model.tracer import operations as kinds


class Stage(IntEnum):
    """How far from the inputs a tensor is."""

    STILL = 0
    """The tensor has the example's value all along the path, as ids, strings and masks do."""
    EARLY = 1
    """The tensor moves with the gates, and each of its values comes from a few input values."""
    LATE = 2
    """The tensor is an activation of the network, and is left alone."""


@dataclass(frozen=True)
class Origin:
    """Where a tensor's values come from."""

    stage: Stage
    sources: frozenset[int]
    """The positions of the inputs that the tensor depends on."""
    unbinned: frozenset[int]
    """The `sources` that were not cut into bins, and so have no natural baseline as an id."""
    is_reduced: bool = False
    is_mask: bool = False


class Root(NamedTuple):
    """An input, or a text's tokens: a tensor whose gates are known and need not be traced."""

    value: tf.Tensor
    baseline: Callable[[], tf.Tensor]
    gates: Callable[[bool], Spread]
    """Gives the gates. Its argument says whether the baseline is blank, so that all values move."""


class Spread(NamedTuple):
    """The gate of each value of a tensor: the mean of those of the input values behind it."""

    total: tf.Tensor
    count: tf.Tensor
    """How many input values are behind each value. Those that equal their baseline do not count."""

    def mean(self) -> tf.Tensor:
        """The gates, which are 1 where nothing moves."""
        return tf.where(self.count > 0, self.total / tf.maximum(self.count, 1), 1)

    def evened(self) -> Spread:
        """A spread with the same means, in which each value counts at most once."""
        return Spread(self.total / tf.maximum(self.count, 1), tf.minimum(self.count, 1))


class Lineage:
    """The origins of one graph's tensors, and their values at either end of the path."""

    def __init__(self) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        self._origins: dict[Any, Origin | None] = {}
        self._roots: dict[Any, Root] = {}
        self._replaced: dict[Any, tf.Tensor] = {}
        self._replayed: dict[Any, tf.Tensor] = {}

    def origin(self, tensor: Any) -> Origin | None:
        """Where a tensor comes from, or None if it depends on no input that moves."""
        if not tf.is_symbolic_tensor(tensor) or tensor.graph is not self._graph:
            return None
        if tensor.ref() not in self._origins:
            self._origins[tensor.ref()] = self._inherited(tensor)
        return self._origins[tensor.ref()]

    def note(self, tensor: tf.Tensor, origin: Origin | None) -> tf.Tensor:
        self._origins[tensor.ref()] = origin
        return tensor

    def add_root(self, tensor: tf.Tensor, origin: Origin, root: Root) -> tf.Tensor:
        self._roots[tensor.ref()] = root
        return self.note(tensor, origin)

    def root(self, tensor: tf.Tensor) -> Root | None:
        return self._roots.get(tensor.ref())

    def substitute(self, old: tf.Tensor, new: tf.Tensor, origin: Origin | None) -> tf.Tensor:
        """Notes that `new` stands for `old`, and returns it."""
        new = tf.ensure_shape(new, old.shape)
        if origin is not None:
            self._replaced[new.ref()] = old
        return self.note(new, origin)

    def original(self, tensor: tf.Tensor) -> tf.Tensor:
        """What the model itself computed in this place."""
        return self._replaced.get(tensor.ref(), tensor)

    def moving_inputs(self, op: tf.Operation) -> list[tf.Tensor]:
        return [x for x in op.inputs if self.origin(x)]

    def at_input(self, tensor: tf.Tensor) -> tf.Tensor:
        """A tensor's value for the example itself, however far the gates are open."""
        return self._replay(tensor, at_baseline=False)

    def at_baseline(self, tensor: tf.Tensor) -> tf.Tensor:
        return self._replay(tensor, at_baseline=True)

    def _replay(self, tensor: tf.Tensor, at_baseline: bool) -> tf.Tensor:
        origin = self.origin(tensor)
        if origin is None or (origin.stage == Stage.STILL and not at_baseline):
            return tensor
        key, original = (tensor.ref(), at_baseline), self.original(tensor)
        if key not in self._replayed:
            if root := self.root(original):
                self._replayed[key] = root.baseline() if at_baseline else root.value
            else:
                inputs = [self._replay(x, at_baseline) for x in original.op.inputs]
                self._replayed[key] = kinds.again(original, inputs)
        return self._replayed[key]

    def _inherited(self, tensor: tf.Tensor) -> Origin | None:
        op = tensor.op
        origins = [found for x in op.inputs if (found := self.origin(x))]
        if not origins or op.type in kinds.SHAPE_ONLY:
            return None
        joined = Origin(
            max(origin.stage for origin in origins),
            frozenset().union(*(origin.sources for origin in origins)),
            frozenset().union(*(origin.unbinned for origin in origins)),
            op.type in kinds.REDUCING or any(origin.is_reduced for origin in origins),
            all(origin.is_mask for origin in origins),
        )
        if op.type in kinds.BINNING:
            return replace(joined, unbinned=frozenset())
        if joined.stage == Stage.EARLY and op.type not in kinds.SIMPLE:
            return replace(joined, stage=Stage.LATE)
        return joined
