"""One whole `fit`: the linear part, the epochs, and calibration."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import keras
import numpy as np

from kerasgx import interrupts
from kerasgx.feeds.feed import Batches, Batching
from kerasgx.files import PathLike
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, HeldOut, Rule
from kerasgx.training.checkpoint import Checkpoint, is_new, steps_taken, training_variables
from kerasgx.training.labelled import Labelled, Split
from kerasgx.training.linear import NgramSolver
from kerasgx.training.loop import Epochs, Figures, Schedule, score
from kerasgx.training.steps import Steps
from kerasgx.training.trainable import Trainable

Found = tuple[np.ndarray, Labelled]
"""Raw outputs, and the examples that they are for."""


class Fitting:
    """Trains a model on one split. The epochs, and their history, are the network's alone."""

    def __init__(self, model: Trainable, steps: Steps, split: Split, batching: Batching) -> None:
        self._model, self._steps, self._split, self._batching = model, steps, split, batching
        training, validation = split.training, split.validation
        for examples in (training, validation):
            examples.feed.check_fanout(batching.fanout)
        self.batches = training.feed.training_batches(training.rows, batching)
        self._validation = (
            validation.feed.validation_batches(validation.rows, batching) if validation else None
        )
        ngrams = model.encoder.ngrams
        self._solver = None if ngrams is None else NgramSolver(ngrams, model.task, split)
        self._earlier_rule = model.calibration.rule()
        # A model that has learned before may know any example, so none can be held out from it.
        self._is_new = is_new(model) and (self._solver is None or self._solver.is_first)
        self._is_verbose, self._validations = False, 1

    def usual_schedule(self) -> tuple[int, int | None]:
        """The epochs and the patience, if the user gives none."""
        recipe = self._model.recipe
        return self._split.training.feed.schedule(recipe.epochs, recipe.patience, self.batches)

    def folds(self) -> list[np.ndarray]:
        """Masks of training examples to hold out in turn, where validation has too few."""
        return list(self._split.folds(self._model.task))

    @interrupts.remembered()
    def run(self, schedule: Schedule, checkpoint: PathLike | None, calibrate: bool) -> None:
        """Leaves the model trained and calibrated, with its `history`."""
        keeper = None if checkpoint is None else Checkpoint(checkpoint, self._job())
        if keeper:
            keeper.check()
        folds = self.folds() if calibrate and self._is_new else []
        found, steps = self.learn(schedule, keeper, folds, calibrate)
        self._calibrate(found if calibrate else [], steps)
        self.learn_held_out(folds)
        if keeper:
            keeper.finish()

    def learn(
        self,
        schedule: Schedule,
        keeper: Checkpoint | None,
        folds: list[np.ndarray],
        calibrate: bool,
    ) -> tuple[list[Found], int]:
        """Trains. Returns the outputs for the validation examples and each fold, and the steps."""
        self._start()
        return self._train(schedule, keeper, folds, calibrate)

    def learn_held_out(self, folds: list[np.ndarray]) -> None:
        """Fits the n-grams again to all examples, once calibration is done with those held out."""
        if self._solver and self._split.held_out and (self._split.validation or folds):
            self._solver.solve_with_held_out()

    def _train(
        self,
        schedule: Schedule,
        keeper: Checkpoint | None,
        folds: list[np.ndarray],
        calibrate: bool,
    ) -> tuple[list[Found], int]:
        model, epochs = self._model, self._epochs(self._split.training.weights)
        steps_before, self._validations = steps_taken(model), schedule.likely_epochs(validates=True)
        start = [variable.numpy() for variable in training_variables(model)] if folds else []

        def make_whole() -> None:
            self._calibrate(self._validated(), steps_taken(model) - steps_before)

        # What a callback saves on the way is calibrated first, so that it is a whole model.
        model.before_saving = make_whole if calibrate else None
        try:
            steps = epochs.run(schedule, self._validate if self._validation else None, keeper)
        finally:
            model.before_saving = None
        return [*self._validated(), *self._cross_validated(folds, start, steps)], steps

    def _epochs(self, weights: np.ndarray) -> Epochs:
        return Epochs(self._model, self._steps, self.batches, self._split.training.targets, weights)

    @property
    def _usual_shares(self) -> np.ndarray:
        model = self._model
        shares = model.recipe.usual_shares or model.task.usual_shares
        return np.array(shares if model.calibration.num_parts > 1 else [1.0])

    def _start(self) -> None:
        """Fits the linear parts, which a solver finds directly, before the epochs begin."""
        if self._solver:
            if self._solver.is_first:
                self._use_usual_shares()
            self._solver.keep(self._split.training.weights)

    def _use_usual_shares(self) -> None:
        self._earlier_rule["shares"] = self._usual_shares
        self._model.calibration.assign(self._earlier_rule)

    def _solve(self, weights: np.ndarray) -> None:
        """Fits the linear parts for one fold, whose examples have `weights` of 0."""
        if self._solver:
            self._solver.solve(weights)

    def _validated(self) -> list[Found]:
        if self._validation is None:
            return []
        examples = self._split.validation
        return [(self._steps.outputs(self._validation, len(examples), self._validations), examples)]

    def _validate(self, hooks: keras.callbacks.CallbackList) -> Figures:
        [(parts, examples)] = self._validated()
        outputs = self._model.task.bounded(parts[:, 0])
        return score(self._model, self._steps, outputs, examples, hooks)

    def _cross_validated(
        self, folds: list[np.ndarray], start: list[np.ndarray], steps: int
    ) -> list[Found]:
        """Outputs for each fold, from the model as it would be had it not seen that fold."""
        if not folds:
            return []
        training, found = self._split.training, []
        with self._keeping_weights():
            for fold in folds:
                for variable, value in zip(training_variables(self._model), start, strict=True):
                    variable.assign(value)
                self._solve(np.where(fold, 0, training.weights))
                found.append((self._fold_outputs(fold, steps), training.select(fold)))
        return found

    def _fold_outputs(self, fold: np.ndarray, steps: int) -> np.ndarray:
        """Trains without a fold, and returns the raw outputs for it.

        The fold is left out by giving it no weight, so the batches keep their compiled sizes.
        """
        training = self._split.training
        self._epochs(np.where(fold, 0, training.weights)).run_silently(steps)
        return self._steps.outputs(self._everything, len(training))[fold]

    @cached_property
    def _everything(self) -> Batches:
        training = self._split.training
        return training.feed.validation_batches(training.rows, self._batching)

    @contextmanager
    def _keeping_weights(self) -> Iterator[None]:
        ngrams = self._model.encoder.ngrams
        variables = [*training_variables(self._model), *(ngrams.weights if ngrams else [])]
        values = [variable.numpy() for variable in variables]
        try:
            yield
        finally:
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)

    def _calibrate(self, found: list[Found], steps: int) -> None:
        model, earlier = self._model, self._earlier_rule
        if sum(len(examples) for _, examples in found) < FEWEST_HELD_OUT:
            model.calibration.assign({"steps": earlier["steps"] + steps})
            return
        model.calibration.update(earlier, self._rule(self._held_out(found)), steps)

    def _rule(self, held_out: HeldOut) -> Rule:
        return self._model.task.calibrate(held_out)

    def _held_out(self, found: list[Found]) -> HeldOut:
        held_out = self._split.as_held_out(self._model.task, found)
        if not np.isfinite(held_out.parts).all():
            raise ValueError("Training gave outputs that are not finite. Lower `learning_rate`.")
        return replace(held_out, usual_shares=self._usual_shares)

    def _job(self) -> str:
        """A digest of all that makes this training what it is, except its length and its seed."""
        batching = self._batching
        settings = [self._model.identity(), batching.batch_size, batching.shuffle, batching.fanout]
        digest = hashlib.sha256(json.dumps(settings, default=str).encode())
        training, validation = self._split.training, self._split.validation
        arrays = [x for one in (training, validation) for x in (one.rows, one.targets, one.weights)]
        for feed in dict.fromkeys([training.feed, validation.feed]):
            arrays += feed.contents()
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
