"""Running steps epoch by epoch, with Keras's callbacks.

Keras's own loop builds a new `tf.data` iterator for each epoch, which takes longer than the work
itself on a small graph.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx import interrupts, progress
from kerasgx.feeds.feed import Batches
from kerasgx.layers.internals import averaged_weights, restored_epoch
from kerasgx.threads import ahead
from kerasgx.training.checkpoint import Checkpoint, steps_taken
from kerasgx.training.compiling import expect
from kerasgx.training.labelled import Labelled, relative
from kerasgx.training.replicas import is_replicated
from kerasgx.training.steps import Logs, Step, Steps
from kerasgx.training.trainable import Trainable

Callbacks = Iterable[keras.callbacks.Callback] | None
Figures = dict[str, float]

_WARM_UP = 0.06
_PATIENCES_IN_A_RUN = 4
_RATE_CALLBACKS = (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau)


@dataclass(frozen=True)
class Schedule:
    """Holds the arguments of `fit` that say how long it trains and how it reports."""

    epochs: int
    patience: int | None
    callbacks: Callbacks
    initial_epoch: int
    verbose: int | str

    def likely_epochs(self, validates: bool) -> int:
        """How long training will probably go on."""
        is_stopped = validates and self.patience is not None
        most = _PATIENCES_IN_A_RUN * (self.patience or 0) if is_stopped else self.epochs
        return min(self.epochs - self.initial_epoch, most)


def _figures(logs: Logs) -> Figures:
    return {name: value.numpy().tolist() for name, value in logs.items()}


def score(
    model: Trainable,
    steps: Steps,
    outputs: np.ndarray,
    examples: Labelled,
    hooks: keras.callbacks.CallbackList,
) -> Figures:
    """Returns the loss and the metrics for `outputs`, which has a row for each example."""
    scorer = steps.scorer(examples.targets)
    model.reset_metrics()
    hooks.on_test_batch_begin(0)
    figures = _figures(scorer((outputs, examples.targets, relative(examples.weights))))
    hooks.on_test_batch_end(0, figures)
    return figures


class Epochs:
    """Runs a model's training step over the batches, one epoch after another."""

    def __init__(
        self,
        model: Trainable,
        steps: Steps,
        batches: Batches,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._model, self._batches, self._train = model, batches, steps.trainer(batches, targets)
        self._targets, self._weights = targets, relative(weights)

    def _steps(self) -> Iterator[Step]:
        for positions, inputs in self._batches:
            step = inputs, self._targets[positions], self._weights[positions]
            # Replicas cut their shares from the arrays, and a single batch is tensors already.
            is_ready = is_replicated(self._model) or len(self._batches) == 1
            yield step if is_ready else tf.nest.map_structure(tf.constant, step)

    def run_one(self, hooks: keras.callbacks.CallbackList) -> Figures:
        """Runs one epoch, or less if a callback sets `stop_training`."""
        self._model.reset_metrics()
        figures: Figures = {}
        steps = ahead(self._steps()) if len(self._batches) > 1 else self._steps()
        for index, step in enumerate(steps):
            interrupts.check()
            hooks.on_train_batch_begin(index)
            figures = _figures(self._train(step))
            hooks.on_train_batch_end(index, figures)
            if self._model.stop_training:
                break
        return figures

    def run_silently(self, num_steps: int, show_bar: bool = False) -> None:
        """Trains for `num_steps` steps, with no callbacks and no validation."""
        count = len(self._batches)
        expect(self._train, num_steps)
        steps = (step for _ in range(num_steps) for step in self._steps())
        with (
            progress.stage("Cross-validating", num_steps, show_bar) as update,
            self._annealed(()) as anneal,
        ):
            for index, step in zip(range(num_steps), steps, strict=False):
                interrupts.check()
                if index % count == 0:
                    anneal(index // count, -(-num_steps // count))
                self._train(step)
                update(advance=1)
        self._model.optimizer.finalize_variable_values(self._model.trainable_weights)

    @contextmanager
    def _annealed(self, callbacks: Iterable[Any]) -> Iterator[Callable[[int, int], None]]:
        """Yields `anneal(epoch, epochs)`, which sets the learning rate for that epoch."""
        optimizer = getattr(self._model.optimizer, "inner_optimizer", self._model.optimizer)
        rate = optimizer.learning_rate
        user_sets_rate = not isinstance(rate, keras.Variable) or any(
            isinstance(callback, _RATE_CALLBACKS) for callback in callbacks
        )
        if user_sets_rate or not self._model.recipe.anneals:
            yield lambda epoch, epochs: None
            return
        peak = float(rate.numpy())

        def anneal(epoch: int, epochs: int) -> None:
            rise = min(1, (epoch + 1) / (1 + _WARM_UP * epochs))
            rate.assign(peak * rise * (1 + np.cos(np.pi * epoch / epochs)) / 2)

        try:
            yield anneal
        finally:
            rate.assign(peak)

    def run(
        self,
        schedule: Schedule,
        validate: Callable[[keras.callbacks.CallbackList], Figures] | None,
        checkpoint: Checkpoint | None,
    ) -> int:
        """Runs all epochs, and returns how many steps led to the weights that are kept."""
        schedule = replace(schedule, callbacks=list(schedule.callbacks or []))
        with self._annealed(schedule.callbacks or ()) as anneal:
            return self._run(schedule, validate, checkpoint, anneal)

    def _run(
        self,
        schedule: Schedule,
        validate: Callable[[keras.callbacks.CallbackList], Figures] | None,
        checkpoint: Checkpoint | None,
        anneal: Callable[[int, int], None],
    ) -> int:
        model, count = self._model, len(self._batches)
        expect(self._train, count * schedule.likely_epochs(validate is not None))
        patience = schedule.patience if validate else None
        callbacks = _with_early_stopping(schedule.callbacks, patience)
        stopper = next((c for c in callbacks if isinstance(c, keras.callbacks.EarlyStopping)), None)
        hooks = keras.callbacks.CallbackList(
            [*callbacks, checkpoint] if checkpoint else callbacks,
            add_history=True,
            add_progbar=schedule.verbose != 0,
            model=model,
            verbose=2 if schedule.verbose == "auto" and count == 1 else schedule.verbose,
            epochs=schedule.epochs,
            steps=count,
        )
        user_swaps = any(isinstance(one, keras.callbacks.SwapEMAWeights) for one in callbacks)
        averages = [*zip(averaged_weights(model.optimizer), model.trainable_weights, strict=False)]
        # After early stopping the averages are those of the last epoch, not of the kept one.
        for average, weight in averages:
            average.assign(weight)
        model.stop_training, steps_before = False, steps_taken(model)
        hooks.on_train_begin()
        done = checkpoint.restore(stopper) if checkpoint else 0
        for _ in range(schedule.initial_epoch, done):
            # Drawing the finished epochs' batches again makes the next what they would have been.
            deque(self._batches, 0)
        figures: Figures = {}
        for epoch in range(
            done or restored_epoch(model) or schedule.initial_epoch, schedule.epochs
        ):
            anneal(epoch, schedule.epochs)
            hooks.on_epoch_begin(epoch)
            figures = self.run_one(hooks)
            with _swapped([] if user_swaps else averages):
                if validate:
                    hooks.on_test_begin()
                    hooks.on_test_end(validated := validate(hooks))
                    figures |= {f"val_{name}": value for name, value in validated.items()}
                hooks.on_epoch_end(epoch, figures)
            if model.stop_training:
                break
        model.optimizer.finalize_variable_values(model.trainable_weights)
        hooks.on_train_end(figures)
        taken = steps_taken(model) - steps_before
        model.history.kept_epoch = max(model.history.epoch, default=-1) + 1
        if stopper and stopper.restore_best_weights and stopper.best_weights is not None:
            model.history.kept_epoch = stopper.best_epoch + 1
            return min(taken, (stopper.best_epoch + 1 - schedule.initial_epoch) * count)
        return taken


@contextmanager
def _swapped(pairs: list[tuple[keras.Variable, keras.Variable]]) -> Iterator[None]:
    """Exchanges the values of each pair for a while, so that averaged weights are judged and kept.

    Keras's `SwapEMAWeights` does this by sums, which take half of an epoch on a small graph.
    """

    def swap() -> None:
        for first, second in pairs:
            value = first.value.read_value()
            first.value.assign(second.value.read_value(), read_value=False)
            second.value.assign(value, read_value=False)

    swap()
    try:
        yield
    finally:
        swap()


def _with_early_stopping(given: Callbacks, patience: int | None) -> list[keras.callbacks.Callback]:
    """Adds early stopping to the user's callbacks, unless they have their own."""
    callbacks = list(given or [])
    if patience is None or any(isinstance(x, keras.callbacks.EarlyStopping) for x in callbacks):
        return callbacks
    return [*callbacks, keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)]
