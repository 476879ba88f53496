"""Bringing node features to the scale that the networks' settings assume."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import normalize

from kerasgx.graphs.graph import Features
from kerasgx.layers.checks import check_choice

_SPARSE_SHARE, _SPARSE_FROM_FEATURES = 0.25, 64


def is_mostly_zeros(features: Features) -> bool:
    """Whether the features are wide and sparse, like a bag of words, however they are stored."""
    rows, columns = features.shape
    stored = np.count_nonzero(features) if isinstance(features, np.ndarray) else features.nnz
    return bool(columns >= _SPARSE_FROM_FEATURES and stored <= _SPARSE_SHARE * rows * columns)


def dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


@dataclass(frozen=True)
class FeatureScaling:
    """`"rows"` makes each node's magnitudes sum to 1; `"standard"` standardises each column."""

    num_features: int
    method: str | None
    mean: list[float] | None = None
    deviation: list[float] | None = None

    @classmethod
    def fitted(cls, features: Features, method: str | None) -> "FeatureScaling":
        check_choice("normalize", method, ("auto", "rows", "standard", None))
        if method == "auto":
            method = "rows" if is_mostly_zeros(features) else "standard"
        if method != "standard":
            return cls(features.shape[1], method)
        values = dense(features)
        # Columns of 0 and 1 stay as they are: standardising would blow a rare category up.
        binary = ((values == 0) | (values == 1)).all(axis=0)
        mean, deviation = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
        mean[binary], deviation[binary | (deviation == 0)] = 0, 1
        return cls(features.shape[1], method, mean.tolist(), deviation.tolist())

    def in_graph(self, features: Any) -> Any:
        """The same for a tensor, whose last axis is the features."""
        if self.method == "rows":
            return tf.math.divide_no_nan(features, tf.reduce_sum(tf.abs(features), -1, True))
        return (
            features
            if self.method is None
            else (features - tf.constant(self.mean)) / tf.constant(self.deviation)
        )

    def __call__(self, features: Features) -> Features:
        if features.shape[1] != self.num_features:
            raise ValueError(
                f"This model takes {self.num_features} features a node. "
                f"Received: a graph with {features.shape[1]}"
            )
        if self.method == "rows":
            return normalize(features, "l1")
        if self.method == "standard":
            mean, deviation = np.array([self.mean, self.deviation], np.float32)
            return (dense(features) - mean) / deviation
        return features
