"""How well a model did, beside a linear baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics


def score(
    truth: np.ndarray,
    predicted: np.ndarray,
    baseline: np.ndarray,
    baseline_name: str,
    class_names: Sequence[Any],
) -> dict[str, Any]:
    """The contents of metrics.json, from class indices."""
    results: dict[str, Any] = {"test_size": len(truth), "baseline": baseline_name}
    for name, guesses in (("test", predicted), ("baseline", baseline)):
        results[f"{name}_accuracy"] = metrics.accuracy_score(truth, guesses)
        results[f"{name}_macro_f1"] = metrics.f1_score(truth, guesses, average="macro")
    classes = range(len(class_names))
    columns = metrics.precision_recall_fscore_support(
        truth, predicted, labels=classes, zero_division=0
    )
    results["classes"] = [
        {"name": name, "precision": precision, "recall": recall, "f1": f1, "count": int(count)}
        for name, precision, recall, f1, count in zip(class_names, *columns, strict=True)
    ]
    results["confusion_matrix"] = metrics.confusion_matrix(
        truth, predicted, labels=classes
    ).tolist()
    return results
