"""The ordinary models that suit each kind of input."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC

from kerasgx.baselines.trees import tree_outputs
from kerasgx.graphs.batching import in_batches, join_features
from kerasgx.graphs.features import Features
from kerasgx.tables.features import Signal
from kerasgx.tasks import Task
from kerasgx.tasks.task import Estimators
from kerasgx.text.languages import BY_CHARACTERS
from kerasgx.wording import Phrase

_ROWS_AT_ONCE = 50_000
_NAMES = {LinearSVC: t"SVM", LogisticRegression: t"logistic regression", Ridge: t"ridge regression"}


FeaturesOf = Callable[[np.ndarray | None], Features]
"""Gives the features of some of the seen rows, or else of the test."""


class Seen(NamedTuple):
    """What a baseline learns from, besides the features."""

    task: Task
    targets: np.ndarray
    weights: np.ndarray
    keys: np.ndarray


class Candidate(NamedTuple):
    """A model that is yet to be fitted."""

    name: Phrase
    outputs: Callable[[np.ndarray, np.ndarray | None], np.ndarray]
    """Learns from some of the seen rows, and gives raw outputs for others, or else for the test."""


def linear(
    name: Callable[[Phrase], Phrase], known: Seen, features: FeaturesOf, classifier: Any = None
) -> Candidate:
    """The task's linear model on these features. `name` makes its title from the model's own."""
    task, models = known.task, Estimators(classifier or LogisticRegression(max_iter=1000), Ridge())

    def outputs(rows: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
        weights = known.weights[rows] / known.weights[rows].mean()
        kernel, bias = task.fit_linear(models, features(rows), known.targets[rows], weights)
        return features(asked) @ kernel + bias

    return Candidate(name(_NAMES[type(task.estimator(models))]), outputs)


def rows_of(seen: Features, test: Features) -> FeaturesOf:
    """Picks rows from features that are made already."""
    return lambda rows: test if rows is None else seen[rows]


def tfidf(texts: Sequence[str], test_texts: Sequence[str], language: str) -> tuple[Any, Any]:
    """The weighted n-grams of some texts, and the same n-grams of others."""
    if not any(map(str.strip, texts)):
        return sparse.csr_array((len(texts), 1)), sparse.csr_array((len(test_texts), 1))
    if language in BY_CHARACTERS:
        vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    else:
        vectorizer = TfidfVectorizer(
            token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True
        )
    return vectorizer.fit_transform(texts), vectorizer.transform(test_texts)


def of_texts(
    known: Seen, texts: Sequence[str], test_texts: Sequence[str], language: str
) -> Candidate:
    """An SVM, or ridge regression, on TF-IDF."""
    features = rows_of(*tfidf(texts, test_texts, language))
    return linear(lambda name: t"TF-IDF and {name}", known, features, LinearSVC(random_state=0))


def for_texts(model: Any, known: Seen, *sets: Any) -> list[Candidate]:
    """A linear model of n-grams. `sets` are the seen examples and those of the test."""
    seen, test = ([one.feed.columns[0][row] for row in one.rows] for one in sets)
    return [of_texts(known, seen, test, model.schema.spec.language)]


def for_table(model: Any, known: Seen, seen: Any, test: Any) -> list[Candidate]:
    """A linear model and trees. Features are made when needed, so only one set is in memory."""
    has_texts = bool(model.schema.texts)
    encoding = (model.encoder.columns if has_texts else model.encoder).features

    def signals(rows: np.ndarray | None) -> np.ndarray:
        return test.feed.signals(test.rows) if rows is None else seen.feed.signals(seen.rows[rows])

    def features(rows: np.ndarray | None) -> Features:
        values, zeros = signals(rows), np.zeros(len(encoding.names))
        parts = in_batches(np.arange(len(values)), _ROWS_AT_ONCE)
        return sparse.vstack([encoding.sparse(values[some], zeros) for some in parts], "csr")

    def of_trees(rows: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
        labels = known.targets[rows], known.weights[rows], known.keys[rows]
        return tree_outputs(known.task, encoding.signals, signals(rows), *labels, signals(asked))

    if not has_texts:
        return [
            linear(lambda name: name, known, features),
            Candidate(t"gradient-boosted trees", of_trees),
        ]
    words = _words_of_columns(model.schema.of_texts.spec.language, seen, test)

    def both(rows: np.ndarray | None) -> Features:
        return sparse.hstack([features(rows), words(rows)], "csr")

    trees = [Candidate(t"gradient-boosted trees without the texts", of_trees)]
    return [
        linear(lambda name: t"{name} on the columns and TF-IDF", known, both),
        *(trees if encoding.names else []),
    ]


def _words_of_columns(language: str, seen: Any, test: Any) -> FeaturesOf:
    pairs = [
        tfidf([known[row] for row in seen.rows], [new[row] for row in test.rows], language)
        for known, new in zip(seen.feed.texts.columns, test.feed.texts.columns, strict=True)
    ]
    return rows_of(*(sparse.hstack(side, "csr") for side in zip(*pairs, strict=True)))


def for_nodes(model: Any, known: Seen, *sets: Any) -> list[Candidate]:
    """A linear model that ignores the edges."""
    seen, test = (model.schema.scaling(join_features(one.feed.graphs)[one.rows]) for one in sets)
    if sparse.issparse(seen):
        # Sparse features sum to 1, which is too small for the usual penalty.
        seen, test = map(MaxAbsScaler().fit(seen).transform, (seen, test))
    return [linear(lambda name: t"{name} on a node's own features", known, rows_of(seen, test))]


def _for_molecules(known: Seen, seen: list[str], test: list[str]) -> Candidate:
    from kerasgx.graphs.molecules import descriptions

    values, asked_values = descriptions(seen, test)
    signals = [Signal("", column) for column in range(values.shape[1])]

    def of_trees(rows: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
        labels = known.targets[rows], known.weights[rows], known.keys[rows]
        others = asked_values if asked is None else values[asked]
        return tree_outputs(known.task, signals, values[rows], *labels, others, are_wide=True)

    return Candidate(t"trees on fingerprints and descriptors", of_trees)


def for_graphs(model: Any, known: Seen, *sets: Any) -> list[Candidate]:
    """Trees for molecules, and otherwise a linear model of the totals."""
    smiles = [[one.feed.graphs[row].smiles for row in one.rows] for one in sets]
    if all(map(all, smiles)):
        return [_for_molecules(known, *smiles)]

    seen, test = (np.array([totals(one.feed.graphs[row]) for row in one.rows]) for one in sets)
    seen, test = map(StandardScaler().fit(seen).transform, (seen, test))
    return [
        linear(
            lambda name: t"{name} on the totals of a graph's features", known, rows_of(seen, test)
        )
    ]


def totals(graph: Any) -> np.ndarray:
    """The sums of a graph's features, and its numbers of nodes and edges."""
    return np.append(graph.features.sum(axis=0), [graph.num_nodes, len(graph.edges)])
