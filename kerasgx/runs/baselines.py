"""Ordinary models to set beside a network, to show whether it earned its keep."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC

from kerasgx.graphs import links
from kerasgx.graphs.batching import in_batches, join_features
from kerasgx.graphs.features import Features
from kerasgx.graphs.links import Pairs
from kerasgx.graphs.ranking import Scorer
from kerasgx.runs.link_references import references
from kerasgx.runs.trees import tree_outputs
from kerasgx.splits import fold_numbers
from kerasgx.tables.features import Signal
from kerasgx.tasks import Classification, Task
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, Rule, calibrated, plain_rule
from kerasgx.tasks.labels import ClassWeight, Label
from kerasgx.tasks.links import RECALL_AT
from kerasgx.tasks.task import Estimators
from kerasgx.text.languages import BY_CHARACTERS
from kerasgx.text.schema import text_keys

if TYPE_CHECKING:
    from kerasgx.models import Model
    from kerasgx.training.labelled import Labelled

_FOLDS = 5
_HELD_LINKS = 0.1
_ENOUGH_TO_CHOOSE = 2_000
_ROWS_AT_ONCE = 50_000
_NAMES = {LinearSVC: "SVM", LogisticRegression: "logistic regression", Ridge: "ridge regression"}


class Baseline(NamedTuple):
    """A simpler model's predictions for the test examples, and the rule by which it decides."""

    name: str
    predictions: np.ndarray
    rule: Rule


_FeaturesOf = Callable[[np.ndarray | None], Features]
"""Gives the features of some of the seen rows, or else of the test."""


class _Seen(NamedTuple):
    """What a baseline learns from, besides the features."""

    task: Task
    targets: np.ndarray
    weights: np.ndarray
    keys: np.ndarray


class _Candidate(NamedTuple):
    name: str
    outputs: Callable[[np.ndarray, np.ndarray | None], np.ndarray]
    """Learns from some of the seen rows, and gives raw outputs for others, or else for the test."""


def baseline(model: Model, seen: Labelled, test: Labelled) -> Baseline:
    """Fits the best of the models that suit this kind of input, and runs it on the test."""
    known = _Seen(model.task, seen.targets, seen.weights, seen.feed.split_keys[seen.rows])
    return _best(_CANDIDATES[model.schema.kind](model, known, seen, test), known)


def text_baseline(
    texts: Sequence[str],
    labels: Sequence[Label],
    test_texts: Sequence[str],
    language: str,
    class_weight: ClassWeight = None,
) -> np.ndarray:
    """Classifies texts by a linear SVM on TF-IDF n-grams, as a report's baseline does.

    Args:
        texts, labels: The examples to learn from.
        test_texts: The texts to classify.
        language: `"ja"`, `"zh"`, `"ko"` and `"th"` use runs of characters, and others words and
            pairs of words.
        class_weight: As for a model's `fit`.

    Returns:
        One class for each of `test_texts`. If a class is rare, held-out texts choose the rule.

    Raises:
        ValueError: If there are fewer than two classes.

    Example:
        >>> gx.runs.text_baseline(["good film", "bad film"], ["+", "-"], ["so good"], "en").tolist()
        ['+']
    """
    task = Classification.find(labels)
    targets = task.encode(labels, len(texts))
    known = _Seen(task, targets, task.example_weights(targets, class_weight), text_keys(texts))
    found = _best([_of_texts(known, texts, test_texts, language)], known)
    return task.labels(found.predictions, found.rule)


def _best(candidates: Sequence[_Candidate], known: _Seen) -> Baseline:
    """Held-out examples choose a candidate, calibrate it and set its rule, as for the model."""
    task, targets, weights, keys = known
    numbers, folds = fold_numbers(task.strata(targets), keys, _FOLDS), list[np.ndarray]()
    enough = _ENOUGH_TO_CHOOSE if len(candidates) > 1 else task.enough_held_out
    for number in np.unique(numbers[numbers >= 0]):
        if sum(map(len, folds)) < enough:
            folds.append(np.flatnonzero(numbers == number))
    everything = np.arange(len(targets))

    def judged(candidate: _Candidate) -> tuple[float, Rule, _Candidate]:
        rule = plain_rule([1.0], len(task.names)) | task.default_rule()
        if sum(map(len, folds)) < FEWEST_HELD_OUT:
            return 0.0, rule, candidate
        found = np.vstack([candidate.outputs(np.delete(everything, rows), rows) for rows in folds])
        held = np.concatenate(folds)
        held_out = task.held_out(found[None], targets[held], weights[held], (targets, weights))
        rule |= task.calibrate(held_out)
        predictions = np.asarray(task.predictions(calibrated([found], rule)))
        return task.score(targets[held], predictions, rule)[task.judged_by], rule, candidate

    _, rule, best = min(map(judged, candidates), key=lambda one: one[0])
    final = calibrated([best.outputs(everything, None)], rule)
    return Baseline(best.name, np.asarray(task.predictions(final)), rule)


