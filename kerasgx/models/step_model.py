"""The training loop of the zoo."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from kerasgx.files import PathLike
from kerasgx.layers.xla import under_xla
from kerasgx.models.checkpoint import Checkpoint
from kerasgx.models.replicas import agreed_seed, clipped_as_a_whole, on_replicas, weight_of_share
from kerasgx.tracing import Traced

Step = tuple[dict[str, Any], Any, Any]
"""(inputs, class indices, weights)."""
Callbacks = Iterable[keras.callbacks.Callback] | None


class Steps(Protocol):
    """Steps that can be counted, and gone through again and again."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Step]: ...


class _OnThisThread(keras.callbacks.Callback):
    """Unless some callback has a batch hook, Keras runs them all on a thread, which slows steps."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        pass


class StepModel(keras.Model):
    """Runs Keras's steps, metrics and callbacks on prepared arrays.

    Keras's own loop builds a new `tf.data` iterator for each epoch and each call to `predict`,
    which takes longer than the work itself on a small graph or one text.
    """

    train_function: Any
    test_function: Any
    predict_function: Any = None

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec] | None:
        """Shapes to trace once for, without XLA; or None, to compile for each shape."""
        return None

    def share_of(self, inputs: Any, rows: np.ndarray) -> Any:
        """Some rows of a batch's inputs, for one replica of a `tf.distribute` strategy."""
        return {name: array[rows] for name, array in inputs.items()}

    def new_rng(self) -> np.random.Generator:
        """A generator that follows `keras.utils.set_random_seed`."""
        return np.random.default_rng(agreed_seed(self.distribute_strategy, random.getrandbits(63)))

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
        alone = self.distribute_strategy.num_replicas_in_sync == 1
        fuses = alone and self.jit_compile and not (self.run_eagerly or under_xla())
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
        if labelled and self.distribute_strategy.num_replicas_in_sync > 1:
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

    def run_epochs(
        self,
        epoch: Callable[[], Iterable[Step]],
        num_steps: int,
        validation: Steps,
        *,
        epochs: int,
        patience: int | None,
        callbacks: Callbacks = None,
        initial_epoch: int = 0,
        checkpoint: PathLike | None = None,
        verbose: int | str = "auto",
    ) -> keras.callbacks.History:
        self._assert_compile_called("fit")
        callbacks = self._with_default_callbacks(callbacks, patience if validation else None)
        stopper = next((c for c in callbacks if isinstance(c, keras.callbacks.EarlyStopping)), None)
        is_chief = getattr(self.distribute_strategy.extended, "should_checkpoint", True)
        keeper = [] if checkpoint is None else [Checkpoint(checkpoint, stopper, is_chief)]
        hooks = keras.callbacks.CallbackList(
            callbacks + keeper,
            add_history=True,
            add_progbar=verbose != 0,
            model=self,
            verbose=2 if verbose == "auto" and num_steps == 1 else verbose,
            epochs=epochs,
            steps=num_steps,
        )
        self.stop_training = False
        self.make_train_function()
        logs: dict[str, float] = {}
        hooks.on_train_begin()
        done = keeper[0].restore() if keeper else 0
        for _ in range(initial_epoch, done):
            # Dealing the finished epochs again makes the next batches what they would have been.
            deque(epoch(), 0)
        for index in range(done or self._initial_epoch or initial_epoch, epochs):
            hooks.on_epoch_begin(index)
            logs = self._run(
                self.train_function, epoch(), hooks.on_train_batch_begin, hooks.on_train_batch_end
            )
            if validation:
                logs |= {f"val_{k}": v for k, v in self._test(validation, hooks).items()}
            hooks.on_epoch_end(index, logs)
            if self.stop_training:
                break
        self.optimizer.finalize_variable_values(self.trainable_weights)
        hooks.on_train_end(logs)
        return self.history

    def run_evaluation(
        self,
        steps: Steps,
        *,
        return_dict: bool = False,
        callbacks: Callbacks = None,
        verbose: int | str = 0,
    ) -> Any:
        self._assert_compile_called("evaluate")
        hooks = keras.callbacks.CallbackList(
            callbacks,
            add_progbar=verbose != 0,
            model=self,
            verbose=verbose,
            epochs=1,
            steps=len(steps),
        )
        logs = self._test(steps, hooks)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def _test(self, steps: Steps, hooks: keras.callbacks.CallbackList) -> dict[str, float]:
        self.make_test_function()
        hooks.on_test_begin()
        logs = self._run(
            self.test_function, steps, hooks.on_test_batch_begin, hooks.on_test_batch_end
        )
        hooks.on_test_end(logs)
        return logs

    def _run(
        self,
        function: Callable[[Step], Any],
        steps: Iterable[Step],
        begin: Callable[..., None],
        end: Callable[..., None],
    ) -> dict[str, float]:
        self.reset_metrics()
        logs = {}
        for index, step in enumerate(steps):
            begin(index)
            logs = {name: value.numpy().tolist() for name, value in function(step).items()}
            end(index, logs)
        return logs

    def _with_default_callbacks(
        self, given: Callbacks, patience: int | None
    ) -> list[keras.callbacks.Callback]:
        """`given`, with weight averaging and early stopping unless it has its own."""
        callbacks = [*(given or []), _OnThisThread()]

        def lacks(kind: type) -> bool:
            return not any(isinstance(callback, kind) for callback in callbacks)

        if getattr(self.optimizer, "use_ema", False) and lacks(keras.callbacks.SwapEMAWeights):
            callbacks.insert(0, keras.callbacks.SwapEMAWeights(swap_on_epoch=True))
        if patience is not None and lacks(keras.callbacks.EarlyStopping):
            stop = keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)
            callbacks.append(stop)
        return callbacks
