"""Choosing a node classifier by how far a graph's edges help. Only training labels are used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import join_edges, join_features
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.node_data import evaluation_weights, node_labels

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
    graphs: Sequence[Graph], scaling: FeatureScaling
) -> tuple[str, dict[str, Any]]:
    """(architecture, its options), by the leave-one-out error of three linear probes."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(evaluation_weights(graphs, "train")))[:_PROBED_NODES]
    classes = node_labels(graphs)[rows]
    goals = (classes[:, None] == np.unique(classes)).astype(float)
    if len(rows) < _LABELS_TO_JUDGE * goals.shape[1]:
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
