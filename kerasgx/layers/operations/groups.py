"""Sums, maxima and masked softmax within groups of values: along an axis, or by segment."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from keras import ops

from kerasgx.layers.internals import under_xla
from kerasgx.layers.operations.xla import Tensor

# Scores are normalised in float32 or wider, so this fits under any dtype policy.
MASKED_SCORE = -1e30


def widen(x: Tensor) -> Tensor:
    """Casts `x` to float32, unless it is float64."""
    return x if x.dtype == "float64" else ops.cast(x, "float32")


@dataclass(frozen=True)
class Axis:
    """Groups the values that lie along one axis."""

    axis: int

    def sum(self, values: Tensor) -> Tensor:
        return ops.sum(values, self.axis)

    def max(self, values: Tensor) -> Tensor:
        return ops.max(values, self.axis)

    def softmax(self, scores: Tensor) -> Tensor:
        # Not ops.softmax, which warns about an axis of one entry.
        return tf.nn.softmax(scores, self.axis)


@dataclass(frozen=True)
class Segments:
    """Groups rows by their `ids`, which run from 0 to `count - 1`."""

    ids: Tensor
    count: Tensor
    is_sorted: bool = False

    def sum(self, values: Tensor) -> Tensor:
        # TensorFlow's gradient takes three more passes, to allow for negative ids.
        @tf.custom_gradient
        def summed(values: Tensor) -> tuple[Tensor, Any]:
            total = self._reduced(values, tf.math.segment_sum, tf.math.unsorted_segment_sum)
            return total, lambda upstream: tf.gather(upstream, self.ids)

        return summed(values)

    def max(self, values: Tensor) -> Tensor:
        """Gives each group's largest value. The result for an empty group means nothing."""
        return self._reduced(values, tf.math.segment_max, tf.math.unsorted_segment_max)

    def softmax(self, scores: Tensor) -> Tensor:
        shares = tf.exp(scores - tf.gather(self.max(tf.stop_gradient(scores)), self.ids))
        # Each group's largest share is 1, so no total is 0.
        return shares / tf.gather(self.sum(shares), self.ids)

    def _reduced(self, values: Tensor, in_order: Any, in_any_order: Any) -> Tensor:
        # The sorted form is twice as fast, but XLA cannot tell how many rows it gives.
        if under_xla() or not self.is_sorted:
            return in_any_order(values, self.ids, self.count)
        found = in_order(values, self.ids)
        missing = [(0, self.count - tf.shape(found)[0])] + [(0, 0)] * (len(values.shape) - 1)
        return tf.ensure_shape(tf.pad(found, missing), (None, *values.shape[1:]))


def masked_softmax(scores: Tensor, mask: Tensor, groups: Axis | Segments) -> Tensor:
    """Takes the softmax over the entries that `mask` selects. The others get exactly 0."""
    weights = groups.softmax(ops.where(mask, widen(scores), MASKED_SCORE))
    return ops.cast(weights * ops.cast(mask, weights.dtype), scores.dtype)
