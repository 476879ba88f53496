"""The two ends of each path, from calls of the user's model that no gate or tap has touched."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model.gating import Gating
from kerasgx.attribution.any_model.model_call import in_half_precision
from kerasgx.attribution.integral.paths import Ends, Paths, Tensors, mean_of_paths, take
from kerasgx.chunks import map_chunks

_ROUNDING, _ROUNDING_IN_HALF_PRECISION, _NEGLIGIBLE = 1e-3, 5e-2, 1e-5


class PlainCalls:
    """Calls a model with no gates, to check a path's ends. It works in a graph and eagerly."""

    def __init__(self, gating: Gating) -> None:
        self._gating, model = gating, gating.call.model
        self.is_mixed = bool(in_half_precision(model))
        is_rough = self.is_mixed or model.compute_dtype in ("float16", "bfloat16")
        self._rounding = _ROUNDING_IN_HALF_PRECISION if is_rough else _ROUNDING

    def ends(self, paths: Paths, chunk: Any) -> Ends:
        """The outputs at inputs and baselines. A baseline that is inside the model gets zeros."""
        call: Callable[[Tensors], tf.Tensor] = self._gating.call
        if not tf.executing_eagerly() and chunk is not None:
            # The model is called in two places of the graph, and need be traced only once for both.
            traced = tf.function(
                self._gating.call.__call__, [self._gating.input_specs], autograph=False
            )
            call = traced.get_concrete_function()
        count, inputs = tf.shape(paths.fixed["inputs"][0])[0], paths.fixed["inputs"]
        at_inputs = map_chunks(count, chunk, lambda rows: call(take(inputs, rows)))
        if self._gating.has_inner_baseline:
            return Ends(at_inputs, tf.zeros_like(at_inputs))
        # Examples that share their whole baseline share its call.
        shared = [tf.shape(start)[0] <= paths.each for start in paths.starts]
        owners = tf.where(tf.reduce_all([*shared, not self._gating.held]), 1, count)
        found = map_chunks(
            owners * paths.each, chunk, lambda rows: call(self.baseline(paths, rows))
        )
        return Ends(at_inputs, mean_of_paths(found, paths.each) + tf.zeros_like(at_inputs))

    def baseline(self, paths: Paths, numbers: tf.Tensor) -> Tensors:
        """The inputs at which these paths start."""
        fixed, starts = paths.context(numbers)
        given, scored = (
            dict(zip(self._gating.with_baseline, starts, strict=True)),
            self._gating.scored,
        )
        return [
            given.get(source, tf.zeros_like(x) if source in scored else x)
            for source, x in enumerate(fixed["inputs"])
        ]

    def trusted(self, plain: Ends, own: Ends) -> tuple[Ends, tf.Tensor]:
        """The ends that `delta` comes from, and whether each example's path has those ends."""
        if self._gating.has_inner_baseline:
            plain = Ends(plain.at_inputs, own.at_baselines)
        agree = self.agree(tf.concat(plain, axis=1), tf.concat(own, axis=1))
        # The path is in float32, and 16 bits are too rough to check its total against.
        return own if self.is_mixed else plain, agree

    def agree(self, plain: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
        """Whether each row is the same in both, but for rounding."""
        sizes = tf.where(tf.math.is_finite(plain), tf.abs(plain), 0)
        allowed = self._rounding * tf.reduce_max(sizes, axis=1, keepdims=True) + _NEGLIGIBLE
        return tf.reduce_all(tf.equal(plain, own) | (tf.abs(plain - own) <= allowed), axis=1)


def runs_own_code(layers: list[keras.Layer]) -> bool:
    """Whether any layer runs the user's code, whose answers may depend on any Python value."""
    return any(
        isinstance(layer, keras.layers.Lambda)
        or type(layer).__module__.partition(".")[0] not in ("keras", "kerasgx")
        for layer in layers
    )
