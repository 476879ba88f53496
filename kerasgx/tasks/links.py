"""Whether two nodes are linked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasgx.tasks.calibration import HeldOut, Rule, plain_rule
from kerasgx.tasks.classification import Classification
from kerasgx.tasks.labels import Label
from kerasgx.tasks.tallies import Tally, first
from kerasgx.tasks.task import Terms
from kerasgx.wording import Phrase

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

NO_LINK, LINK = "no link", "link"
RECALL_AT = 20


@dataclass(frozen=True)
class Linking(Classification):
    """A pair is a link or a random pair, and calibration takes the two to be equally common."""

    names: tuple[Label, ...] = (NO_LINK, LINK)

    name = "link"
    terms = Terms(t"Kind of pair", t"in truth")

    def metrics(self) -> list[str | keras.Metric]:
        return []

    def bounded(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def calibrate(self, held_out: HeldOut) -> Rule:
        """Fits both the slope and the offset of the log-odds, because training only ranks pairs."""
        from sklearn.linear_model import LogisticRegression

        scores, count = np.diff(held_out.parts[0]), np.array(len(held_out.targets), float)
        rule = plain_rule([1.0], 2) | {"held_out": count}
        if not np.ptp(held_out.targets):
            return rule
        fitted = LogisticRegression(class_weight="balanced").fit(scores, held_out.targets)
        # A negative slope would turn the ranking upside down on the word of a few pairs.
        slope = max(fitted.coef_.item(), 1e-3)
        offset = fitted.intercept_.item() + (fitted.coef_.item() - slope) * scores.mean()
        return rule | {"shares": np.array([slope]), "shift": np.array([0, offset])}

    def shaped(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 1]

    def choose(self, explained: tf.Tensor, rule: Mapping[str, tf.Tensor]) -> tf.Tensor:
        import tensorflow as tf

        return tf.ones(tf.shape(explained)[:1], "int32")

    def fields(
        self, predictions: np.ndarray, rule: Rule, threshold: Any = None
    ) -> dict[str, list[Any]]:
        cells = super().fields(predictions, rule, threshold)
        return {"prediction": cells["prediction"], "probability": cells[f"probability_{LINK}"]}

    def tally(self, targets: np.ndarray, predictions: np.ndarray, rule: Rule) -> Tally:
        """The AUC, from the share of the other side that each pair beats (DeLong et al., 1988)."""
        scores, beaten = predictions[:, 1], np.zeros(len(targets))
        for side in (0, 1):
            own, others = targets == side, np.sort(scores[targets != side])
            below = sum(np.searchsorted(others, scores[own], end) for end in ("left", "right"))
            share = below / (2 * max(len(others), 1))
            beaten[own] = share if side else 1 - share
        area, sizes = beaten.mean(), np.bincount(targets)[targets]
        parts = area + (beaten - area) * len(targets) / sizes
        return Tally("auc", parts[:, None], lambda means: first(means).clip(0, 1), _word_auc)

    def word_rule(self, rule: Rule) -> Phrase:
        return (
            t"A probability takes links and random pairs to be equally common. Among all pairs, "
            t"links are far rarer."
        )

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> str:
        def figures(prefix: str) -> str:
            recall = metrics[f"{prefix}_recall_at_{RECALL_AT}"]
            return f"AUC {metrics[f'{prefix}_auc']:.3f}, recall at {RECALL_AT} {recall:.3f}"

        return (
            f"Test {figures('test')} on {metrics['classes'][1]['count']:,} links "
            f"({metrics['baseline']}: {figures('baseline')})"
        )


def _word_auc(figure: str) -> Phrase:
    return t"The model ranks a true link above a random pair {figure} of the time (AUC)."
