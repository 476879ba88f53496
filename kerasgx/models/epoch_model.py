"""The training loop of the zoo."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from kerasgx.files import PathLike
from kerasgx.models.checkpoint import Checkpoint
from kerasgx.models.replicas import agreed_seed
from kerasgx.models.step_model import Step, StepModel
from kerasgx.threads import ahead

Callbacks = Iterable[keras.callbacks.Callback] | None


class Steps(Protocol):
    """Steps that can be counted, and gone through again and again."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Step]: ...


class _OnThisThread(keras.callbacks.Callback):
    """Unless some callback has a batch hook, Keras runs them all on a thread, which slows steps."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        pass


class EpochModel(StepModel):
    """Runs the steps epoch by epoch, with Keras's callbacks.

    Keras's own loop builds a new `tf.data` iterator for each epoch and each call to `predict`,
    which takes longer than the work itself on a small graph or one text.
    """

    def new_rng(self) -> np.random.Generator:
        """A generator that follows `keras.utils.set_random_seed`."""
        return np.random.default_rng(agreed_seed(self.distribute_strategy, random.getrandbits(63)))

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
            steps = ahead(map(self._ready, epoch())) if num_steps > 1 else epoch()
            logs = self._run(
                self.train_function, steps, hooks.on_train_batch_begin, hooks.on_train_batch_end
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

    def _ready(self, step: Step) -> Step:
        """Replicas cut their shares from the arrays."""
        return step if self._is_replicated else tf.nest.map_structure(tf.constant, step)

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
            if function is self.train_function and self.stop_training:
                break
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