def _linear(name: str, known: _Seen, features: _FeaturesOf, classifier: Any = None) -> _Candidate:
    """`name` is a pattern, into which the name of the linear model goes."""
    task, models = known.task, Estimators(classifier or LogisticRegression(max_iter=1000), Ridge())

    def outputs(rows: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
        weights = known.weights[rows] / known.weights[rows].mean()
        kernel, bias = task.fit_linear(models, features(rows), known.targets[rows], weights)
        return features(asked) @ kernel + bias

    return _Candidate(name.format(_NAMES[type(task.estimator(models))]), outputs)


def _rows_of(seen: Features, test: Features) -> _FeaturesOf:
    return lambda rows: test if rows is None else seen[rows]


def _tfidf(texts: Sequence[str], test_texts: Sequence[str], language: str) -> tuple[Any, Any]:
    if not any(map(str.strip, texts)):
        return sparse.csr_array((len(texts), 1)), sparse.csr_array((len(test_texts), 1))
    if language in BY_CHARACTERS:
        tfidf = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    else:
        tfidf = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    return tfidf.fit_transform(texts), tfidf.transform(test_texts)


def _of_texts(
    known: _Seen, texts: Sequence[str], test_texts: Sequence[str], language: str
) -> _Candidate:
    features = _rows_of(*_tfidf(texts, test_texts, language))
    return _linear("TF-IDF and {}", known, features, LinearSVC(random_state=0))


def _for_texts(model: Any, known: _Seen, *sets: Any) -> list[_Candidate]:
    seen, test = ([one.feed.columns[0][row] for row in one.rows] for one in sets)
    return [_of_texts(known, seen, test, model.schema.spec.language)]


def _for_table(model: Any, known: _Seen, seen: Any, test: Any) -> list[_Candidate]:
    """Features are made when they are needed, so that only one set of them is in memory."""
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
        return [_linear("{}", known, features), _Candidate("gradient-boosted trees", of_trees)]
    words = _words_of_columns(model.schema.of_texts.spec.language, seen, test)

    def both(rows: np.ndarray | None) -> Features:
        return sparse.hstack([features(rows), words(rows)], "csr")

    trees = [_Candidate("gradient-boosted trees without the texts", of_trees)]
    return [
        _linear("{} on the columns and TF-IDF", known, both),
        *(trees if encoding.names else []),
    ]


def _words_of_columns(language: str, seen: Any, test: Any) -> _FeaturesOf:
    pairs = [
        _tfidf([known[row] for row in seen.rows], [new[row] for row in test.rows], language)
        for known, new in zip(seen.feed.texts.columns, test.feed.texts.columns, strict=True)
    ]
    return _rows_of(*(sparse.hstack(side, "csr") for side in zip(*pairs, strict=True)))


def _for_nodes(model: Any, known: _Seen, *sets: Any) -> list[_Candidate]:
    seen, test = (model.schema.scaling(join_features(one.feed.graphs)[one.rows]) for one in sets)
    if sparse.issparse(seen):
        # Sparse features sum to 1, which is too small for the usual penalty.
        seen, test = map(MaxAbsScaler().fit(seen).transform, (seen, test))
    return [_linear("{} on a node's own features", known, _rows_of(seen, test))]


def link_baseline(
    task: Task, scorers: Mapping[str, Scorer], test: Pairs, is_item: np.ndarray | None
) -> Baseline:
    """Of the references, the one whose top lists find most of some held-out training links."""
    known = links.distinct_links(test.graph.edges, test.graph, is_item)
    held = known[links.drawn_by_name(known, test.graph, _HELD_LINKS)]
    rest = links.without_links(test.graph, held)
    tried = {name: one for name, one in references(rest, is_item).items() if name in scorers}
    name = max(
        tried, key=lambda one: len(held) and tried[one].recall(rest, held, is_item, RECALL_AT)
    )
    pairs = np.vstack([held, links.unlinked_pairs(held, test.graph, is_item)])
    targets, rule = (np.arange(len(pairs)) < len(held)).astype(int), task.default_rule()
    found, final = tried[name].of_pairs(pairs), scorers[name].of_pairs(test.pairs)
    outputs = [np.stack([0 * x, x], axis=1)[None] / (final.std() or 1) for x in (found, final)]
    rule |= plain_rule([1.0], 2)
    if len(held):
        weights = np.ones(len(pairs))
        rule |= task.calibrate(task.held_out(outputs[0], targets, weights, (targets, weights)))
    return Baseline(name, np.asarray(task.predictions(calibrated(outputs[1], rule))), rule)


def _for_molecules(known: _Seen, seen: list[str], test: list[str]) -> _Candidate:
    from kerasgx.graphs.molecules import descriptions

    values, asked_values = descriptions(seen, test)
    signals = [Signal("", column) for column in range(values.shape[1])]

    def of_trees(rows: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
        labels = known.targets[rows], known.weights[rows], known.keys[rows]
        others = asked_values if asked is None else values[asked]
        return tree_outputs(known.task, signals, values[rows], *labels, others, are_wide=True)

    return _Candidate("trees on fingerprints and descriptors", of_trees)


def _for_graphs(model: Any, known: _Seen, *sets: Any) -> list[_Candidate]:
    smiles = [[one.feed.graphs[row].smiles for row in one.rows] for one in sets]
    if all(map(all, smiles)):
        return [_for_molecules(known, *smiles)]

    def totals(graph: Any) -> np.ndarray:
        return np.append(graph.features.sum(axis=0), [graph.num_nodes, len(graph.edges)])

    seen, test = (np.array([totals(one.feed.graphs[row]) for row in one.rows]) for one in sets)
    seen, test = map(StandardScaler().fit(seen).transform, (seen, test))
    return [_linear("{} on the totals of a graph's features", known, _rows_of(seen, test))]


_CANDIDATES: dict[str, Callable[..., list[_Candidate]]] = {
    "text": _for_texts,
    "table": _for_table,
    "text-table": _for_table,
    "node": _for_nodes,
    "graph": _for_graphs,
}
