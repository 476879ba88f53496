"""Choosing a network for nodes by how far a graph's edges help. Only training labels are used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import join_edges, join_features
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex

_PROBED_NODES = 1000
_PROBED_FEATURES = 512
# With fewer a class the probes tell nothing, and most graphs link nodes that are alike.
_LABELS_TO_JUDGE = 4
# How much lower a probe's error must be than that of the features alone, for edges to count.
_MARGIN = 0.97

_CHOICES: dict[str, tuple[str, dict[str, Any]]] = {
    "features alone": ("mlp", {}),
    "like neighbours": (
        "appnp",
        {
            "consistency": 1.0,
            "weight_decay": 5e-4,
            "later_weight_decay": 5e-4,
            "weight_averaging": 0.9,
        },
    ),
    "telling neighbours": ("sage", {"units": 64, "epochs": 1000}),
}


def choose_architecture(
    graphs: Sequence[Graph], scaling: FeatureScaling, rows: np.ndarray, goals: np.ndarray
) -> tuple[str, dict[str, Any]]:
    """An architecture and its options, by the leave-one-out error of three linear probes.

    Args:
        rows: The training nodes.
        goals: Their targets, with a column for each output.
    """
    rng = np.random.default_rng(0)
    probed = rng.permutation(len(rows))[:_PROBED_NODES]
    rows, goals = rows[probed], goals[probed][:, goals[probed].any(axis=0)].astype(float)
    if not goals.size or len(rows) < _LABELS_TO_JUDGE * goals.shape[1]:
        return _CHOICES["like neighbours"]

    features = join_features(graphs)
    nodes, edges = EdgeIndex(join_edges(graphs, False), features.shape[0]).receptive_field(rows, 2)
    own, rows = scaling(features[nodes]), np.searchsorted(nodes, rows)
    if own.shape[1] > _PROBED_FEATURES:
        own = own @ rng.standard_normal((own.shape[1], _PROBED_FEATURES), np.float32)
    own = dense(own)
    links = (np.ones(len(edges), np.float32), (edges[:, 1], edges[:, 0]))
    mean = normalize(scipy.sparse.csr_array(links, (len(own), len(own))), "l1")
    near = mean @ own
    own, near, far = own[rows], near[rows], mean[rows] @ near

    def error(x: np.ndarray) -> float:
        spread = x.var(axis=0).sum() or 1.0
        return float(-RidgeCV(spread * np.logspace(-2, 3, 11)).fit(x, goals).best_score_)

    errors = {
        "features alone": _MARGIN * error(own),
        "like neighbours": error(own + 2 * (near + far)),
        "telling neighbours": error(np.hstack([own, near])) / _MARGIN,
    }
    return _CHOICES[min(errors, key=errors.__getitem__)]
