"""Solving the linear model of n-grams that answers beside a text's network."""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from kerasgx.encoders.ngram_scores import NgramScores, NgramWeights
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tasks import Task
from kerasgx.tasks.task import Estimators
from kerasgx.training.labelled import Split


class NgramSolver:
    """Fits a model's n-gram weights to the texts of one `fit`, on top of what they knew before.

    The n-grams are weighted as in NBSVM (Wang and Manning, 2012).
    """

    def __init__(self, ngrams: NgramScores, task: Task, split: Split) -> None:
        self._ngrams, self._task, self._earlier = ngrams, task, ngrams.kept()
        self._texts = split.training.joined(split.validation) if split.held_out else split.training
        self._present = ngrams.presence(self._texts.feed.batches(self._texts.rows))
        # If every n-gram here occurs in `MIN_EXAMPLES` texts, that limit must have chosen them.
        # Otherwise the count of the rarest one stands for the limit.
        counts = self._present.sum(axis=0)
        self._fewest_texts = min(counts[counts > 0].min(initial=MIN_EXAMPLES), MIN_EXAMPLES)

    def solve(self, weights: np.ndarray) -> NgramWeights:
        """Fits the n-gram weights to the first `len(weights)` texts. A weight of 0 skips a text."""
        rows = np.flatnonzero(weights)
        present, targets = self._present[rows], self._texts.targets[rows]
        weights = weights[rows] / weights[rows].mean()
        earlier, count = self._earlier, self._earlier.num_texts + len(rows)
        ratios = _log_count_ratios(present, self._task.as_matrix(targets) > 0)
        if not earlier.num_texts:
            # An n-gram that is kept only thanks to a held-out text would flatter its score.
            ratios[present.sum(axis=0) < self._fewest_texts] = 0
        scale = (earlier.num_texts * earlier.scale + len(rows) * ratios) / count
        features = normalize((present * scale).tocsr())
        if not earlier.num_texts:
            svm = LinearSVC(tol=1e-2, class_weight="balanced", random_state=0)
            models = Estimators(svm, Ridge(tol=1e-3))
            kernel, bias = self._task.fit_linear(models, features, targets, weights)
        else:
            # Only what the earlier weights get wrong is added to them.
            kernel = earlier.kernel * (earlier.scale / np.where(scale > 0, scale, 1))[:, None]
            bias = earlier.bias
            shortfall = self._task.shortfall(targets, features @ kernel + bias)
            ridge = Ridge(fit_intercept=False, tol=1e-2).fit(features, shortfall, weights)
            kernel = kernel + ridge.coef_.T.reshape(kernel.shape)
        self._ngrams.use(solved := NgramWeights(scale, kernel, bias, count))
        return solved

    @property
    def is_first(self) -> bool:
        """Whether the n-grams had never been solved before."""
        return not self._earlier.num_texts

    def keep(self, weights: np.ndarray) -> None:
        """Solves, and stores the result for a later `fit` to go on from."""
        self._ngrams.keep(self.solve(weights))

    def solve_with_held_out(self) -> None:
        """Fits the n-gram weights to all texts, including those that were held out."""
        self.solve(self._texts.weights)


def _log_count_ratios(present: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """How strongly each n-gram sets some group of texts apart from the rest; 0 if none has it."""
    totals = present.sum(axis=0)
    seen, strongest = totals > 0, np.zeros(present.shape[1])
    for members in groups.T[groups.any(axis=0)]:
        inside = present[members].sum(axis=0)[seen]
        within, outside = inside + 1, totals[seen] - inside + 1
        ratios = np.log(within / within.sum()) - np.log(outside / outside.sum())
        strongest[seen] = np.maximum(strongest[seen], np.abs(ratios))
    return strongest
