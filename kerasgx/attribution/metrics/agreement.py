"""Do explanations agree with known reasons, and do they depend on the model at all?"""

from collections.abc import Sequence

import keras
import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, roc_auc_score

from kerasgx.attribution.explaining import examples_behind, explain_examples, new_subject
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.drawing import check_count


def rationale_agreement(
    explanations: Sequence[Explanation],
    rationales: Sequence[Sequence[bool]],
    magnitude: bool = False,
) -> dict[str, float]:
    """How well the scores pick out reasons that are known beforehand.

    Args:
        explanations: From `gx.explain`.
        rationales: For each explanation, one boolean a score. One that marks all or nothing is
            left out; `examples` says how many counted.
        magnitude: Rank by the size of a score, whichever way it points.

    Returns:
        The mean `auc` and `average_precision`, and the number of `examples`.

    Raises:
        ValueError: If the lengths differ, or if no rationale counts.

    Example:
        >>> why = gx.explain(wine_model, wine_table.iloc[0])
        >>> gx.attribution.rationale_agreement([why], [why.scores > 0])["auc"]
        1.0
    """
    check_count("rationales", len(rationales), len(explanations), "explanations")
    results = []
    for why, rationale in zip(explanations, rationales, strict=True):
        marked = np.asarray(rationale, bool)
        check_count("rationales[i]", len(marked), len(why.scores))
        supporting = why.scores * why.task.direction(why.scores.sum())
        scores = np.abs(why.scores) if magnitude else supporting
        if marked.any() and not marked.all():
            results.append([f(marked, scores) for f in (roc_auc_score, average_precision_score)])
    if not results:
        raise ValueError("No rationale marks some of its example but not all.")
    auc, precision = np.mean(results, axis=0).tolist()
    return {"auc": auc, "average_precision": precision, "examples": len(results)}


class Randomised:
    """A model with the values of each weight shuffled. The model itself is not changed."""

    def __init__(self, model: keras.Model, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._weights = [
            (weight, rng.permutation(weight.numpy().ravel()).reshape(weight.shape))
            for weight in model.weights
            # A quantised kernel is of int8. Other integers are seeds and counts.
            if keras.backend.is_float_dtype(weight.dtype) or weight.dtype == "int8"
        ]
        with keras.StatelessScope(self._weights):
            self._subject = new_subject(model)

    def correlations(self, explanations: Sequence[Explanation]) -> np.ndarray:
        if len(methods := {why.method for why in explanations}) != 1:
            raise ValueError(f"`explanations` must be by one method. Received: {methods}")
        examples, labels = examples_behind(explanations), [why.label for why in explanations]
        with keras.StatelessScope(self._weights):
            others = explain_examples(
                self._subject, examples, labels, methods.pop(), Quadrature(0.05)
            )
        pairs = zip(explanations, others, strict=True)
        return np.array([_correlation(one.scores, other.scores) for one, other in pairs])


def randomisation_check(
    model: keras.Model, explanations: Sequence[Explanation], seed: int = 0
) -> np.ndarray:
    """Each explanation's rank correlation with that of the model with shuffled weights.

    Args:
        model: The model that was explained. It is not changed.
        explanations: From `gx.explain`, all by one method.
        seed: The seed for shuffling the weights.

    Returns:
        One correlation for each; NaN where either has no two different scores. Near 0 is good:
        scores that survive this do not depend on what was learned (Adebayo et al., 2018).

    Raises:
        ValueError: If the explanations are by several methods.

    Example:
        >>> whys = gx.explain(wine_model, wine_table[:3])
        >>> gx.attribution.randomisation_check(wine_model, whys).shape
        (3,)
    """
    return Randomised(model, seed).correlations(explanations)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    varied = len(np.unique(one)) > 1 and len(np.unique(other)) > 1
    return float(spearmanr(one, other).statistic) if varied else np.nan
