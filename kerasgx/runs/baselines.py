"""Linear models to set beside a network, to show whether it earned its keep."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

TEXT_BASELINE, FEATURE_BASELINE = "TF-IDF and SVM", "logistic regression"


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


def feature_baseline(features: Any, labels: np.ndarray, test_features: Any) -> np.ndarray:
    """Dense features come scaled. Sparse ones sum to 1, too small for the usual penalty."""
    scaler = "passthrough" if isinstance(features, np.ndarray) else MaxAbsScaler()
    model = make_pipeline(scaler, LogisticRegression(max_iter=1000))
    return model.fit(features, labels).predict(test_features)
