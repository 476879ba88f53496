"""Linear models to set beside a network, to show whether it earned its keep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC

from kerasgx.graphs.batching import join_features
from kerasgx.graphs.features import Features
from kerasgx.splits import fold_numbers
from kerasgx.tasks import Classification, Task
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, Rule, calibrated, plain_rule
from kerasgx.tasks.labels import ClassWeight, Label
from kerasgx.tasks.task import LinearModels
from kerasgx.text.schema import text_keys

if TYPE_CHECKING:
    from kerasgx.models import Model
    from kerasgx.training.labelled import Labelled

_FOLDS = 5
_NAMES = {LinearSVC: "SVM", LogisticRegression: "logistic regression", Ridge: "ridge regression"}


class Baseline(NamedTuple):
    """A linear model's predictions for the test examples, and the rule by which it decides."""

    name: str
    predictions: np.ndarray
    rule: Rule


class _Problem(NamedTuple):
    name: str
    """A pattern, into which the name of the linear model goes."""
    models: LinearModels
    seen: Features
    test: Features


def baseline(model: Model, seen: Labelled, test: Labelled) -> Baseline:
    """Fits the linear model that suits this kind of input, and runs it on the test examples."""
    problem = _PROBLEMS[model.schema.kind](model.schema, seen, test)
    return _solve(problem, model.task, seen.targets, seen.weights, seen.feed.keys()[seen.rows])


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
        language: `"ja"` and `"zh"` use runs of characters, and others words and pairs of words.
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
    targets, problem = task.encode(labels, len(texts)), _of_texts(texts, test_texts, language)
    weights = task.example_weights(targets, class_weight)
    found = _solve(problem, task, targets, weights, text_keys(texts))
    return task.labels(found.predictions, found.rule)


def _solve(
    problem: _Problem, task: Task, targets: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> Baseline:
    """The baseline is calibrated on held-out examples, and chooses its rule, as the model does."""

    def outputs(rows: np.ndarray, asked: Features) -> np.ndarray:
        relative = weights[rows] / weights[rows].mean()
        kernel, bias = task.fit_linear(problem.models, problem.seen[rows], targets[rows], relative)
        return asked @ kernel + bias

    folds = fold_numbers(task.strata(targets), keys, _FOLDS)
    found, is_held = np.zeros((len(targets), len(task.names))), np.zeros(len(targets), bool)
    for fold in np.unique(folds[folds >= 0]):
        if is_held.sum() < task.enough_held_out:
            rows = np.flatnonzero(folds == fold)
            found[rows], is_held[rows] = (
                outputs(np.flatnonzero(folds != fold), problem.seen[rows]),
                True,
            )
    rule = plain_rule([1.0], len(task.names)) | task.default_rule()
    if is_held.sum() >= FEWEST_HELD_OUT:
        held = found[None, is_held], targets[is_held], weights[is_held]
        rule |= task.calibrate(task.held_out(*held, learned=(targets, weights)))
    final = calibrated([outputs(np.arange(len(targets)), problem.test)], rule)
    name = problem.name.format(_NAMES[type(task.linear_model(problem.models))])
    return Baseline(name, np.asarray(task.predictions(final)), rule)


def _of_texts(texts: Sequence[str], test_texts: Sequence[str], language: str) -> _Problem:
    if language in ("ja", "zh"):
        tfidf = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    else:
        tfidf = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True)
    models = LinearModels(LinearSVC(random_state=0), Ridge())
    return _Problem(
        "TF-IDF and {}", models, tfidf.fit_transform(texts), tfidf.transform(test_texts)
    )


def _of_features(name: str, seen: Features, test: Features, scaler: Any = None) -> _Problem:
    if scaler is not None:
        seen, test = scaler.fit_transform(seen), scaler.transform(test)
    return _Problem(name, LinearModels(LogisticRegression(max_iter=1000), Ridge()), seen, test)


def _for_texts(schema: Any, *sets: Any) -> _Problem:
    seen, test = ([one.feed.texts[row] for row in one.rows] for one in sets)
    return _of_texts(seen, test, schema.spec.language)


def _for_table(schema: Any, *sets: Any) -> _Problem:
    seen, test = (one.feed.features(one.rows) for one in sets)
    return _of_features("{}", seen, test)


def _for_nodes(schema: Any, *sets: Any) -> _Problem:
    seen, test = (schema.scaling(join_features(one.feed.graphs)[one.rows]) for one in sets)
    # Sparse features sum to 1, which is too small for the usual penalty.
    scaler = MaxAbsScaler() if sparse.issparse(seen) else None
    return _of_features("{} on a node's own features", seen, test, scaler)


def _for_graphs(schema: Any, *sets: Any) -> _Problem:
    def totals(graph: Any) -> np.ndarray:
        return np.append(graph.features.sum(axis=0), [graph.num_nodes, len(graph.edges)])

    seen, test = (np.array([totals(one.feed.graphs[row]) for row in one.rows]) for one in sets)
    return _of_features("{} on the totals of a graph's features", seen, test, StandardScaler())


_PROBLEMS: dict[str, Callable[..., _Problem]] = {
    "text": _for_texts,
    "table": _for_table,
    "node": _for_nodes,
    "graph": _for_graphs,
}
