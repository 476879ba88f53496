"""Gradient-boosted trees, as a baseline for a table."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from kerasgx.splits import hold_out_by_key
from kerasgx.tables.features import Signal
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import FEWEST_HELD_OUT
from kerasgx.tasks.task import MAX_LOG_ODDS, Estimators

_MAX_NATIVE_CATEGORIES = 255
_ENCODED_OUTPUTS = 10
_WIDE = {
    "learning_rate": 0.1,
    "max_iter": 300,
    "max_features": 0.3,
    "max_bins": 31,
    "min_samples_leaf": 10,
}
_STOP_EARLY_FROM, _LARGE_FROM = 2_000, 100_000


def tree_outputs(
    task: Task,
    signals: Sequence[Signal],
    seen: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    keys: np.ndarray,
    asked: np.ndarray,
    are_wide: bool = False,
) -> np.ndarray:
    """Fits trees to the `seen` values of the signals, and gives raw outputs for `asked` ones.

    Args:
        are_wide: Whether there are hundreds of signals that are mostly small counts.
    """
    sizes = np.array([0 if one.ordered else len(one.names or ()) for one in signals])
    is_category = (sizes > 0) & (sizes <= _MAX_NATIVE_CATEGORIES)
    if (is_large := sizes > _MAX_NATIVE_CATEGORIES).any():
        seen, asked = _target_encoded(seen, asked, is_large, task.as_matrix(targets))
        is_category = np.append(is_category[~is_large], [False] * (seen.shape[1] - sum(~is_large)))
    is_empty = np.isnan(seen).all(axis=0)
    seen[:, is_empty] = 0
    stops_early = len(seen) >= _STOP_EARLY_FROM
    settings = {
        "learning_rate": 0.05 if _STOP_EARLY_FROM <= len(seen) < _LARGE_FROM else 0.1,
        "max_iter": (2000 if len(seen) < _LARGE_FROM else 500) if stops_early else 100,
        "categorical_features": is_category.astype(bool),
        "random_state": 0,
    } | (_WIDE if are_wide else {})
    kinds = HistGradientBoostingClassifier(**settings), HistGradientBoostingRegressor(**settings)
    unfitted = task.estimator(Estimators(*kinds))

    def answers(values: np.ndarray) -> np.ndarray:
        """A column for each different class among the values, or one for a number."""
        trees, known = clone(unfitted), np.isfinite(values)
        strata = values.astype(int) if is_classifier(trees) else np.zeros(len(values), int)
        held = hold_out_by_key(strata, 0.1 if stops_early else 0, keys) & known
        held &= held.sum() >= FEWEST_HELD_OUT
        validation = {
            "X_val": seen[held],
            "y_val": values[held],
            "sample_weight_val": weights[held],
        }
        rows = known & ~held
        trees.set_params(early_stopping=bool(held.any()))
        trees.fit(seen[rows], values[rows], weights[rows], **validation if held.any() else {})
        if not is_classifier(trees):
            return trees.predict(asked)[:, None]
        margins = trees.decision_function(asked)
        return margins if margins.ndim == 2 else np.outer(margins, [-0.5, 0.5])

    if task.is_exclusive:
        outputs, present = np.full((len(asked), len(task.names)), -MAX_LOG_ODDS), np.unique(targets)
        outputs[:, present] = answers(targets) if len(present) > 1 else 0
        return outputs
    outputs = np.zeros((len(asked), len(task.names)))
    for index, values in enumerate(targets.T):
        varies = len(np.unique(values[np.isfinite(values)])) > 1
        if not is_classifier(unfitted):
            outputs[:, index] = answers(values)[:, 0] if varies else 0
        else:
            outputs[:, index] = np.diff(answers(values))[:, 0] if varies else 2 * values[0] - 1
    return outputs


def _target_encoded(
    seen: np.ndarray, asked: np.ndarray, is_large: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replaces categories that are too many for the trees by their mean targets in other rows."""
    parts = [(seen[:, ~is_large], asked[:, ~is_large])]
    for output in np.argsort(-truth.var(axis=0))[:_ENCODED_OUTPUTS]:
        encoder = TargetEncoder(target_type="continuous", cv=KFold(shuffle=True, random_state=0))
        encoded = encoder.fit_transform(seen[:, is_large], truth[:, output])
        later = encoder.transform(asked[:, is_large])
        parts.append((encoded.astype(seen.dtype), later.astype(seen.dtype)))
    return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
