"""The `fit` of a pretrained transformer: its last layer is solved, and then all are tuned."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx import progress
from kerasgx.feeds.feed import Batches
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, HeldOut, Rule
from kerasgx.training.calibration import judged
from kerasgx.training.checkpoint import Checkpoint
from kerasgx.training.fitting import Fitting, Found
from kerasgx.training.labelled import Labelled
from kerasgx.training.loop import Epochs, Schedule
from kerasgx.training.probe import Probe
from kerasgx.training.tuning_adam import TuningAdam

_FEWEST_TO_TUNE = 24
# A step would see only parts of longer texts, at a high price, and n-grams do well on them.
_LONGEST_TO_TUNE = 512
_EPOCHS_UP_TO = {200: 5, 1_500: 4, 5_000: 3, 50_000: 2}
_ENOUGH_WITHOUT_FOLDS = 150


class Tuning(Fitting):
    """Held-out texts decide how much of the tuning is kept, and whether n-grams have a say.

    Starting from a solved last layer keeps early steps from harming what the transformer knows
    (Kumar et al., 2022).
    """

    _probe: Probe | None = None
    _frozen: np.ndarray | None = None
    """The vectors of the training and then the validation texts, before any tuning."""
    _halfway: list[Found]
    """The outputs for each fold with half of its tuning undone."""

    def usual_schedule(self) -> tuple[int, int | None]:
        """Returns the default epochs and no patience, as the rate falls to 0 at the last step."""
        training: Any = self._split.training
        is_long = training.feed.lengths(training.rows).sum(axis=1).mean() > _LONGEST_TO_TUNE
        learns_otherwise = self._is_new or self._solver is not None
        if (is_long and learns_otherwise) or (self._is_new and len(training) < _FEWEST_TO_TUNE):
            return 0, None
        return next((n for most, n in _EPOCHS_UP_TO.items() if len(training) < most), 1), None

    def folds(self) -> list[np.ndarray]:
        """Returns folds only if validation is very small, as each costs almost a whole training."""
        return super().folds() if len(self._split.validation) < _ENOUGH_WITHOUT_FOLDS else []

    def learn(
        self,
        schedule: Schedule,
        keeper: Checkpoint | None,
        folds: list[np.ndarray],
        calibrate: bool,
    ) -> tuple[list[Found], int]:
        model, self._is_verbose = self._model, schedule.verbose != 0
        of_folds = self._solved(folds) if self._is_new else []
        self._start()
        untuned = self._validated(self._frozen) + of_folds
        solved_steps = len(self.batches) if self._is_new else 0
        if schedule.epochs <= schedule.initial_epoch:
            model.history = keras.callbacks.History()
            return untuned, solved_steps
        before, self._halfway = self._weights(), []
        self._plan((schedule.epochs - schedule.initial_epoch) * len(self.batches))
        tuned, steps = self._train(schedule, keeper, folds, calibrate)
        if folds:
            tuned = self._better_of_halfway(before, tuned)
        if self._is_clearly_better(untuned, tuned):
            self._go_back(before, 1)
            model.history.kept_epoch = 0
            return untuned, solved_steps
        # The last layer now goes with other vectors than the probe's.
        self._probe = None
        return tuned, steps

    def _weights(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in self._model.trainable_variables]

    def _go_back(self, earlier: list[np.ndarray], share: float) -> None:
        """Moves the weights this share of the way to earlier ones."""
        for variable, value in zip(self._model.trainable_variables, earlier, strict=True):
            variable.assign(value if share == 1 else (1 - share) * variable.numpy() + share * value)

    def _better_of_halfway(self, before: list[np.ndarray], tuned: list[Found]) -> list[Found]:
        """Keeps the mean of the untuned and the tuned weights, if it has the lower held-out loss.

        On few texts, that mean often beats either (Wortsman et al., 2022).
        """
        after = self._weights()
        self._go_back(before, 0.5)
        halfway = self._validated() + self._halfway
        if self._losses(halfway).mean() < self._losses(tuned).mean():
            # These weights are of no single epoch.
            self._model.history.kept_epoch = None
            return halfway
        self._go_back(after, 1)
        return tuned

    def learn_held_out(self, folds: list[np.ndarray]) -> None:
        super().learn_held_out(folds)
        if self._probe and self._split.held_out and self._split.validation:
            self._solve_head(self._split.training.joined(self._split.validation).weights)

    def _solved(self, folds: list[np.ndarray]) -> list[Found]:
        """Makes the probe, and returns what the frozen transformer achieves on each fold."""
        training, validation = self._split.training, self._split.validation
        feed: Any = training.feed
        self._frozen = vectors = self._vectors(
            feed.affordable_batches(training.rows), len(training)
        )
        if validation:
            self._frozen = np.vstack([vectors, self._vectors_of(validation)])
        known = training.joined(validation) if self._split.held_out else training
        self._probe = Probe(
            self._model.task,
            self._frozen[: len(known)],
            known.targets,
            known.weights,
            known.feed.split_keys[known.rows],
        )
        found = []
        for fold in folds:
            self._solve(np.where(fold, 0, training.weights))
            found.append(self._found(training.select(fold), vectors[fold]))
        return found

    def _solve(self, weights: np.ndarray) -> None:
        super()._solve(weights)
        self._solve_head(weights)

    def _start(self) -> None:
        super()._start()
        self._solve_head(self._split.training.weights)

    def _solve_head(self, weights: np.ndarray) -> None:
        if self._probe:
            network = self._model.network
            variables = network.centre, network.head.kernel, network.head.bias
            for variable, value in zip(variables, self._probe.solve(weights), strict=True):
                variable.assign(value.astype(np.float32))

    def _plan(self, num_steps: int) -> None:
        # An optimizer of the user's own has the user's own schedule.
        model = self._model
        if isinstance(model.optimizer, TuningAdam):
            with model.distribute_strategy.scope():
                model.optimizer.build(model.trainable_variables)
            model.optimizer.plan(num_steps)

    def _fold_outputs(self, fold: np.ndarray, steps: int) -> np.ndarray:
        """Tunes without a fold, and returns the raw outputs for it.

        No batch size is compiled here, so the fold's texts are really left out, which saves time.
        """
        training = self._split.training
        rest = training.select(~fold)
        batches = rest.feed.training_batches(rest.rows, self._batching)
        before = self._weights()
        self._plan(steps := round(steps * len(batches) / len(self.batches)))
        Epochs(self._model, self._steps, batches, rest.targets, rest.weights).run_silently(
            steps, self._is_verbose
        )
        held = training.select(fold)
        outputs, _ = self._found(held, self._vectors_of(held, show=False))
        self._go_back(before, 0.5)
        self._halfway.append(self._found(held, self._vectors_of(held, show=False)))
        return outputs

    def _validated(self, vectors: np.ndarray | None = None) -> list[Found]:
        examples = self._split.validation
        if not examples:
            return []
        if vectors is None:
            return [self._found(examples, self._vectors_of(examples, show=False))]
        return [self._found(examples, vectors[-len(examples) :])]

    def _found(self, examples: Labelled, vectors: np.ndarray) -> Found:
        model = self._model
        parts = [model.network.outputs(vectors).numpy()]
        if model.encoder.ngrams is not None:

            def of_ngrams(inputs: Any) -> tf.Tensor:
                return model.encoder.side_outputs(model.encoder(inputs))[0]

            batches = examples.feed.batches(examples.rows)
            parts.append(self._steps.rows("ngrams", of_ngrams, batches, np.zeros_like(parts[0])))
        return np.stack(parts, axis=1), examples

    def _vectors_of(self, examples: Labelled, show: bool = True) -> np.ndarray:
        return self._vectors(examples.feed.batches(examples.rows), len(examples), show)

    def _vectors(self, batches: Batches, count: int, show: bool = True) -> np.ndarray:
        with progress.stage("Reading", count, self._is_verbose and show) as update:
            return self._steps.vectors(batches, count, update)

    def _is_clearly_better(self, one: list[Found], other: list[Found]) -> bool:
        if sum(len(examples) for _, examples in one) < FEWEST_HELD_OUT:
            return False
        return _are_clearly_lower(self._losses(one), self._losses(other))

    def _losses(self, found: list[Found]) -> np.ndarray:
        return self._judged(self._held_out(found))[1]

    def _rule(self, held_out: HeldOut) -> Rule:
        rule, split = self._judged(held_out)[0], self._split
        is_few = len(split.training) + len(split.validation) < self._model.recipe.holds_out_from
        if is_few and split.held_out and not self._is_new:
            # A first `fit` may have learned these very texts, so they cannot make the model surer.
            rule["shares"] = np.minimum(rule["shares"], self._earlier_rule["shares"])
        return rule

    def _judged(self, held_out: HeldOut) -> tuple[Rule, np.ndarray]:
        """The best rule and its losses. It gives the n-grams no share, unless they clearly help."""
        task = self._model.task
        rule, losses = judged(task, held_out)
        if len(held_out.parts) == 1:
            return rule, losses
        alone = replace(held_out, parts=held_out.parts[:1], usual_shares=held_out.usual_shares[:1])
        plain_rule, plain_losses = judged(task, alone)
        if _are_clearly_lower(losses, plain_losses):
            return rule, losses
        return plain_rule | {"shares": np.append(plain_rule["shares"], 0)}, plain_losses


def _are_clearly_lower(losses: np.ndarray, others: np.ndarray) -> bool:
    """Whether the mean gain on the same examples is more than its standard error."""
    gains = others - losses
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
