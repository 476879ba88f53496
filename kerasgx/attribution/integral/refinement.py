"""Adaptive integration, for paths on which a few evenly spread points are not enough.

A path is cut into panels, each integrated by Simpson's rule. The model's own outputs at a panel's
ends say what its integral should be, so each panel's error is known, and the worst are halved. No
point is ever thrown away, and a steep place or a jump is cornered in a few rounds.

Panels divide u, where `alpha = u²`. Networks with normalisation change fastest near the baseline,
and their gradient at the baseline itself, which may not exist, gets the weight 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

FIRST_PANELS = 8
_MAX_ROUNDS = 64
# Float32 gates cannot tell the points of a much narrower panel apart.
_NARROWEST = 2.0**-20
# A panel is halved if its error is the example's worst, or this many times its mean.
_TIMES_THE_MEAN = 1.5
# Errors that cancel by luck still spoil single scores, so their norm may be only this many gaps.
_NORM_IN_GAPS = 3.0
_SIMPSON = (1 / 6, 4 / 6, 1 / 6)

Along = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
"""A function from (examples, alphas) to the outputs there and `(points, gates)` gradients."""


class Wanted(NamedTuple):
    """What each example's integral must come to, and in how many steps."""

    at_baseline: tf.Tensor
    at_input: tf.Tensor
    allowed_gap: tf.Tensor
    max_steps: tf.Tensor


class _Mesh(NamedTuple):
    """The points of all examples. The first of them, one an example, are at the baseline."""

    owners: tf.Tensor
    places: tf.Tensor
    """Each point's u, the square root of its alpha."""
    panels: tf.Tensor
    """`(panels, 3)`: the numbers of each one's first, middle and last point."""

    @classmethod
    def even(cls, count: tf.Tensor, panels: tf.Tensor) -> _Mesh:
        numbers = tf.range(count * (2 * panels + 1))
        firsts = tf.range(count) + 2 * count * tf.range(panels)[:, None]
        corners = tf.reshape(firsts, (-1, 1)) + count * tf.range(3)
        return cls(numbers % count, numbers // count / (2 * panels), corners)

    def panel_owners(self) -> tf.Tensor:
        return tf.gather(self.owners, self.panels[:, 1])

    def widths(self) -> tf.Tensor:
        first, _, last = tf.unstack(tf.gather(self.places, self.panels), 3, axis=1)
        return last - first

    def weights(self) -> tf.Tensor:
        """`(panels, 3)`: what each point's gradient counts for. 2u is the slope of u²."""
        return self.widths()[:, None] * _SIMPSON * 2 * tf.gather(self.places, self.panels)

    def halved(self, chosen: tf.Tensor) -> _Mesh:
        """The chosen panels become two each, around two new points at the end of the list."""
        first, middle, last = tf.unstack(tf.boolean_mask(self.panels, chosen), 3, axis=1)
        starts, ends = tf.concat([first, middle], 0), tf.concat([middle, last], 0)
        new = tf.size(self.places) + tf.range(tf.size(starts))
        between = (tf.gather(self.places, starts) + tf.gather(self.places, ends)) / 2
        return _Mesh(
            tf.concat([self.owners, tf.gather(self.owners, starts)], 0),
            tf.concat([self.places, between], 0),
            tf.concat([tf.boolean_mask(self.panels, ~chosen), tf.stack([starts, new, ends], 1)], 0),
        )


def refine(
    along: Along, wanted: Wanted, panels: tf.Tensor, like: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each example's scores, which have the width and type of `like`, and its number of steps."""
    count = tf.size(wanted.at_input)

    def one_round(number: Any, mesh: _Mesh, values: Any, slopes: Any, kept: Any) -> Any:
        owners, places = mesh.owners[tf.size(values) :], mesh.places[tf.size(values) :]
        # The last point stays just short of the input, where a gradient may not exist either.
        found, gradients = along(owners, tf.minimum(places**2, 1 - _NARROWEST))
        found = tf.where(places < 1, found, tf.gather(wanted.at_input, owners))
        values = tf.concat([values, found], 0)
        slopes = tf.concat([slopes, tf.reduce_sum(tf.cast(gradients, "float64"), axis=1)], 0)
        chosen = _to_halve(mesh, values, slopes, wanted) & (number + 1 < _MAX_ROUNDS)
        return number + 1, mesh.halved(chosen), values, slopes, kept.write(number, gradients)

    vector = tf.TensorShape([None])
    kept = tf.TensorArray(like.dtype, _MAX_ROUNDS, infer_shape=False, element_shape=(None, None))
    rounds, mesh, _, _, kept = tf.while_loop(
        lambda _, mesh, values, *__: tf.size(values) < tf.size(mesh.places),
        one_round,
        (0, _Mesh.even(count, panels), wanted.at_baseline, tf.zeros([count], "float64"), kept),
        (vector[:0], _Mesh(vector, vector, tf.TensorShape([None, 3])), vector, vector, None),
        parallel_iterations=1,
    )
    weights = tf.math.unsorted_segment_sum(mesh.weights(), mesh.panels, tf.size(mesh.places))

    def add_round(number: Any, start: Any, total: Any) -> Any:
        gradients = kept.read(number)
        end = start + tf.shape(gradients)[0]
        weighted = gradients * tf.cast(weights[start:end, None], like.dtype)
        return (
            number + 1,
            end,
            tf.tensor_scatter_nd_add(total, mesh.owners[start:end, None], weighted),
        )

    zeros = tf.zeros([count, tf.shape(like)[1]], like.dtype)
    *_, scores = tf.while_loop(
        lambda number, *_: number < rounds, add_round, (0, count, zeros), parallel_iterations=1
    )
    return scores, tf.math.unsorted_segment_sum(tf.ones_like(mesh.owners), mesh.owners, count) - 1


def _to_halve(mesh: _Mesh, values: tf.Tensor, slopes: tf.Tensor, wanted: Wanted) -> tf.Tensor:
    """Whether each panel is among the worst of an example that needs, and may have, more steps."""
    owners, count = mesh.panel_owners(), tf.size(wanted.at_input)

    def total(per_panel: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(tf.cast(per_panel, "float64"), owners, count)

    first, _, last = tf.unstack(tf.gather(values, mesh.panels), 3, axis=1)
    errors = tf.reduce_sum(mesh.weights() * tf.gather(slopes, mesh.panels), 1) - (last - first)
    is_narrowest, panels = mesh.widths() <= _NARROWEST, total(tf.ones_like(owners))
    sizes = tf.where(is_narrowest, tf.zeros_like(errors), tf.abs(errors))
    worst = tf.math.unsorted_segment_max(sizes, owners, count)
    bar = tf.minimum(worst, _TIMES_THE_MEAN * total(sizes) / panels)
    chosen = (sizes >= tf.gather(bar, owners)) & (sizes > 0)

    def too_large(errors: tf.Tensor) -> tf.Tensor:
        norm = tf.sqrt(total(errors**2)) / _NORM_IN_GAPS
        return tf.maximum(tf.abs(total(errors)), norm) > wanted.allowed_gap

    misses, jumps = too_large(errors), too_large(errors * tf.cast(is_narrowest, errors.dtype))
    has_steps_left = 2 * (panels + total(chosen)) <= tf.cast(wanted.max_steps, "float64")
    return chosen & tf.gather(misses & ~jumps & has_steps_left, owners)
