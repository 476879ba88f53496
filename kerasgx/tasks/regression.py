"""One or several numbers for each example."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kerasgx.tasks import intervals
from kerasgx.tasks import labels as given
from kerasgx.tasks.calibration import HeldOut, Rule, calibrated, fit_rule
from kerasgx.tasks.labels import ClassWeight, Label, Labels, Threshold
from kerasgx.tasks.tallies import Tally
from kerasgx.tasks.task import Estimators, Task, Terms, Verdict
from kerasgx.wording import Phrase, say

if TYPE_CHECKING:
    import keras
    import tensorflow as tf
    from scipy.sparse import csr_array
    from sklearn.base import BaseEstimator

    from kerasgx.tasks.task import Scored

_LIKELY_SHIFT = 0.1
_HEADINGS = ("prediction", "lower", "upper")


@dataclass(frozen=True)
class Regression(Task):
    """Each example has a number for each target, or NaN where it is missing.

    Networks and losses see standardised targets. Predictions, metrics and explanations are in each
    target's own unit.

    Example:
        >>> gx.tasks.Regression.find([10, None, 30]).encode([40], 1).tolist()
        [[2.0]]
    """

    means: tuple[float, ...]
    spreads: tuple[float, ...]
    """The standard deviation of each target in training."""

    name = "regression"
    written_as = "number"
    loss = "mean_squared_error"
    usual_shares = (0.5, 0.5)
    pretrained_shares = (0.8, 0.3)
    # With 500, the coverage of a 90% interval has a standard error of 1.3 points.
    enough_held_out = 500
    is_quantity = True
    names_as = "target_names"
    dtype = "float64"
    served_as = "prediction"
    explained_as = "above_mean"
    sides = (t"raises it", t"lowers it")
    against_is_negative = True
    terms = Terms(
        t"Target", t"true value", t"outside the interval", t"Outside the 90% interval only"
    )
    measured = t"distance from the baseline's prediction"

    @classmethod
    def find(
        cls, labels: Labels, unseen: Labels = (), names: Sequence[Label] | None = None
    ) -> Self:
        """Finds the task for these targets. `names` default to a Series's or DataFrame's own."""
        values = _as_numbers(labels)
        names = tuple(names or _names_of(labels, values.shape[1]))
        if len(empty := np.flatnonzero(np.isnan(values).all(axis=0))):
            raise ValueError(f"Target {names[empty[0]]!r} has no value to learn from.")
        means, spreads = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        is_constant = np.nanmin(values, axis=0) == np.nanmax(values, axis=0)
        return cls(names, tuple(means.tolist()), tuple(np.where(is_constant, 1, spreads).tolist()))

    def encode(self, labels: Labels, count: int) -> np.ndarray:
        values, columns = _as_numbers(labels, count), list(getattr(labels, "columns", ()))
        are_named = len(columns) > 1 and all(isinstance(x, str) for x in (*columns, *self.names))
        if set(columns) == set(self.names):
            values = values[:, [columns.index(name) for name in self.names]]
        elif are_named or values.shape[1] != len(self.names) or set(columns) & set(self.names):
            raise ValueError(
                f"The model has the targets {list(self.names)}. "
                f"Received: {columns or f'{values.shape[1]} for each example'}"
            )
        return ((values - self.means) / self.spreads).astype(np.float32)

    def decode(self, targets: np.ndarray) -> list[Any]:
        """Gives the targets in their own units, rounded to the digits that float32 has kept."""
        columns = [own.round(self._decimals(i, 6)) for i, own in enumerate(self.values(targets).T)]
        return list(self.shaped(np.stack(columns, axis=1)).tolist())

    def as_matrix(self, targets: np.ndarray) -> np.ndarray:
        return np.nan_to_num(targets)

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Gives one stratum, because the intervals need a plain random sample of errors."""
        return np.zeros(len(targets), int)

    def example_weights(self, targets: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
        if class_weight is not None:
            raise ValueError("A regression has no classes to weigh. Weigh its examples instead.")
        return np.isfinite(targets).any(axis=1).astype(float)

    def validation_share(self, count: int) -> float:
        """Holds out up to a fifth, because intervals need more examples than probabilities do."""
        return float(np.clip(2 * self.enough_held_out / count, 0.1, 0.2))

    def metrics(self) -> list[str | keras.Metric]:
        import keras

        return [keras.metrics.RootMeanSquaredError(name="rmse")]

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        import tensorflow as tf

        # float32 would round a date or a large amount to its first seven digits.
        return tf.cast(outputs, "float64") * np.array(self.spreads) + np.array(self.means)

    def for_loss(self, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor) -> Scored:
        """A missing target is set to the output, so that any loss passes over it."""
        import tensorflow as tf

        filled = tf.where(tf.math.is_nan(targets), tf.stop_gradient(outputs), targets)
        return filled, outputs, weights

    def for_metrics(self, targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor) -> Scored:
        """Gives one row for each value, in its target's unit. A missing value has no weight."""
        import tensorflow as tf

        filled, _, _ = self.for_loss(targets, outputs, weights)
        each = tf.where(tf.math.is_nan(targets), 0.0, weights[:, None])
        truth, predicted = (tf.reshape(self.predictions(x), (-1, 1)) for x in (filled, outputs))
        return truth, predicted, tf.reshape(each, [-1])

    def mastery(self, targets: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        import tensorflow as tf

        filled, _, _ = self.for_loss(targets, outputs, None)
        loss = tf.reduce_sum((filled - outputs) ** 2, axis=1)
        of_the_mean = tf.reduce_sum(tf.where(tf.math.is_nan(targets), 0.0, targets) ** 2, axis=1)
        return loss, tf.nn.relu(1 - loss / (of_the_mean + 1e-6))

    def estimator(self, models: Estimators) -> BaseEstimator:
        return models.regressor

    def fit_linear(
        self,
        models: Estimators,
        features: np.ndarray | csr_array,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        kernel, bias = np.zeros((features.shape[1], len(self.names))), np.zeros(len(self.names))
        for index, values in enumerate(targets.T):
            if (known := np.isfinite(values)).sum() > 1:
                fitted = models.regressor.fit(features[known], values[known], weights[known])
                kernel[:, index], bias[index] = fitted.coef_, fitted.intercept_
        return kernel, bias

    def shortfall(self, targets: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return np.nan_to_num(targets - margins)

    def default_rule(self) -> Rule:
        return intervals.unknown(len(self.names))

    def calibrate(self, held_out: HeldOut) -> Rule:
        weights = held_out.steady_weights() * np.isfinite(held_out.targets)
        sizes = weights.sum(axis=0)

        def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            # The log loss of normal errors, at the variance that fits them best.
            errors = np.nan_to_num(outputs - held_out.targets)
            variances = (weights * errors**2).sum(axis=0) / np.maximum(sizes, 1e-12) + 1e-12
            return sizes @ np.log(variances) / 2, weights * errors / variances

        rule = fit_rule(held_out, loss, _LIKELY_SHIFT * np.eye(len(self.names)))
        return rule | intervals.fit(calibrated(held_out.parts, rule), held_out.targets)

    def mixed(self, earlier: Rule, found: Rule, share: float) -> Rule:
        return super().mixed(earlier, found, share) | intervals.mixed(earlier, found, share)

    def interval(
        self, predictions: Any, rule: Mapping[str, Any], coverage: float = 0.9, backend: Any = np
    ) -> tuple[Any, Any]:
        """The lower and upper ends around predictions, which are NaN if nothing was held out.

        Args:
            backend: NumPy for arrays, or TensorFlow for tensors.
        """
        means, spreads = np.array(self.means), np.array(self.spreads)
        margin = intervals.half_width((predictions - means) / spreads, rule, coverage, backend)
        return predictions - margin * spreads, predictions + margin * spreads

    def known_interval(
        self, predictions: np.ndarray, rule: Rule, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gives the `interval` in the shape of `predict`, and raises if nothing was held out."""
        if not rule["held_out"]:
            raise ValueError("Intervals come from held-out examples. Fit with validation data.")
        lower, upper = self.interval(predictions, rule, coverage)
        if round(count := float(rule["held_out"])) < (needed := intervals.fewest_errors(coverage)):
            raise ValueError(
                f"A coverage of {coverage:.0%} needs {needed} held-out examples, and this model "
                f"had {count:.0f}. Fit with more examples."
            )
        return self.shaped(lower), self.shaped(upper)

    def shaped(self, predictions: Any) -> Any:
        return predictions[..., 0] if len(self.names) == 1 else predictions

    def served(self, predictions: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        import tensorflow as tf

        precise = {name: tf.cast(values, "float64") for name, values in rule.items()}
        lower, upper = self.interval(predictions, precise, backend=tf)
        outputs = {self.served_as: predictions, "lower": lower, "upper": upper}
        return {name: self.shaped(values) for name, values in outputs.items()}

    def fields(
        self, predictions: np.ndarray, rule: Rule, threshold: Threshold = None
    ) -> dict[str, list[Any]]:
        if threshold is not None:
            raise ValueError("A threshold is for classes and labels, and this is a regression.")
        parts, fields = (predictions, *self.interval(predictions, rule)), {}
        for index, name in enumerate(self.names):
            suffix = f"_{name}" if len(self.names) > 1 else ""
            for heading, values in zip(_HEADINGS, parts, strict=True):
                own = values[:, index].tolist()
                fields[heading + suffix] = [None if math.isnan(value) else value for value in own]
        return fields

    def cell_writer(self, field: str, position: int) -> Callable[[Any], str]:
        return f"{{:.{self._decimals(position // len(_HEADINGS), 7)}f}}".format

    def score(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        """Gives the RMSE, MAE, R² and coverage, each as the mean over the targets."""
        rows = self.details(targets, predictions, rule)["targets"]
        figures = {}
        for key in ("rmse", "mae", "r2", "coverage"):
            known = [row[key] for row in rows if row[key] is not None]
            figures[key] = float(np.mean(known)) if known else None
        return figures

    def loss_of(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> float:
        """The squared error in standard deviations, so that no target's unit decides."""
        return float(np.mean(self._errors(targets, predictions) ** 2))

    def details(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> dict[str, Any]:
        columns = (self.values(targets), predictions, *self.interval(predictions, rule))
        rows = [
            {"name": name} | _scores(*(column[:, index] for column in columns))
            for index, name in enumerate(self.names)
        ]
        return {"targets": [row for row in rows if row["count"]]}

    def to_plot(
        self, targets: np.ndarray, predictions: np.ndarray
    ) -> list[tuple[str, np.ndarray, np.ndarray]]:
        truth, known = self.values(targets), np.isfinite(targets)
        return [
            (str(name), truth[known[:, index], index], predictions[known[:, index], index])
            for index, name in enumerate(self.names)
            if known[:, index].any()
        ]

    def values(self, targets: np.ndarray) -> np.ndarray:
        """Turns encoded targets back into their own units."""
        return targets.astype(float) * self.spreads + self.means

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> str:
        def figures(prefix: str) -> str:
            r2 = metrics[f"{prefix}_r2"]
            r2 = "unknown" if r2 is None else f"{r2:.3f}"
            # Errors in different units have no useful mean.
            if len(metrics["targets"]) > 1:
                return f"mean R² {r2}"
            return f"RMSE {significant(metrics[f'{prefix}_rmse'])}, R² {r2}"

        line = (
            f"Test {figures('test')} on {metrics['test_size']:,} examples "
            f"({metrics['baseline']}: {figures('baseline')})"
        )
        if metrics["test_coverage"] is None:
            return line
        return f"{line}\nThe 90% intervals hold {metrics['test_coverage']:.1%} of the test values."

    def verdict(self, prediction: np.ndarray, rule: Rule, target: Any = None) -> Verdict:
        """Words each prediction and its interval. A true value outside that is a mistake."""
        lower, upper = self.interval(prediction, rule)
        parts = []
        for name, value, low, high in zip(self.names, prediction, lower, upper, strict=True):
            ends = (
                ""
                if np.isnan(low)
                else say(t" ({self.word(name, low)} to {self.word(name, high)})")
            )
            parts.append(self.word(name, value) + ends)
        if target is None:
            return Verdict("; ".join(parts), None, False, [])
        truth = self.values(target)
        worded = "; ".join(map(self.word, self.names, truth, strict=True))
        return Verdict(
            "; ".join(parts), worded, bool(((truth < lower) | (truth > upper)).any()), []
        )

    def tally(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> Tally:
        """The RMSE, or the mean R² of several targets, whose units differ."""
        known, errors = np.isfinite(targets), self._errors(targets, predictions)
        if len(self.names) == 1:
            return Tally(
                "rmse",
                (errors * self.spreads) ** 2,
                lambda means: np.sqrt(np.maximum(means[:, 0], 0)),
                lambda figure: t"The model's predictions are typically off by {figure} (RMSE).",
                significant,
                lower_is_better=True,
            )
        centred = np.nan_to_num(targets - np.nansum(targets, 0) / np.maximum(known.sum(0), 1))
        varies = np.abs(centred).max(axis=0) > 1e-6

        def mean_r2(means: np.ndarray) -> np.ndarray:
            left, whole = np.split(means, 2, axis=1)
            return (1 - left / whole).sum(axis=1) / max(varies.sum(), 1)

        return Tally(
            "r2",
            np.hstack([errors[:, varies] ** 2, centred[:, varies] ** 2]),
            mean_r2,
            lambda figure: t"The model accounts for {figure} of how the targets vary (mean R²).",
        )

    def _errors(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Gives the errors in standard deviations of each target, and 0 for a missing target."""
        return np.nan_to_num((predictions - self.means) / self.spreads - targets)

    def guess(self, targets: np.ndarray) -> np.ndarray:
        return np.array(self.means)

    def misses(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> np.ndarray:
        return np.abs(self._errors(targets, predictions)).sum(1) / np.isfinite(targets).sum(1)

    def word_misses(self, mean: float) -> Phrase:
        if len(self.names) > 1:
            return t"off by {mean:.2f} standard deviations"
        return t"off by {self.word(self.names[0], mean * self.spreads[0])}"

    def doubts(self, targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Rates errors from 0 to 1. One of six times the median (4 standard deviations) is 0.8."""
        errors = np.abs(self._errors(targets, predictions))
        usual = [np.median(own[own > 0]) if own.any() else 1 for own in errors.T]
        ratios = (errors / usual).max(axis=1) ** 2
        return ratios / (ratios + 9)

    def word_doubt(self, target: np.ndarray, prediction: np.ndarray, rule: Rule) -> Phrase:
        index = int(np.abs(self._errors(target, prediction)).argmax())
        name = self.names[index]
        true, expected = (self.word(name, x[index]) for x in (self.values(target), prediction))
        return t"Its {name} is {true}, where {expected} was to be expected."

    def suggestions(self, predictions: np.ndarray) -> list[Any]:
        return list(self.shaped(predictions).tolist())

    def as_cell(self, label: Any) -> str:
        places = (self.decimals(name) + 1 for name in self.names)
        return "|".join(f"{x:.{own}f}" for x, own in zip(np.ravel(label), places, strict=True))

    def confidences(self, targets: np.ndarray, predictions: np.ndarray) -> None:
        return None

    def usual_thresholds(self, rule: Rule) -> None:
        return None

    def explained(self, outputs: tf.Tensor) -> tf.Tensor:
        """The prediction less the training mean. Adding the mean would cost float32 its digits."""
        return outputs * np.array(self.spreads, np.float32)

    def choose(self, explained: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> tf.Tensor:
        import tensorflow as tf

        return tf.zeros(tf.shape(explained)[:1], "int32")

    def worth_explaining(self, prediction: np.ndarray, rule: Rule) -> list[Label]:
        return list(self.names)

    @property
    def output_units(self) -> np.ndarray:
        return np.array(self.spreads)

    def from_explained(self, explained: np.ndarray) -> np.ndarray:
        return explained + np.array(self.means)

    def support(
        self, explained: np.ndarray, at_input: np.ndarray, at_baseline: np.ndarray
    ) -> np.ndarray:
        return np.where(at_input < at_baseline, -1, 1) * (explained - at_baseline)

    def direction(self, change: float) -> float:
        return -1.0 if change < 0 else 1.0

    def headings(self, name: Label) -> tuple[Label, Label]:
        return say(t"higher {name}"), say(t"lower {name}")

    def facts(self, value: float, delta: float | None) -> dict[str, float | None]:
        return {"prediction": value, "baseline": None if delta is None else value - delta}

    def word(self, name: Label, value: float) -> str:
        return say(t"missing") if math.isnan(value) else f"{value:,.{self.decimals(name)}f}"

    def unit(self, name: Label, value: float, delta: float) -> Phrase:
        return t"from a baseline of {self.word(name, value - delta)}"

    def before(self, value: float, delta: float) -> float:
        return value - delta

    def decimals(self, name: Label) -> int:
        return self._decimals(self.names.index(name), 3)

    def _decimals(self, index: int, digits: int) -> int:
        """How many decimals show this many digits of a target's spread."""
        return max(0, digits - 1 - math.floor(math.log10(self.spreads[index])))


def significant(value: float) -> str:
    """Writes a figure with four significant digits, or with all those before its decimal point."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _as_numbers(labels: Labels, count: int | None = None) -> np.ndarray:
    """Reads labels as an `(examples, targets)` array, with NaN for what is missing."""
    import pandas as pd

    rows = given.as_list(labels, count)
    width = next((len(row) for row in rows if given.is_several(row)), 1)
    if width > 1:
        rows = [[None] * width if row is None else row for row in rows]
    try:
        cells = np.array(rows, object).reshape(len(rows), width)
        values = np.where(pd.isna(cells), np.nan, cells).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "A regressor's targets must be numbers, equally many for each example. For classes, "
            f"use a classifier. The cause: {error}"
        ) from None
    if len(infinite := np.flatnonzero(np.isinf(values).any(axis=1))):
        raise ValueError(f"A target is infinite at position {infinite[0]}.")
    return values


def _names_of(labels: Labels, count: int) -> list[Label]:
    if hasattr(labels, "columns"):
        return [given.plain_value(name) for name in labels.columns]
    if count > 1:
        return list(range(count))
    name = getattr(labels, "name", None)
    return [name if isinstance(name, str) else "target"]


def _scores(*columns: np.ndarray) -> dict[str, Any]:
    """The figures of one target, from its true values, predictions, and their intervals' ends."""
    truth, predicted, lower, upper = (column[np.isfinite(columns[0])] for column in columns)
    if not len(truth):
        return {"count": 0}
    squared = float(np.mean((predicted - truth) ** 2))
    inside = (lower <= truth) & (truth <= upper)
    return {
        "rmse": math.sqrt(squared),
        "mae": float(np.abs(predicted - truth).mean()),
        "r2": float(1 - squared / truth.var()) if np.ptp(truth) else None,
        "coverage": None if np.isnan(lower).any() else float(inside.mean()),
        "count": len(truth),
    }
