"""Vectors that lie close together for examples that are alike. No label has a part in them.

Each function gives one row for each row of the feeds, one feed after another.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

from kerasgx.baselines.candidates import tfidf, totals
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import join_features

_DENSE_UP_TO = 200


def nearest(known: Any, asked: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each asked vector, the distances and positions of the closest known ones."""
    if sparse.issparse(known) and known.shape[1] <= _DENSE_UP_TO:
        known, asked = known.toarray(), asked.toarray()
    search = NearestNeighbors(n_neighbors=min(count, known.shape[0]), algorithm="brute")
    distances, positions = search.fit(known).kneighbors(asked)
    return distances, positions


def of_strings(texts: list[str], language: str) -> Any:
    """TF-IDF, so that rare words in common count most."""
    return sparse.csr_array(tfidf(texts, texts[:1], language)[0])


def of_texts(model: Any, *feeds: Any) -> Any:
    """The TF-IDF of each text's n-grams."""
    texts = [text for feed in feeds for text in feed.columns[0]]
    return of_strings(texts, model.schema.spec.language)


def of_rows(model: Any, *feeds: Any) -> Any:
    """Standardised numbers, one-hot categories, and the n-grams of any texts."""
    schema = model.schema
    encoding = (model.encoder.columns if schema.texts else model.encoder).features
    signals = np.vstack([feed.signals(np.arange(len(feed))) for feed in feeds])
    blocks = [encoding.sparse(signals, np.zeros(len(encoding.names)))]
    for position in range(len(schema.texts)):
        texts = [text for feed in feeds for text in feed.texts.columns[position]]
        blocks.append(of_strings(texts, schema.of_texts.spec.language))
    return sparse.hstack(blocks, "csr")


def of_graphs(model: Any, *feeds: Any) -> Any:
    """A molecule's substructures, or else the totals of a graph's features."""
    graphs = [graph for feed in feeds for graph in feed.graphs]
    if not all(graph.smiles for graph in graphs):
        return StandardScaler().fit_transform([totals(graph) for graph in graphs])
    from kerasgx.graphs.molecules import substructures

    return normalize(substructures([graph.smiles for graph in graphs]).sqrt())


def _with_neighbours(model: Any, graph: Graph) -> Any:
    own = sparse.csr_array(model.schema.scaling(join_features([graph])))
    return sparse.hstack([own, normalize(graph.to_scipy(), "l1") @ own], "csr")


def of_nodes(model: Any, *feeds: Any) -> Any:
    """A node's own features, and the mean of its neighbours'."""
    graphs = [graph for feed in feeds for graph in feed.graphs]
    return sparse.vstack([_with_neighbours(model, graph) for graph in graphs], "csr")


def of_pairs(model: Any, *feeds: Any) -> Any:
    """The sum of each end's neighbourhood."""
    graph = feeds[0].graph
    if any(feed.graph.node_ids != graph.node_ids for feed in feeds):
        raise ValueError("Similar links are found among the same nodes. Pass the explained graph.")
    around = normalize(graph.to_scipy().sign() + sparse.eye_array(graph.num_nodes, format="csr"))
    firsts, seconds = np.vstack([feed.pairs for feed in feeds]).T
    return around[firsts] + around[seconds]
