"""Node features, dense or sparse."""

import numpy as np
import scipy.sparse

type Features = np.ndarray | scipy.sparse.csr_array

_SPARSE_SHARE, _SPARSE_FROM_FEATURES = 0.25, 64


def is_mostly_zeros(features: Features) -> bool:
    """Whether the features are wide and sparse, like a bag of words, however they are stored."""
    rows, columns = features.shape
    stored = np.count_nonzero(features) if isinstance(features, np.ndarray) else features.nnz
    return bool(columns >= _SPARSE_FROM_FEATURES and stored <= _SPARSE_SHARE * rows * columns)


def dense(features: Features) -> np.ndarray:
    return features if isinstance(features, np.ndarray) else features.toarray()


def check_width(features: Features, expected: int) -> None:
    if features.shape[1] != expected:
        raise ValueError(
            f"This model takes {expected} features a node. "
            f"Received: a graph with {features.shape[1]}"
        )
