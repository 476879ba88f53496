"""Paths from closed gates to open ones, and a model's values and gradients along them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from kerasgx.chunks import in_chunks, map_chunks

CHUNK_VALUES = 2**20
CHUNK_POINTS = 2048
# A path starts a hair away from its baseline, so that a mask that a model makes from the zeros of
# a hidden layer is the same there as everywhere else on it.
_NEARLY_CLOSED = 1e-20

Arrays = list[np.ndarray]
Tensors = list[tf.Tensor]
Outputs = Callable[[Tensors, Any, Tensors], tf.Tensor]
"""A function from (gates, fixed, starts) to a model's outputs, `(rows, outputs)`."""


class Paths(NamedTuple):
    """`each` paths for every example, along which all its gates open at the same pace."""

    gates: Any
    """The gates at the end of the paths, in arrays with a row an example: 1, or 0 for padding."""
    fixed: Any
    """What stays the same along an example's paths."""
    starts: Any = ()
    """What closed gates stand for. Path p has row `p % rows`, so that rows can be shared."""
    each: Any = 1

    def numbers(self, examples: tf.Tensor) -> tf.Tensor:
        """The numbers of all paths of these examples."""
        return tf.reshape(examples[:, None] * self.each + tf.range(self.each), [-1])

    def context(self, paths: tf.Tensor) -> tuple[Any, Tensors]:
        """The `fixed` values and the `starts` of the paths with these numbers."""
        starts = [tf.gather(start, paths % tf.shape(start)[0]) for start in self.starts]
        return take(self.fixed, paths // self.each), starts

    def opened(self, paths: tf.Tensor, alphas: tf.Tensor) -> Tensors:
        """The gates of these paths, each as far open as its alpha says."""
        return [
            gates * tf.reshape(tf.cast(alphas, gates.dtype), [-1] + [1] * (gates.shape.rank - 1))
            for gates in take(self.gates, paths // self.each)
        ]

    def like_gates(self, flat: tf.Tensor) -> Tensors:
        """Splits `(rows, all gates)` values into the shapes of the gates."""
        sizes = [tf.shape(gates)[1:] for gates in self.gates]
        parts = tf.split(flat, tf.stack([tf.reduce_prod(x) for x in sizes]), 1, len(sizes))
        return [
            tf.ensure_shape(
                tf.reshape(part, tf.concat([tf.shape(flat)[:1], size], 0)), (None, *gates.shape[1:])
            )
            for part, size, gates in zip(parts, sizes, self.gates, strict=True)
        ]


class Ends(NamedTuple):
    """The outputs at each example's input, and their mean at its baselines."""

    at_inputs: Any
    at_baselines: Any
    """If this is None, it is found with the first gradients, which saves a call of the model."""


class Points(NamedTuple):
    """Places on paths, whose values and gradients are summed with weights into `count` slots."""

    examples: tf.Tensor
    alphas: tf.Tensor
    weights: tf.Tensor
    slots: tf.Tensor
    count: tf.Tensor

    def with_baselines(self) -> Points:
        """Adds a slot for the start of each example's paths, where there was one an example."""
        examples, ones = tf.range(self.count), tf.ones([self.count], self.alphas.dtype)
        added = examples, _NEARLY_CLOSED * ones, ones, self.count + examples
        joined = [tf.concat(pair, 0) for pair in zip(self[:4], added, strict=True)]
        return Points._make([*joined, 2 * self.count])


def take(tensors: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), tensors)


def flattened(tensors: Tensors) -> tf.Tensor:
    """The tensors flattened and joined into one of shape `(rows, values)`."""
    return tf.concat([tf.reshape(x, (tf.shape(x)[0], values_in_a_row(x))) for x in tensors], 1)


def values_in_a_row(tensors: Any) -> tf.Tensor:
    return tf.add_n([tf.reduce_prod(tf.shape(x)[1:]) for x in tf.nest.flatten(tensors)])


def chunk_size(tensors: Any) -> tf.Tensor:
    """How many points of these sizes to run at once."""
    return tf.clip_by_value(
        CHUNK_VALUES // tf.maximum(values_in_a_row(tensors), 1), 1, CHUNK_POINTS
    )


def ends_of(outputs: Outputs, paths: Paths, chunk: Any, examples: tf.Tensor | None = None) -> Ends:
    """The outputs of all or some examples with their gates open, and with them closed."""
    examples = tf.range(tf.shape(paths.gates[0])[0]) if examples is None else examples
    count, starts = tf.size(examples), paths.numbers(examples)
    numbers = tf.concat([examples * paths.each, starts], 0)
    found = _outputs_at(outputs, paths, numbers, tf.range(tf.size(numbers)) < count, chunk)
    return Ends(found[:count], mean_of_paths(found[count:], paths.each))


def at_closed_gates(outputs: Outputs, paths: Paths, chunk: Any) -> tf.Tensor:
    """Each example's outputs with its gates closed, averaged over its paths."""
    numbers = tf.range(tf.shape(paths.gates[0])[0] * paths.each)
    is_open = tf.zeros_like(numbers, "bool")
    return mean_of_paths(_outputs_at(outputs, paths, numbers, is_open, chunk), paths.each)


def mean_of_paths(outputs: tf.Tensor, each: Any) -> tf.Tensor:
    """Averages outputs with a row for each path into one row for each example."""
    return tf.reduce_mean(tf.reshape(outputs, (-1, each, tf.shape(outputs)[1])), axis=1)


def _outputs_at(
    outputs: Outputs, paths: Paths, numbers: tf.Tensor, is_open: tf.Tensor, chunk: Any
) -> tf.Tensor:
    def evaluate(rows: tf.Tensor) -> tf.Tensor:
        chosen = tf.gather(numbers, rows)
        alphas = tf.where(tf.gather(is_open, rows), 1.0, _NEARLY_CLOSED)
        return outputs(paths.opened(chosen, alphas), *paths.context(chosen))

    return map_chunks(tf.size(numbers), chunk, evaluate)


def sums_at(
    outputs: Outputs, paths: Paths, target: tf.Tensor, points: Points, chunk: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each slot: the target's output, and `(slots, all gates)` gradients of that.

    Each point counts with its weight, and is the mean over its example's paths.
    """

    def add(rows: tf.Tensor, totals: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        examples, alphas, weights, slots = take(points[:4], rows // paths.each)
        numbers = examples * paths.each + rows % paths.each
        gates = paths.opened(numbers, alphas)
        y = outputs(gates, *paths.context(numbers))
        weights /= tf.cast(paths.each, weights.dtype)
        chosen = tf.one_hot(tf.gather(target, examples), tf.shape(y)[1], True, False)
        shares = tf.where(chosen, tf.cast(weights, y.dtype)[:, None], 0)
        gradients = tf.gradients(y, gates, shares, unconnected_gradients="zero")
        values = weights * tf.cast(tf.reduce_sum(tf.where(chosen, y, 0), axis=1), weights.dtype)
        return (
            tf.tensor_scatter_nd_add(totals[0], slots[:, None], values),
            tf.tensor_scatter_nd_add(totals[1], slots[:, None], flattened(gradients)),
        )

    zeros = (
        tf.zeros([points.count], "float64"),
        tf.zeros([points.count, values_in_a_row(paths.gates)], paths.gates[0].dtype),
    )
    return in_chunks(tf.size(points.alphas) * paths.each, chunk, add, zeros)
