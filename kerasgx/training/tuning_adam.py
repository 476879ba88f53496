"""The optimizer that tunes a pretrained transformer."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.layers.internals import variable_place

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_WARM_UP = 0.1


@keras.saving.register_keras_serializable(package="kerasgx")
class TuningAdam(keras.optimizers.Optimizer):
    """Adam, whose rate rises over the first tenth of the planned steps and then falls to 0.

    It uses TensorFlow's fused update, as Keras's own Adam takes longer than a small batch does.
    Each plan starts afresh, so the moments, which are twice the model's size, are not saved.
    """

    def __init__(self, learning_rate: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._first_step, self._planned = (self.add_variable((), dtype="int64") for _ in range(2))
        self._moments = self.add_optimizer_variables(variables, ["momentum", "velocity"])

    def plan(self, num_steps: int) -> None:
        """Starts a run of this many steps. After it, or with 0, the rate is constant."""
        self._first_step.assign(self.iterations)
        self._planned.assign(num_steps)
        for moment in tf.nest.flatten(self._moments):
            moment.assign(tf.zeros(moment.shape))

    def apply(self, grads: Sequence[tf.Tensor], trainable_variables: Any = None) -> None:
        step = tf.cast(self.iterations - self._first_step + 1, "float32")
        planned = tf.cast(self._planned, "float32")
        share = tf.minimum(step / _WARM_UP, (planned - step + 1) / (1 - _WARM_UP)) / planned
        self._share = tf.where(step <= planned, tf.minimum(share, 1), 1)
        self._powers = _BETA_1**step, _BETA_2**step
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        place = variable_place(self, variable)
        momentum, velocity = (moments[place].value for moments in self._moments)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=self._powers[0],
            beta2_power=self._powers[1],
            lr=learning_rate * self._share,
            beta1=_BETA_1,
            beta2=_BETA_2,
            epsilon=_EPSILON,
            grad=gradient,
        )

    def save_own_variables(self, store: Any) -> None:
        store["0"], store["1"] = self.iterations.numpy(), np.asarray(self.learning_rate)

    def load_own_variables(self, store: Any) -> None:
        self.iterations.assign(store["0"])
        self.learning_rate = float(store["1"][()])
        if self.built:
            self._first_step.assign(self.iterations)
