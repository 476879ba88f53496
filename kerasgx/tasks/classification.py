"""One class for each example."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kerasgx.tasks import labels as given
from kerasgx.tasks.calibration import HeldOut, Rule, calibrated, calibration_error, fit_rule
from kerasgx.tasks.labels import ClassWeight, Label, Labels, Threshold
from kerasgx.tasks.scoring import mean_auc, probability_columns, scores_by_class
from kerasgx.tasks.tallies import Tally, first, mean_f1
from kerasgx.tasks.task import MAX_LOG_ODDS, Estimators, Task, Verdict
from kerasgx.wording import Phrase, say

if TYPE_CHECKING:
    import keras
    import tensorflow as tf
    from scipy.sparse import csr_array

UNDECIDED = -1
# A class is rare if the commonest has this many times its examples.
_RARE_RATIO = 4
# How much macro F1 a rule must gain before it overrules the most probable class.
_LEAST_GAIN = 0.01
_MINORITY_SHARE = 0.4
_LEAST_EVIDENCE = 0.25


@dataclass(frozen=True)
class Classification(Task):
    """Each example has one class. Predictions are probabilities that add up to 1.

    The decision is the class whose probability times its entry in the rule's `boosts` is largest.

    Example:
        >>> gx.tasks.Classification.find(["b", "a", "b"]).encode(["a", "b"], 2).tolist()
        [0, 1]
    """

    positive: int = -1
    """The index of the class that a bare threshold is for: a clear minority of two, or else -1."""

    name = "classification"
    loss = "sparse_categorical_crossentropy"
    usual_shares = (0.3, 2.5)
    pretrained_shares = (0.7, 1.0)
    is_exclusive = True

    @classmethod
    def find(cls, labels: Labels, unseen: Labels = ()) -> Self:
        seen = _checked(labels)
        names = given.sorted_names([*seen, *_checked(unseen)])
        if len(names) < 2:
            raise ValueError(
                f"`labels` must hold at least two classes, not one class. Received: {list(names)}"
            )
        first_is_minority = len(names) == 2 and seen.count(names[0]) < _MINORITY_SHARE * len(seen)
        return cls(names, 0 if first_is_minority else -1)

    def encode(self, labels: Labels, count: int) -> np.ndarray:
        return given.to_indices(_checked(labels, count), self.names)

    def decode(self, targets: np.ndarray) -> list[Any]:
        return [self.names[index] for index in targets.tolist()]

    def as_matrix(self, targets: np.ndarray) -> np.ndarray:
        return (targets[:, None] == np.arange(len(self.names))).astype(np.float32)

    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(targets, weights, len(self.names)).astype(float)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def example_weights(self, targets: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
        counts = np.bincount(targets, minlength=len(self.names))
        return given.weights_by_class(class_weight, self.names, counts)[targets]

    def metrics(self) -> list[str | keras.Metric]:
        return ["accuracy"]

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        import keras

        return keras.activations.softmax(outputs)

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        return np.maximum(outputs, outputs.max(axis=1, keepdims=True) - MAX_LOG_ODDS)

    def mastery(self, targets: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        from keras import ops

        loss = ops.sparse_categorical_crossentropy(targets, outputs, from_logits=True)
        chance = 1 / len(self.names)
        return loss, ops.relu(ops.exp(-loss) - chance) / (1 - chance)

    def fit_linear(
        self,
        models: Estimators,
        features: np.ndarray | csr_array,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        # A class with no examples gets the margin of a clear "no".
        kernel, bias = np.zeros((len(self.names), features.shape[1])), -np.ones(len(self.names))
        if len(present := np.unique(targets)) == 1:
            bias[present] = 1
        else:
            fitted = models.classifier.fit(features, targets, sample_weight=weights)
            # scikit-learn gives two classes one margin, which is for the second.
            sides = np.array([-1, 1]) if len(present) == 2 else np.ones(1)
            kernel[present] = sides[:, None] * fitted.coef_
            bias[present] = sides * fitted.intercept_
        return kernel.T, bias

    def default_rule(self) -> Rule:
        return {"boosts": np.ones(len(self.names))}

    def calibrate(self, held_out: HeldOut) -> Rule:
        from scipy.special import log_softmax, softmax

        truth, weights = self.as_matrix(held_out.targets), held_out.steady_weights()
        # As Platt (1999) does, allow for a mistake that so few examples did not happen to show.
        doubt = 2 / (len(truth) + 2)
        smoothed = (1 - doubt) * truth + doubt * held_out.frequencies

        def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(outputs, axis=1)
            return -(weights * smoothed * logs).sum(), weights * (np.exp(logs) - smoothed)

        # A model may heed a class's rarity, or the weight that it was given, too much or little.
        rarity = _rarity(held_out.frequencies)
        shifts = np.log([rarity, _rarity(held_out.counts) / rarity])
        rule = fit_rule(held_out, loss, shifts - shifts.mean(axis=1, keepdims=True))
        # What the examples show beyond the classes' shares is partly luck, so it is shrunk as James
        # and Stein (1961) do. With few examples and a weak model, that is by much.
        prior = np.log(rarity).mean() - np.log(rarity)
        gain = (
            loss(np.broadcast_to(prior, truth.shape))[0] - loss(calibrated(held_out.parts, rule))[0]
        )
        kept = max(gain, _LEAST_EVIDENCE) / (max(gain, _LEAST_EVIDENCE) + 1)
        rule |= {
            "shares": kept * rule["shares"],
            "shift": kept * rule["shift"] + (1 - kept) * prior,
        }
        probabilities = softmax(calibrated(held_out.parts, rule), axis=1)
        boosts = _best_boosts(probabilities, truth, held_out.weights[:, None], rarity)
        return rule | {"boosts": boosts}

    def decide(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> np.ndarray:
        """Each example's class as an index, or `UNDECIDED`.

        A class with a threshold is chosen if, and only if, its probability reaches it. A bare
        number is for the `positive` class if there are two, and else for every class.
        """
        ranks = predictions * rule["boosts"]
        if threshold is None:
            return ranks.argmax(axis=1)
        usual = [self.positive] if len(self.names) == 2 else range(len(self.names))
        for index, least in given.thresholds_by_index(threshold, self.names, usual).items():
            reached = predictions[:, index] >= least
            ranks[:, index] = np.where(reached, rule["boosts"].max() + predictions[:, index], -1)
        return np.where(ranks.max(axis=1) < 0, UNDECIDED, ranks.argmax(axis=1))

    def labels(self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None) -> Any:
        """Each example's class by name, or None where no class reaches its threshold."""
        decided = self.decide(predictions, rule, threshold)
        names = [*self.names, None] if (decided == UNDECIDED).any() else self.names
        return np.array(names)[decided]

    def served(self, predictions: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        import tensorflow as tf

        decided = tf.argmax(predictions * rule["boosts"], axis=-1)
        names = tf.gather([str(name) for name in self.names], decided)
        return {self.served_as: predictions, "class_name": names}

    def fields(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> dict[str, list[Any]]:
        decided = self.decide(predictions, rule, threshold).tolist()
        names, each = [*self.names, None], probability_columns(self.names, predictions)
        by_class = list(each.values())
        chosen = [None if i == UNDECIDED else by_class[i][row] for row, i in enumerate(decided)]
        return {"prediction": [names[index] for index in decided], "probability": chosen} | each

    def score(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        from sklearn import metrics

        decided = self.decide(predictions, rule)
        of_truth = predictions[np.arange(len(targets)), targets].astype(float)
        return {
            "accuracy": metrics.accuracy_score(targets, decided),
            "macro_f1": metrics.f1_score(targets, decided, average="macro"),
            "auc": mean_auc(self.as_matrix(targets), predictions),
            "log_loss": float(-np.log(np.maximum(of_truth, 1e-15)).mean()),
            "calibration_error": calibration_error(*self.confidences(targets, predictions)),
        }

    def details(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        from sklearn.metrics import confusion_matrix

        decided, indices = self.decide(predictions, rule), range(len(self.names))
        return {
            "decision_rule": say(self.word_rule(rule)),
            "classes": scores_by_class(self.names, targets, decided),
            "confusion_matrix": confusion_matrix(targets, decided, labels=indices).tolist(),
        }

    def word_rule(self, rule: Rule) -> Phrase:
        boosts = rule["boosts"]
        if np.allclose(boosts, boosts[0]):
            return t"The most probable class is chosen."
        if len(boosts) > 2:
            return t"Rare classes are favoured, by as much as did best on validation data."
        return (
            t"{self.names[boosts.argmax()]!r} is chosen from a probability of "
            t"{boosts.min() / boosts.sum():.1%}, which did best on validation data."
        )

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> str:
        line = (
            f"Test accuracy {metrics['test_accuracy']:.1%}, "
            f"macro F1 {metrics['test_macro_f1']:.1%} on {metrics['test_size']:,} examples "
            f"({metrics['baseline']}: {metrics['baseline_accuracy']:.1%})"
        )
        tested = [row for row in metrics["classes"] if row["count"]]
        tested.sort(key=lambda row: row["count"])
        rarest = tested[0]
        if _RARE_RATIO * rarest["count"] >= tested[-1]["count"]:
            return line
        return (
            f"{line}\nRarest class {rarest['name']!r} ({rarest['count']:,} examples): recall "
            f"{rarest['recall']:.1%}, precision {rarest['precision']:.1%}. "
            f"{metrics['decision_rule']}"
        )

    def verdict(self, prediction: np.ndarray, rule: Rule, target: Any = None) -> Verdict:
        predicted = str(self.names[self.decide(prediction[None], rule)[0]])
        if target is None:
            return Verdict(predicted, None, False, [predicted])
        truth = str(self.names[target])
        return Verdict(predicted, truth, predicted != truth, [truth])

    def tally(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> Tally:
        """The accuracy, unless a class is so rare that missing all of it would hardly show."""
        from scipy import sparse

        decided, counts = self.decide(predictions, rule), np.unique_counts(targets).counts
        if _RARE_RATIO * counts.min() >= counts.max():
            is_right = (decided == targets)[:, None].astype(float)
            return Tally("accuracy", is_right, first, _word_accuracy, is_share=True)
        truth, chosen = (
            sparse.eye_array(len(self.names), format="csr")[x] for x in (targets, decided)
        )
        parts = sparse.hstack([truth.multiply(chosen), truth + chosen], "csr")
        return Tally("macro_f1", parts, mean_f1, _word_macro_f1)

    def misses(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> np.ndarray:
        return (self.decide(predictions, rule) != targets).astype(float)

    def doubts(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return 1 - predictions[np.arange(len(targets)), targets].astype(float)

    def word_doubt(self, target: np.ndarray, prediction: np.ndarray, rule: Rule) -> Phrase:
        best = int(self.decide(prediction[None], rule)[0])
        name, value = self.names[best], prediction[best]
        if best == target:
            return t"“{name}” has a probability of {value:.0%}."
        own, little = self.names[target], prediction[target]
        return t"“{name}” has a probability of {value:.0%}, and “{own}” of {little:.0%}."

    def confidences(
        self, targets: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each example's most probable class, and whether that class is true."""
        return predictions.max(axis=1), predictions.argmax(axis=1) == targets

    def usual_thresholds(self, rule: Rule) -> np.ndarray | None:
        boosts = rule["boosts"]
        return boosts[::-1] / boosts.sum() if len(boosts) == 2 else super().usual_thresholds(rule)

    @property
    def shown_target(self) -> Label | None:
        return self.names[self.positive] if len(self.names) == 2 else None

    def headings(self, name: Label) -> tuple[Label, Label | None]:
        return name, self.names[1 - self.names.index(name)] if len(self.names) == 2 else None

    def explained(self, outputs: tf.Tensor) -> tf.Tensor:
        """`log(p / (1 - p))` for every class. Unlike `p`, it does not flatten near certainty."""
        import tensorflow as tf

        logits = tf.cast(outputs, "float32")
        top = tf.one_hot(tf.argmax(logits, axis=1), tf.shape(logits)[1], True, False)
        shifted = logits - tf.stop_gradient(tf.reduce_max(logits, axis=1, keepdims=True))
        # The sum over the other classes comes from a subtraction, except for the top class,
        # where that would lose all precision.
        shares = tf.exp(shifted)
        others = tf.math.log(tf.where(top, 1.0, tf.reduce_sum(shares, 1, keepdims=True) - shares))
        below_top = tf.reduce_logsumexp(tf.where(top, -1e30, shifted), axis=1, keepdims=True)
        return shifted - tf.where(top, below_top, others)

    def choose(self, explained: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> tf.Tensor:
        import tensorflow as tf

        ranks = tf.sigmoid(explained) * tf.cast(rule["boosts"], explained.dtype)
        return tf.argmax(ranks, 1, "int32")


def _word_accuracy(figure: str) -> Phrase:
    return t"The model is right for {figure} of the test examples."


def _word_macro_f1(figure: str) -> Phrase:
    return (
        t"The model scores {figure}, where 100% means that it finds every class without a false "
        t"alarm. This is the macro F1, in which a rare class counts as much as a common one."
    )


def _checked(labels: Labels, count: int | None = None) -> list[Label]:
    listed = given.as_list(labels, count)
    if not set(map(type, listed)) <= {str, int, bool}:
        for position, label in enumerate(listed):
            given.check_label(label, position)
    return listed


def _rarity(amounts: np.ndarray) -> np.ndarray:
    """How many times as common the commonest class is. One that is absent counts as the rarest."""
    return amounts.max() / np.maximum(amounts, amounts[amounts > 0].min())


def _best_boosts(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray, rarity: np.ndarray
) -> np.ndarray:
    """The power of the classes' rarity that gives the best macro F1, if some class is rare."""
    if rarity.max() <= _RARE_RATIO:
        return np.ones(len(rarity))
    # A rare class has few held-out examples, so calibrated probabilities count as evidence too.
    evidence = weights * (truth + probabilities) / 2

    def macro_f1(boosts: np.ndarray) -> float:
        decided = (probabilities * boosts).argmax(axis=1)
        hits = np.bincount(decided, evidence[np.arange(len(decided)), decided], len(rarity))
        sizes = np.bincount(decided, weights[:, 0], len(rarity)) + evidence.sum(axis=0)
        return float(np.mean(2 * hits / np.maximum(sizes, 1e-12)))

    candidates = [rarity**power for power in np.linspace(0, 1, 41)]
    scores = [macro_f1(boosts) for boosts in candidates]
    return candidates[np.argmax(scores) if max(scores) > scores[0] + _LEAST_GAIN else 0]
