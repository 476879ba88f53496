"""One whole `fit`: the linear part, the epochs, and calibration."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np

from kerasgx import interrupts
from kerasgx.feeds.feed import Batching
from kerasgx.files import PathLike
from kerasgx.tasks.calibration import FEWEST_HELD_OUT
from kerasgx.training.checkpoint import Checkpoint, steps_taken, training_variables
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

    @interrupts.remembered()
    def run(self, schedule: Schedule, checkpoint: PathLike | None, calibrate: bool) -> None:
        """Leaves the model trained and calibrated, with its `history`."""
        model, split = self._model, self._split
        epochs = self._epochs(split.training.weights)
        keeper = None if checkpoint is None else Checkpoint(checkpoint, self._job())
        steps_before = steps_taken(model)
        # A model that has learned before may know any example, so none can be held out from it.
        is_new = not (steps_before or self._earlier_rule["steps"])
        folds = list(split.folds(model.task)) if calibrate and is_new else []
        start = [variable.numpy() for variable in training_variables(model)] if folds else []
        self._solve_ngrams()

        def make_whole() -> None:
            self._calibrate(self._validated(), steps_taken(model) - steps_before)

        # What a callback saves on the way is calibrated first, so that it is a whole model.
        model.before_saving = make_whole if calibrate else None
        try:
            steps = epochs.run(schedule, self._validate if self._validation else None, keeper)
        finally:
            model.before_saving = None
        found = self._validated() if calibrate else []
        self._calibrate([*found, *self._cross_validated(folds, start, steps)], steps)
        if self._solver and split.held_out and (split.validation or folds):
            self._solver.solve_with_held_out()
        if keeper:
            keeper.finish()

    def _epochs(self, weights: np.ndarray) -> Epochs:
        return Epochs(self._model, self._steps, self.batches, self._split.training.targets, weights)

    def _solve_ngrams(self) -> None:
        ngrams = self._model.encoder.ngrams
        if self._solver and ngrams is not None:
            if not ngrams.kept().num_texts:
                self._earlier_rule["shares"] = np.array(self._model.task.usual_shares)
                self._model.calibration.assign(self._earlier_rule)
            ngrams.keep(self._solver.solve(self._split.training.weights))

    def _validated(self) -> list[Found]:
        if self._validation is None:
            return []
        examples = self._split.validation
        return [(self._steps.outputs(self._validation, len(examples)), examples)]

    def _validate(self, hooks: keras.callbacks.CallbackList) -> Figures:
        [(parts, examples)] = self._validated()
        outputs = self._model.task.bounded(parts[:, 0])
        return score(self._model, self._steps, outputs, examples, hooks)

    def _cross_validated(
        self, folds: list[np.ndarray], start: list[np.ndarray], steps: int
    ) -> list[Found]:
        """Outputs for each fold, from the model as it would be had it not seen that fold.

        A fold is left out by giving it no weight, so the batches keep their compiled sizes.
        """
        if not folds:
            return []
        training, found = self._split.training, []
        everything = training.feed.validation_batches(training.rows, self._batching)
        with self._keeping_weights():
            for fold in folds:
                for variable, value in zip(training_variables(self._model), start, strict=True):
                    variable.assign(value)
                weights = np.where(fold, 0, training.weights)
                if self._solver:
                    self._solver.solve(weights)
                self._epochs(weights).run_silently(steps)
                parts = self._steps.outputs(everything, len(training))
                found.append((parts[fold], training.select(fold)))
        return found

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
        held_out = self._split.as_held_out(model.task, found)
        if not np.isfinite(held_out.parts).all():
            raise ValueError("Training gave outputs that are not finite. Lower `learning_rate`.")
        model.calibration.update(earlier, model.task.calibrate(held_out), steps)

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
