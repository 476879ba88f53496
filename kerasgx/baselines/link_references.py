"""Ways to score pairs of nodes that need no training, to set beside a model of links."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize

from kerasgx.graphs import Graph
from kerasgx.graphs.features import dense, is_mostly_zeros
from kerasgx.graphs.link_schema import has_features
from kerasgx.graphs.ranking import Scorer

_NEAREST_USERS = 50
_MOST_VALUES, _MOST_USERS = 2**27, 50_000


def references(graph: Graph, is_item: np.ndarray | None) -> dict[str, Scorer]:
    """The scorers that suit an undirected graph, and that its size allows, by name."""
    ones = np.ones(len(graph.edges), np.float32)
    linked = sparse.csr_array((ones, graph.edges.T), (graph.num_nodes,) * 2).sign()
    degrees, found = linked.sum(axis=1), {}
    if is_item is None:
        found["Adamic-Adar"] = Scorer(linked / np.log(np.maximum(degrees, 2)), linked)
    else:
        found["the most popular items"] = Scorer(
            np.ones((len(degrees), 1)), np.log1p(degrees)[:, None]
        )
        if (~is_item).sum() <= _MOST_USERS:
            found["nearest users"] = Scorer(_nearest(linked, np.flatnonzero(~is_item)), linked)
    if has_features(graph) and graph.num_nodes * graph.num_features <= _MOST_VALUES:
        found["cosine of smoothed features"] = Scorer(*[_smoothed(graph, linked)] * 2)
    return found


def _smoothed(graph: Graph, linked: sparse.csr_array) -> np.ndarray:
    """TF-IDF of words, or standardised measurements, plus those of one and two hops away."""
    if is_mostly_zeros(graph.features):
        features = TfidfTransformer().fit_transform(graph.features).toarray()
    else:
        features = StandardScaler().fit_transform(dense(graph.features))
    looped = linked + sparse.eye_array(graph.num_nodes, dtype=np.float32)
    scale = looped.sum(axis=1) ** -0.5
    spread = sparse.csr_array(looped * scale * scale[:, None])
    own = features.astype(np.float32)
    return normalize(own + spread @ (own + spread @ own))


def _nearest(linked: sparse.csr_array, users: np.ndarray) -> sparse.csr_array:
    """For each user, the cosines with the few whose items are most alike."""
    unit, size = sparse.csr_array(normalize(linked)), linked.shape[0]
    nobody = Graph(np.ones((size, 1)), [])
    best, cosines = Scorer(unit, unit).top(nobody, users, users, _NEAREST_USERS)
    places = np.repeat(users, best.shape[1]), best.ravel()
    return sparse.csr_array((np.maximum(cosines, 0).ravel(), places), (size, size))
