"""One step of training, testing or predicting, and how it is traced."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.layers.xla import under_xla
from kerasgx.models.replicas import clipped_as_a_whole, on_replicas, weight_of_share
from kerasgx.tracing import Traced

Step = tuple[dict[str, Any], Any, Any]
"""(inputs, class indices, weights)."""


class StepModel(keras.Model):
    """Keras's steps and metrics, on prepared arrays."""

    train_function: Any
    test_function: Any
    predict_function: Any = None

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec] | None:
        """Shapes to trace once for, without XLA; or None, to compile for each shape."""
        return None

    def share_of(self, inputs: Any, rows: np.ndarray) -> Any:
        """Some rows of a batch's inputs, for one replica of a `tf.distribute` strategy."""
        return {name: array[rows] for name, array in inputs.items()}

    @property
    def _is_replicated(self) -> bool:
        return bool(self.distribute_strategy.num_replicas_in_sync > 1)

    def outputs_to_train(self, tape: tf.GradientTape, inputs: Any, labels: tf.Tensor) -> tf.Tensor:
        return self(inputs, training=True)

    def train_step(self, data: Step) -> dict[str, tf.Tensor]:
        inputs, labels, weights = data
        with tf.GradientTape() as tape:
            predicted = self.outputs_to_train(tape, inputs, labels)
            loss = self.compute_loss(inputs, labels, predicted, weights, training=True)
            scaled = self.optimizer.scale_loss(loss * weight_of_share(labels))
        variables = self.trainable_weights
        gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]

        def update(gradients: list[tf.Tensor]) -> None:
            self.optimizer.apply(gradients, variables)

        # Even where a step's shapes vary, the update's do not, and XLA fuses its many passes.
        fuses = self.jit_compile and not (self._is_replicated or self.run_eagerly or under_xla())
        apply = tf.function(update, autograph=False, jit_compile=True) if fuses else update
        apply(clipped_as_a_whole(gradients, self.optimizer.global_clipnorm))
        return self._logs(loss, data, predicted)

    def test_step(self, data: Step) -> dict[str, tf.Tensor]:
        inputs, labels, weights = data
        predicted = self(inputs, training=False)
        return self._logs(
            self.compute_loss(inputs, labels, predicted, weights, training=False), data, predicted
        )

    def _logs(self, loss: tf.Tensor, data: Step, predicted: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs, labels, weights = data
        # Keras would weigh a batch by the length of its first input, which for graphs counts nodes.
        whole = loss * self.distribute_strategy.num_replicas_in_sync
        self._loss_tracker.update_state(whole, sample_weight=tf.size(labels))
        return self.compute_metrics(inputs, labels, predicted, weights)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            self.train_function = self._traced(self.train_step, training=True)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            self.test_function = self._traced(self.test_step)

    def make_predict_function(self, force: bool = False) -> None:
        if force or self.predict_function is None:
            self.predict_function = self._traced(self.predict_step, labelled=False)

    def _resolve_auto_jit_compile(self) -> bool:
        # Keras leaves XLA off on a CPU, but these models are written for it.
        return True

    def _build_compiled_parts(self) -> None:
        """A step that made their variables would be traced twice, and could not run on replicas."""
        with self.distribute_strategy.scope():
            for part in (self._compile_loss, self._compile_metrics):
                if part is not None and not part.built:
                    part.build(tf.zeros(1, "int32"), tf.zeros((1, len(self.class_names))))
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)

    def _traced(
        self, step: Callable[..., Any], training: bool = False, labelled: bool = True
    ) -> Callable[..., Any]:
        targets = (tf.TensorSpec([None], "int32"), tf.TensorSpec([None], "float32"))
        if labelled:
            self._build_compiled_parts()
        if labelled and self._is_replicated:
            if (inputs := self.inputs_spec(training=False)) is None:
                raise ValueError(
                    "Under tf.distribute, a NodeClassifier needs `fit(graph, fanout=...)`."
                )
            return on_replicas(self, step, (inputs, *targets), self.share_of)
        if self.run_eagerly:
            return step
        if (inputs := self.inputs_spec(training)) is None:
            return Traced(step, jit_compile=self.jit_compile)
        return Traced(step, (inputs, *targets) if labelled else inputs)
