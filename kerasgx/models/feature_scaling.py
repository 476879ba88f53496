"""Bringing node features to the scale that the networks' settings assume."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.preprocessing import StandardScaler, normalize

from kerasgx.graphs.features import Features, check_width, dense, is_mostly_zeros
from kerasgx.layers.checks import check_choice

_PIECE_VALUES = 2**22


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
        scaler, binary = StandardScaler(), np.ones(features.shape[1], bool)
        # In pieces, because the features may be a file that is larger than memory.
        size = max(1, _PIECE_VALUES // features.shape[1])
        for start in range(0, features.shape[0], size):
            values = dense(features[start : start + size])
            scaler.partial_fit(values)
            binary &= ((values == 0) | (values == 1)).all(axis=0)
        # Columns of 0 and 1 stay as they are: standardising would blow a rare category up.
        mean, deviation = np.where(binary, 0, scaler.mean_), np.where(binary, 1, scaler.scale_)
        return cls(features.shape[1], method, mean.tolist(), deviation.tolist())

    def __call__(self, features: Any) -> Any:
        """Scales `Features`, or a tensor whose last axis is the features."""
        is_tensor = tf.is_tensor(features)
        if not is_tensor:
            check_width(features, self.num_features)
        if self.method == "standard":
            mean, deviation = np.array([self.mean, self.deviation], np.float32)
            return ((features if is_tensor else dense(features)) - mean) / deviation
        if self.method == "rows" and is_tensor:
            return tf.math.divide_no_nan(features, tf.reduce_sum(tf.abs(features), -1, True))
        return normalize(features, "l1") if self.method == "rows" else features
