"""The fields and figures that tasks with classes or labels share."""

from typing import Any

import numpy as np

from kerasgx.tasks.labels import Label


def probability_columns(names: tuple[Label, ...], predictions: np.ndarray) -> dict[str, list[Any]]:
    """Gives a field named `probability_<name>` for each class or label."""
    columns = zip(names, predictions.T.tolist(), strict=True)
    return {f"probability_{name}": column for name, column in columns}


def mean_auc(truth: np.ndarray, predictions: np.ndarray) -> float | None:
    """The mean area under the ROC curve, over the columns of `truth` that have both 0 and 1."""
    from sklearn.metrics import roc_auc_score

    varied = np.flatnonzero(np.ptp(truth, axis=0))
    areas = [roc_auc_score(truth[:, column], predictions[:, column]) for column in varied]
    return float(np.mean(areas)) if areas else None


def scores_by_class(
    names: tuple[Label, ...], truth: np.ndarray, decided: np.ndarray
) -> list[dict[str, Any]]:
    """Each class's precision, recall, F1 and count, from class indices or from columns of flags."""
    from sklearn.metrics import precision_recall_fscore_support

    columns = precision_recall_fscore_support(
        truth, decided, average=None, labels=range(len(names)), zero_division=0
    )
    return [
        {"name": name, "precision": precision, "recall": recall, "f1": f1, "count": int(count)}
        for name, precision, recall, f1, count in zip(names, *columns, strict=True)
    ]
