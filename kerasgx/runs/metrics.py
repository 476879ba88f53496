"""How well a model did, beside a linear baseline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

TEXT_BASELINE = "TF-IDF and SVM"


def text_baseline(
    texts: Sequence[str],
    labels: Sequence[Any],
    test_texts: Sequence[str],
    language: str,
    class_weight: Any = None,
) -> np.ndarray:
    """What a linear SVM on TF-IDF n-grams predicts for `test_texts`."""
    if language in ("ja", "zh"):
        features = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    else:
        features = TfidfVectorizer(
            token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True
        )
    svm = LinearSVC(class_weight=class_weight, random_state=0)
    return make_pipeline(features, svm).fit(texts, labels).predict(test_texts)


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
