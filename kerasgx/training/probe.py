"""A linear model on a frozen encoder's vectors."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from kerasgx.splits import fold_numbers
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, Rule, plain_rule
from kerasgx.tasks.task import Estimators
from kerasgx.training.calibration import judged

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_USUAL = _PENALTIES.index(0.1)
_FOLDS, _MOST_TO_CHOOSE_BY, _ENOUGH_HELD_OUT = 5, 3_000, 1_000
# Ridge regression needs a larger penalty than logistic regression does, for the same effect.
_RIDGE_FACTOR = 10.0


class Head(NamedTuple):
    """The outputs are `(vectors - centre) @ kernel + bias`."""

    centre: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray


class Probe:
    """A linear model that chooses its penalty by cross-validation, and is then fitted by `solve`.

    Attributes:
        loss: The calibrated loss on held-out examples, by which two encoders can be compared.
    """

    def __init__(
        self,
        task: Task,
        vectors: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        keys: np.ndarray,
    ) -> None:
        self._task, self._targets, self._centre = task, targets, vectors.mean(axis=0)
        centred = vectors - self._centre
        # One scale for all: a direction in which texts hardly differ should count for little.
        self._scale = max(float(np.linalg.norm(centred)) / len(vectors) ** 0.5, 1e-3)
        self._features = centred / self._scale
        self._rule = plain_rule([1.0], len(task.names))
        self._penalty, self.loss = _PENALTIES[_USUAL], np.inf
        sample = np.argsort(keys, kind="stable")[:_MOST_TO_CHOOSE_BY]
        numbers = fold_numbers(task.strata(targets[sample]), keys[sample], _FOLDS)
        folds: list[np.ndarray] = []
        for number in np.unique(numbers[numbers >= 0]):
            if sum(map(len, folds)) < _ENOUGH_HELD_OUT:
                folds.append(sample[numbers == number])
        if sum(map(len, folds)) >= FEWEST_HELD_OUT:
            self._choose(sample, folds, weights)

    def _choose(self, sample: np.ndarray, folds: list[np.ndarray], weights: np.ndarray) -> None:
        """Goes from the usual penalty in each direction, for as long as the loss falls."""
        for penalties in (_PENALTIES[_USUAL:], _PENALTIES[:_USUAL][::-1]):
            for penalty in penalties:
                rule, loss = self._tried(penalty, sample, folds, weights)
                if not loss < self.loss:
                    break
                self._penalty, self._rule, self.loss = penalty, rule, loss
            if self._penalty != _PENALTIES[_USUAL]:
                return

    def _tried(
        self, penalty: float, sample: np.ndarray, folds: list[np.ndarray], weights: np.ndarray
    ) -> tuple[Rule, float]:
        outputs, held, targets = [], np.concatenate(folds), self._targets
        for fold in folds:
            kernel, bias = self._fitted(penalty, np.setdiff1d(sample, fold), weights)
            outputs.append(self._features[fold] @ kernel + bias)
        parts, learned = np.vstack(outputs)[None], (targets, weights)
        held_out = self._task.held_out(parts, targets[held], weights[held], learned)
        rule, losses = judged(self._task, held_out)
        return rule, float(losses.mean())

    def _fitted(
        self, penalty: float, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        classifier = LogisticRegression(alpha=penalty, max_iter=1000)
        models = Estimators(classifier, Ridge(_RIDGE_FACTOR * penalty))
        features, targets, weights = self._features[rows], self._targets[rows], weights[rows]
        return self._task.fit_linear(models, features, targets, weights / weights.mean())

    def solve(self, weights: np.ndarray) -> Head:
        """Fits a calibrated head to the first `len(weights)` examples. A weight of 0 skips one."""
        kernel, bias = self._fitted(self._penalty, np.flatnonzero(weights), weights)
        factors = self._rule["shares"] * self._rule["scale"]
        kernel, bias = kernel * factors / self._scale, bias * factors + self._rule["shift"]
        return Head(self._centre, kernel, bias)
