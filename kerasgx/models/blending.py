"""How much each of two classifiers should count."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

USUAL_SHARES = np.array([0.3, 2.5])
"""Of a network's logits and of an SVM's margins."""
_PULL = 0.3


def best_shares(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The factors for `(2, examples, classes)` scores whose sum has the least log loss.

    They are pulled towards `USUAL_SHARES`, which decides when the examples are few.
    """

    def loss(logs: np.ndarray) -> float:
        logits = np.tensordot(USUAL_SHARES * np.exp(logs), scores, 1)
        fit = log_softmax(logits, axis=1)[np.arange(len(labels)), labels] @ weights
        return float(_PULL * logs @ logs - fit)

    return USUAL_SHARES * np.exp(minimize(loss, np.zeros(2), bounds=[(-6, 3)] * 2).x)
