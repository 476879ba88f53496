"""What every task knows, so that no other part of a model has to.

A network gives raw *outputs*, a column for each of the task's `names`. Calibration scales and
shifts them, and the task turns them into *predictions*: probabilities, or values in their unit.
Methods that work on tensors import TensorFlow themselves, because the client has none.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from kerasgx.tasks.calibration import HeldOut, Rule
from kerasgx.tasks.labels import ClassWeight, Label, Labels, Threshold, plain_value
from kerasgx.tasks.tallies import Tally
from kerasgx.wording import Phrase, say

if TYPE_CHECKING:
    import keras
    import tensorflow as tf
    from scipy.sparse import csr_array
    from sklearn.base import BaseEstimator

    Scored = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
    """The true values, predictions and weights that a Keras loss or metric takes."""

MAX_LOG_ODDS = 8.0
"""In validation, no answer counts as surer than this, which is about 3,000 to 1."""


class Estimators(NamedTuple):
    """The scikit-learn models among which a task chooses."""

    classifier: BaseEstimator
    regressor: BaseEstimator


class Verdict(NamedTuple):
    """How a report words the answer for one example."""

    predicted: str
    truth: str | None
    is_mistake: bool
    groups: list[str]
    """The classes or labels under which a reader finds the example."""


class Terms(NamedTuple):
    """What a report calls the things of a task."""

    group: Phrase = t"Class"
    truth: Phrase = t"labelled"
    mistake: Phrase = t"mistake"
    mistakes_only: Phrase = t"Mistakes only"


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target: how it is encoded, learned, calibrated, scored, explained and worded.

    A preset finds its task from the labels. Pass `task=` to `from_data` to choose it yourself.

    Example:
        >>> task = gx.tasks.Regression.find([1.5, 2.5], names=["yield"])
        >>> gx.models.TableRegressor.from_data([[0], [1]], [1.5, 2.5], task=task).target_names
        ['yield']
    """

    names: tuple[Label, ...]
    """The class, label or target of each output."""

    name: ClassVar[str]
    written_as: ClassVar[str] = "class"
    """What a file's cell holds: a `"class"`, a `"list"` of labels, or a `"number"`."""
    loss: ClassVar[str]
    usual_shares: ClassVar[tuple[float, float]]
    """The factors of a network's outputs and a linear model's, until held-out data sets them."""
    pretrained_shares: ClassVar[tuple[float, float]]
    """The `usual_shares` for a network that is a pretrained transformer."""
    enough_held_out: ClassVar[int] = 200
    """How many held-out examples calibration needs."""
    is_quantity: ClassVar[bool] = False
    """Whether the predictions are amounts, and not probabilities."""
    is_exclusive: ClassVar[bool] = False
    """Whether the outputs compete, so that the predictions for an example add up to 1."""

    # Targets.

    @classmethod
    @abstractmethod
    def find(cls, labels: Labels, unseen: Labels = ()) -> Self:
        """The task for these training labels. `unseen` ones may add names, and nothing else."""

    @abstractmethod
    def encode(self, labels: Labels, count: int) -> np.ndarray:
        """The checked targets of `count` examples, as the loss takes them."""

    @abstractmethod
    def decode(self, targets: np.ndarray) -> list[Any]:
        """The labels that `encode` gives these targets for."""

    @abstractmethod
    def as_matrix(self, targets: np.ndarray) -> np.ndarray:
        """Gives a column for each output, above 0 where an example has the class or much of it."""

    def totals(self, targets: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Sums each column of `as_matrix`, with these weights for the examples."""
        matrix = self.as_matrix(targets)
        return matrix.sum(axis=0) if weights is None else weights @ matrix

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Gives each example a stratum. Every side of a split should have its share of each."""

    @abstractmethod
    def example_weights(self, targets: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
        """How much each example counts. One that has no target at all gets 0."""

    def validation_share(self, count: int) -> float:
        """The share of `count` examples that `fit` holds out by default."""
        return 0.1

    # Training.

    @abstractmethod
    def metrics(self) -> list[str | keras.Metric]:
        """The metrics of the default `compile`."""

    def initial_bias(self, targets: np.ndarray) -> np.ndarray:
        """Where the bias of a network's last layer starts."""
        return np.zeros(len(self.names))

    @abstractmethod
    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        """What `predict` gives for these outputs, with a column for each."""

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        """Bounds the outputs' loss, so that one huge graph or text cannot stop training early."""
        return outputs

    def for_loss(self, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor) -> Scored:
        """The arguments of the compiled loss."""
        return targets, self.predictions(outputs), weights

    def for_metrics(self, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor) -> Scored:
        """The arguments of the compiled metrics."""
        return self.for_loss(targets, outputs, weights)

    @abstractmethod
    def mastery(self, targets: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each example's loss, and how well it is known: 0 for a guess and 1 for certain."""

    def estimator(self, models: Estimators) -> BaseEstimator:
        """The one of `models` that suits this task."""
        return models.classifier

    @abstractmethod
    def fit_linear(
        self,
        models: Estimators,
        features: np.ndarray | csr_array,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias of a linear model, with a column for each output."""

    def shortfall(self, targets: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """What a linear model would have to add to its outputs to get these examples right."""
        sides = 2 * self.as_matrix(targets) - 1
        return sides * np.maximum(1 - sides * margins, 0)

    # Calibration and decisions.

    @abstractmethod
    def default_rule(self) -> Rule:
        """This task's own entries of the rule, before any held-out data was seen."""

    def held_out(
        self,
        parts: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        learned: tuple[np.ndarray, np.ndarray],
    ) -> HeldOut:
        """Gathers examples for `calibrate`. `learned` is the training targets and weights."""
        frequencies = self.totals(*learned) / learned[1].sum()
        shares = np.array(self.usual_shares if len(parts) > 1 else [1.0])
        return HeldOut(
            parts, targets, weights / weights.mean(), shares, frequencies, self.totals(learned[0])
        )

    @abstractmethod
    def calibrate(self, held_out: HeldOut) -> Rule:
        """The rule that suits these held-out examples best."""

    def mixed(self, earlier: Rule, found: Rule, share: float) -> Rule:
        """Mixes an `earlier` rule into the one that was `found`, which gets this share."""
        return {name: share * found[name] + (1 - share) * earlier[name] for name in found}

    def labels(self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None) -> Any:
        """Each example's class or labels by name, if this task has any."""
        raise TypeError(f"This model's task is {self.name}, which has no labels to choose.")

    def known_interval(
        self, predictions: np.ndarray, rule: Rule, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends around predictions, if this task has intervals."""
        raise TypeError(f"This model's task is {self.name}, which has no intervals.")

    def shaped(self, predictions: np.ndarray) -> np.ndarray:
        """Gives `(examples, outputs)` predictions the shape that `predict` promises."""
        return predictions

    @abstractmethod
    def served(self, predictions: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The outputs of an export's default signature. The first holds the predictions."""

    @abstractmethod
    def fields(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> dict[str, list[Any]]:
        """What is said about each example, by field, as plain values. None is no value."""

    def columns(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> dict[str, list[str]]:
        """Writes the `fields` as the cells that `kerasgx predict` adds to a file."""
        fields = self.fields(predictions, rule, threshold).items()
        writers = (self.cell_writer(name, position) for position, (name, _) in enumerate(fields))
        return {
            name: ["" if value is None else write(value) for value in values]
            for (name, values), write in zip(fields, writers, strict=True)
        }

    def cell_writer(self, field: str, position: int) -> Callable[[Any], str]:
        """How a value of one of the `fields` is written."""
        return str if field == "prediction" else "{:.4f}".format

    # Scoring.

    @abstractmethod
    def score(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        """The figures that metrics.json gives for a model and for its baseline."""

    def loss_of(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> float:
        """A figure that is lower for the better of two models."""
        return float(self.score(targets, predictions, rule)["log_loss"])

    @abstractmethod
    def details(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        """What metrics.json says about each class, label or target."""

    def to_plot(
        self, targets: np.ndarray, predictions: np.ndarray
    ) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """The name, true values and predictions of each output that is a quantity."""
        return []

    @classmethod
    @abstractmethod
    def summary(cls, metrics: Mapping[str, Any]) -> str:
        """The result in a line or two, from the contents of metrics.json."""

    @abstractmethod
    def verdict(self, prediction: np.ndarray, rule: Rule, target: Any = None) -> Verdict:
        """One example's answer in words, beside its encoded target if that is known."""

    # Reporting and auditing.

    terms: ClassVar[Terms] = Terms()

    @abstractmethod
    def tally(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> Tally:
        """The one figure that a report opens with."""

    def word_rule(self, rule: Rule) -> Phrase | None:
        """How the model decides, if there is anything to say."""
        return None

    def guess(self, targets: np.ndarray) -> np.ndarray:
        """The prediction of someone who knows these training targets, and nothing of the input."""
        return self.totals(targets) / len(targets)

    @abstractmethod
    def misses(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> np.ndarray:
        """How wrong each answer is: 0 if it is right, and about 1 if it is plainly wrong."""

    def word_misses(self, mean: float) -> Phrase:
        """Words the mean of some examples' `misses`."""
        return t"{mean:.0%} wrong"

    def doubts(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Rates, from 0 to 1, how strongly each prediction speaks against its example's label."""
        return self._doubts_by_label(targets, predictions).max(axis=1)

    def _doubts_by_label(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Rates the doubt about each label of each example, from 0 to 1.

        Among many labels a right one often has a low probability, so its odds count for more.
        """
        lacks, has = 1 - predictions.astype(float), max(len(self.names) - 1, 1) * predictions
        return np.where(self.as_matrix(targets) > 0, lacks / (lacks + has), predictions)

    def word_doubt(self, target: np.ndarray, prediction: np.ndarray, rule: Rule) -> Phrase:
        """Words why one example's label is in doubt."""
        has = self.as_matrix(target[None])[0]
        index = int(self._doubts_by_label(target[None], prediction[None]).argmax())
        name, value = self.names[index], prediction[index]
        if has[index]:
            return t"It has the label “{name}”, whose probability is {value:.0%}."
        return t"It lacks the label “{name}”, whose probability is {value:.0%}."

    def suggestions(self, predictions: np.ndarray) -> list[Any]:
        """The likeliest label of each example, in the form of `decode`."""
        return [plain_value(label) for label in self.labels(predictions, self.default_rule())]

    def as_cell(self, label: Any) -> str:
        """Writes a label from `decode` or `suggestions` as a file's cell."""
        return self.cell_writer("prediction", 0)(label)

    def word_target(self, target: np.ndarray) -> str:
        """An encoded target as a reader sees it."""
        return self.as_cell(self.decode(target[None])[0]) or say(t"no label")

    def confidences(
        self, targets: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Probabilities, and whether each came true; None if the task gives none."""
        return predictions.ravel(), self.as_matrix(targets).ravel()

    def usual_thresholds(self, rule: Rule) -> np.ndarray | None:
        """The probability from which each output is chosen; None if the task chooses nothing."""
        return np.full(len(self.names), 0.5)

    @property
    def shown_target(self) -> Label | None:
        """The one output that a report explains for all examples, if the others mirror it."""
        return None

    # Explaining.

    names_as: ClassVar[str] = "class_names"
    """What users call `names`."""
    dtype: ClassVar[str] = "float32"
    """The type of the predictions."""
    served_as: ClassVar[str] = "probabilities"
    """The output of an export that holds the predictions."""
    explained_as: ClassVar[str] = "log_odds"
    """The output of an export that holds what `explained` gives."""
    sides: ClassVar[tuple[Phrase, Phrase] | None] = None
    """What a positive and a negative score mean, unless they are for and against a class."""
    against_is_negative: ClassVar[bool] = False
    """Whether an overview keeps the minus sign of the scores that lower an output."""
    measured: ClassVar[Phrase] = t"probability of the explained class"
    """What `support` gives, in words."""

    @abstractmethod
    def explained(self, outputs: tf.Tensor) -> tf.Tensor:
        """For each output, the quantity whose change an explanation's scores add up to."""

    @abstractmethod
    def choose(self, explained: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """The output to explain for each example, if the user names none."""

    def worth_explaining(self, prediction: np.ndarray, rule: Rule) -> list[Label]:
        """The outputs that a whole account of one answer covers, besides the one from `choose`."""
        return []

    @property
    def output_units(self) -> np.ndarray:
        """How much one unit of each output is, as a logit or in its target's unit."""
        return np.ones(len(self.names))

    @property
    def absolute_tolerance(self) -> float:
        """How far scores may always miss their total. It is less for a target with a tiny unit."""
        return 1e-4 * min(1.0, float(self.output_units.min()))

    def from_explained(self, explained: np.ndarray) -> np.ndarray:
        """The predictions that `explained` stands for."""
        from scipy.special import expit

        return expit(explained)

    def support(
        self, explained: np.ndarray, at_input: np.ndarray, at_baseline: np.ndarray
    ) -> np.ndarray:
        """How much of the answer is left when parts of the input are deleted."""
        return self.from_explained(explained)

    def direction(self, change: float) -> float:
        """The sign of the scores that support an answer this far from its baseline."""
        return 1.0

    def headings(self, name: Label) -> tuple[Label, Label | None]:
        """What an overview lists an output's positive scores under, and its negative ones."""
        return name, None

    def facts(self, value: float, delta: float | None) -> dict[str, float | None]:
        """What an explanation says about its prediction, by attribute."""
        return {"probability": value}

    def word(self, name: Label, value: float) -> str:
        """A prediction for one output, as a reader sees it."""
        return f"{value:.1%}"

    def unit(self, name: Label, value: float, delta: float) -> Phrase:
        """What follows the total of an explanation's scores in its caption."""
        return t"log-odds"

    def before(self, value: float, delta: float) -> float | None:
        """The prediction at the baseline, if that can be told from `value` and its `delta`."""
        from scipy.special import expit, logit

        return float(expit(logit(value) - delta)) if 0 < value < 1 else None

    def decimals(self, name: Label) -> int:
        """How many decimals of a score are worth showing."""
        return 2

    # Saving.

    def get_config(self) -> dict[str, Any]:
        """Plain values from which `task_from_config` makes this task again."""
        values = asdict(self).items()
        lists = {key: list(value) if isinstance(value, tuple) else value for key, value in values}
        return {"name": self.name} | lists

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The task that `get_config` gave these values for."""
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in config.items()
        }
        del values["name"]
        return cls(**values)
