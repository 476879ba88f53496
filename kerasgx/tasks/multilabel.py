"""Any number of labels for each example."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kerasgx.tasks import labels as given
from kerasgx.tasks.calibration import HeldOut, Rule, calibrated, calibration_error, fit_rule
from kerasgx.tasks.labels import ClassWeight, Label, Labels, Threshold
from kerasgx.tasks.scoring import mean_auc, probability_columns, scores_by_class
from kerasgx.tasks.tallies import Tally, mean_f1
from kerasgx.tasks.task import MAX_LOG_ODDS, Estimators, Task, Terms, Verdict
from kerasgx.wording import Phrase, say

if TYPE_CHECKING:
    import keras
    import tensorflow as tf
    from scipy.sparse import csr_array

# With calibrated probabilities, the best threshold is half of the best F1 (Lipton et al., 2014).
# The lower bound keeps a label that cannot be learned from being given to everything.
_THRESHOLD_BOUNDS = (0.05, 0.5)
_LIKELY_SHIFT = 3.0


@dataclass(frozen=True)
class MultiLabel(Task):
    """Each example has a set of labels, perhaps empty. Each label has its own probability.

    A label is chosen if its probability reaches its entry in the rule's `thresholds`.

    Example:
        >>> gx.tasks.MultiLabel.find([["a", "b"], []]).encode([["b"]], 1).tolist()
        [[0.0, 1.0]]
    """

    name = "multilabel"
    written_as = "list"
    loss = "binary_crossentropy"
    usual_shares = (0.6, 1.0)
    pretrained_shares = (0.9, 0.5)
    measured = t"probability of the explained label"
    terms = Terms(group=t"Label")

    @classmethod
    def find(cls, labels: Labels, unseen: Labels = ()) -> Self:
        rows = [*given.as_list(labels), *given.as_list(unseen)]
        if _are_flags(labels, rows):
            names = tuple(getattr(labels, "columns", range(len(rows[0]))))
        else:
            names = given.sorted_names(chain.from_iterable(_label_lists(rows)))
        if len(names) < 2:
            raise ValueError(f"`labels` must hold at least two labels. Received: {list(names)}")
        return cls(tuple(map(given.plain_value, names)))

    def encode(self, labels: Labels, count: int) -> np.ndarray:
        if hasattr(labels, "columns") and len(labels.columns) > 1:
            order = given.to_indices(labels.columns, self.names)
            labels = np.asarray(labels)[:, np.argsort(order)]
        rows = given.as_list(labels, count)
        if _are_flags(labels, rows):
            if len(rows[0]) != len(self.names):
                raise ValueError(
                    f"Rows of 0 and 1 must have a column for each of {len(self.names)} labels. "
                    f"Received: {len(rows[0])}"
                )
            return np.array(rows, np.float32)
        lists = _label_lists(rows)
        targets = np.zeros((count, len(self.names)), np.float32)
        owners = np.repeat(np.arange(count), [len(listed) for listed in lists])
        targets[owners, given.to_indices(chain.from_iterable(lists), self.names)] = 1
        return targets

    def decode(self, targets: np.ndarray) -> list[Any]:
        return [list(compress(self.names, flags)) for flags in targets.tolist()]

    def as_matrix(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each example's rarest label."""
        counts = np.where(targets > 0, targets.sum(axis=0), np.inf)
        return np.where(targets.any(axis=1), counts.argmin(axis=1), len(self.names))

    def example_weights(self, targets: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
        """The mean weight of each example's labels."""
        by_label = given.weights_by_class(class_weight, self.names, targets.sum(axis=0))
        sizes = targets.sum(axis=1)
        return np.where(sizes > 0, targets @ by_label / np.maximum(sizes, 1), 1)

    def metrics(self) -> list[str | keras.Metric]:
        import keras

        return [keras.metrics.AUC(name="auc")]

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        """Each label's log-odds, so that the first epochs need not learn that labels are rare."""
        counts = targets.sum(axis=0)
        return np.log((counts + 1) / (len(targets) - counts + 1))

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        import keras

        return keras.activations.sigmoid(outputs)

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        return np.clip(outputs, -MAX_LOG_ODDS, MAX_LOG_ODDS)

    def mastery(self, targets: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        from keras import ops

        loss = ops.sum(ops.binary_crossentropy(targets, outputs, from_logits=True), axis=1)
        return loss, ops.exp(-loss / ops.maximum(ops.sum(targets, axis=1), 1))

    def fit_linear(
        self,
        models: Estimators,
        features: np.ndarray | csr_array,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        # A label that all or none have keeps the margin of a clear "yes" or "no".
        kernel, bias = np.zeros((features.shape[1], len(self.names))), 2.0 * targets[0] - 1
        for label in np.flatnonzero(np.ptp(targets, axis=0)):
            fitted = models.classifier.fit(features, targets[:, label], sample_weight=weights)
            kernel[:, label], bias[label] = fitted.coef_[0], fitted.intercept_[0]
        return kernel, bias

    def default_rule(self) -> Rule:
        return {"thresholds": np.full(len(self.names), 0.5)}

    def calibrate(self, held_out: HeldOut) -> Rule:
        from scipy.special import expit

        truth, weights = held_out.targets.astype(float), held_out.steady_weights()
        # Platt's (1999) targets allow for a mistake that so few examples did not happen to show.
        yes, no = truth.sum(axis=0), (1 - truth).sum(axis=0)
        smoothed = np.where(truth > 0, (yes + 1) / (yes + 2), 1 / (no + 2))

        def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            each = np.logaddexp(0, outputs) - smoothed * outputs
            return (weights * each).sum(), weights * (expit(outputs) - smoothed)

        rule = fit_rule(held_out, loss, _LIKELY_SHIFT * np.eye(len(self.names)), scale_each=True)
        probabilities = expit(calibrated(held_out.parts, rule))
        thresholds = [
            _best_threshold(*columns, held_out.weights)
            for columns in zip(probabilities.T, truth.T, strict=True)
        ]
        return rule | {"thresholds": np.array(thresholds)}

    def decide(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> np.ndarray:
        """Whether each example has each label. `threshold` overrules the rule's."""
        least = rule["thresholds"].copy()
        if threshold is not None:
            chosen = given.thresholds_by_index(threshold, self.names, range(len(self.names)))
            least[list(chosen)] = list(chosen.values())
        return predictions >= least

    def labels(self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None) -> Any:
        """Each example's labels by name."""
        return self.decode(self.decide(predictions, rule, threshold))

    def served(self, predictions: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {self.served_as: predictions, "chosen": predictions >= rule["thresholds"]}

    def fields(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> dict[str, list[Any]]:
        labels = self.labels(predictions, rule, threshold)
        return {"prediction": labels} | probability_columns(self.names, predictions)

    def cell_writer(self, field: str, position: int) -> Callable[[Any], str]:
        if field != "prediction":
            return super().cell_writer(field, position)
        # Not commas, with which a spreadsheet would read the labels 1 and 200 as one number.
        return lambda labels: "|".join(map(str, labels))

    def score(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        from sklearn.metrics import f1_score

        decided, occurring = self.decide(predictions, rule), np.flatnonzero(targets.any(axis=0))
        of_truth = np.where(targets > 0, predictions, 1 - predictions.astype(float))
        return {
            "micro_f1": f1_score(targets, decided, average="micro", zero_division=0),
            "macro_f1": f1_score(targets, decided, labels=occurring, average="macro")
            if len(occurring)
            else 0.0,
            "accuracy": float((decided == targets).all(axis=1).mean()),
            "auc": mean_auc(targets, predictions),
            "log_loss": float(-np.log(np.maximum(of_truth, 1e-15)).mean()),
            "calibration_error": calibration_error(predictions.ravel(), targets.ravel()),
        }

    def details(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        rows = scores_by_class(self.names, targets, self.decide(predictions, rule))
        pairs = zip(rows, rule["thresholds"].tolist(), strict=True)
        return {"classes": [row | {"threshold": threshold} for row, threshold in pairs]}

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> str:
        return (
            f"Test micro F1 {metrics['test_micro_f1']:.1%}, "
            f"macro F1 {metrics['test_macro_f1']:.1%} on {metrics['test_size']:,} examples "
            f"({metrics['baseline']}: {metrics['baseline_micro_f1']:.1%} and "
            f"{metrics['baseline_macro_f1']:.1%})"
        )

    def verdict(self, prediction: np.ndarray, rule: Rule, target: Any = None) -> Verdict:
        predicted = [str(name) for name in self.worth_explaining(prediction, rule)]
        worded = ", ".join(predicted) or say(t"no label")
        if target is None:
            return Verdict(worded, None, False, predicted)
        truth = [str(name) for name in compress(self.names, target)]
        return Verdict(
            worded, ", ".join(truth) or say(t"no label"), set(truth) != set(predicted), truth
        )

    def tally(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> Tally:
        decided = self.decide(predictions, rule)
        parts = np.stack([(targets * decided).sum(axis=1), (targets + decided).sum(axis=1)], 1)
        return Tally("micro_f1", parts.astype(float), mean_f1, _word_micro_f1)

    def word_rule(self, rule: Rule) -> Phrase | None:
        if not rule["held_out"]:
            return None
        return t"A label is chosen from the probability at which it did best on validation data."

    def misses(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> np.ndarray:
        """The share of the true and the chosen labels that are not both."""
        hits, sizes = self.tally(targets, predictions, rule).parts.T
        return (sizes - 2 * hits) / np.maximum(sizes - hits, 1)

    def usual_thresholds(self, rule: Rule) -> np.ndarray:
        return rule["thresholds"]

    def explained(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs

    def choose(self, explained: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """The most probable of the chosen labels or, if none is chosen, of all."""
        import tensorflow as tf

        chosen = tf.sigmoid(explained) >= tf.cast(rule["thresholds"], explained.dtype)
        eligible = chosen | ~tf.reduce_any(chosen, axis=1, keepdims=True)
        return tf.argmax(tf.where(eligible, explained, explained - 1e30), 1, "int32")

    def worth_explaining(self, prediction: np.ndarray, rule: Rule) -> list[Label]:
        """The chosen labels, the most probable first."""
        chosen = self.decide(prediction, rule)
        return [self.names[index] for index in np.argsort(-prediction) if chosen[index]]


def _word_micro_f1(figure: str) -> Phrase:
    return (
        t"The model scores {figure}, where 100% means that it finds every label without a false "
        t"alarm. This is the micro F1."
    )


def _are_flags(labels: Labels, rows: list[Any]) -> bool:
    """Whether these are rows of 0 and 1, a column a label, rather than lists of labels."""
    if not rows or not all(given.is_several(row) and len(row) == len(rows[0]) for row in rows):
        return False
    if (values := set(chain.from_iterable(rows))) == {-1, 1} and len(rows[0]) > 1:
        raise ValueError("Rows with a column a label must hold 0 and 1. Received: -1 and 1")
    if not values <= {0, 1}:
        return False
    if len(getattr(labels, "shape", ())) == 2:
        return True
    # Rows that are all [0, 1], or have one number each, list the labels 0 and 1.
    return len(rows[0]) > 1 and any(list(row) != [0, 1] for row in rows)


def _label_lists(rows: list[Any]) -> list[list[Label]]:
    """A bare label counts as a list of one."""
    lists = [
        [given.plain_value(label) for label in row] if given.is_several(row) else [row]
        for row in rows
    ]
    for position, listed in enumerate(lists):
        for label in listed:
            given.check_label(label, position)
    return lists


def _best_threshold(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The threshold with the best F1 for one label."""
    order = np.argsort(-probabilities)
    # A rare label has few held-out examples, so calibrated probabilities count as evidence too.
    hits = np.cumsum((weights * (truth + probabilities) / 2)[order])
    last = np.argmax(hits / (np.cumsum(weights[order]) + hits[-1]))
    around = np.append(probabilities[order], 0)[last : last + 2]
    return float(np.clip(around.mean(), *_THRESHOLD_BOUNDS))
