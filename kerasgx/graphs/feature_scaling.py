"""Bringing node features to the scale that the networks' settings assume."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx.graphs.features import Features, check_width, dense, is_mostly_zeros

_PIECE_VALUES = 2**22


def _usual_method(features: Features) -> str:
    """Rows for a bag of words. Beside categories, an amount would be nearly all of each row."""
    if not is_mostly_zeros(features):
        return "standard"
    step = features.size // _PIECE_VALUES + 1
    sample = abs(features[::step])
    totals, counts = sample.sum(axis=0), (sample > 0).sum(axis=0)
    are_amounts = (counts > sample.shape[0] / 2) | (totals > totals.sum() / 4)
    return "largest" if totals[are_amounts].sum() > totals.sum() / 2 else "rows"


@dataclass(frozen=True)
class FeatureScaling:
    """Scales the features of nodes by one of three methods.

    `"rows"` makes each node's magnitudes sum to 1, and `"standard"` standardises each column.
    `"largest"` divides each column by its largest magnitude, which leaves zeros as they are.
    """

    num_features: int
    method: str | None = None
    mean: list[float] | None = None
    deviation: list[float] | None = None

    @classmethod
    def fitted(cls, features: Features, method: str | None) -> FeatureScaling:
        """The scaling for these features. `"auto"` chooses the method that suits them."""
        from sklearn.preprocessing import StandardScaler

        if method not in (methods := ["auto", "rows", "standard", "largest", None]):
            raise ValueError(
                f"`normalize` must be one of {methods}. Received: normalize={method!r}"
            )
        if method == "auto":
            method = _usual_method(features)
        if method == "largest":
            largest = np.ravel(dense(abs(features).max(axis=0)))
            zeros, largest = [0.0] * len(largest), np.where(largest > 0, largest, 1)
            return cls(features.shape[1], method, zeros, largest.tolist())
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

    def __call__(self, features: Features) -> Features:
        """The scaled features, which stay sparse unless they are standardised."""
        from sklearn.preprocessing import normalize

        check_width(features, self.num_features)
        if self.method == "standard":
            return self.standardised(dense(features))
        if self.method == "largest":
            scaled = features * (1 / np.array(self.deviation, np.float32))
            return scaled if isinstance(scaled, np.ndarray) else scaled.tocsr()
        return normalize(features, "l1") if self.method == "rows" else features

    def standardised(self, features: Any) -> Any:
        """Standardises an array or a tensor whose last axis is the features."""
        mean, deviation = np.array([self.mean, self.deviation], np.float32)
        return (features - mean) / deviation
