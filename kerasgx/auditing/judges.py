"""Predictions for each row by models that never saw it.

A trained model has learned its wrong labels too, and so cannot judge them.
"""

import random
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from kerasgx import interrupts, progress
from kerasgx.baselines import candidates
from kerasgx.baselines.candidates import Candidate, Seen, linear, rows_of
from kerasgx.kinds import part
from kerasgx.models import Model, TextRegressor
from kerasgx.models.architectures import optimizer_for
from kerasgx.splits import fold_numbers
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import calibrated
from kerasgx.text.languages import BY_CHARACTERS
from kerasgx.training.labelled import Labelled

_FOLDS, _FOLDS_OF_MANY, _MANY = 5, 3, 50_000
_LONGEST_TEXT = 1_000
NO_MASKS = dict.fromkeys(("train_mask", "validation_mask", "test_mask"))
_MANY_CLASSES, _MOST_WEIGHTS = 10, 5_000_000


def held_out_predictions(
    model: Model, examples: Labelled, keys: np.ndarray, show: bool
) -> np.ndarray:
    """Those of all judges together, each with the share that it has earned.

    Args:
        keys: One for each example, which its copies share.
    """
    task = model.task
    known = Seen(task, examples.targets, examples.weights, keys)
    count = _FOLDS_OF_MANY if len(examples) > _MANY else _FOLDS
    # The only example of a class is judged too, as its label is often a slip of the hand.
    folds = np.maximum(fold_numbers(task.strata(examples.targets), keys, count), 0)
    # The solvers are stopped early on purpose, as ranking rows needs no more.
    quietly = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
    with progress.bar("Judging", None, show) as update, quietly:
        judges = part(model.schema.kind, "judges")(model, known, examples)
        update(total=len(judges) * len(np.unique(folds)))
        parts = np.zeros((len(judges), len(examples), len(task.names)))
        for outputs, judge in zip(parts, judges, strict=True):
            for fold in np.unique(folds):
                asked = np.flatnonzero(folds == fold)
                outputs[asked] = judge.outputs(np.flatnonzero(folds != fold), asked)
                interrupts.check()
                update(advance=1)
    held_out = task.held_out(parts, known.targets, known.weights, (known.targets, known.weights))
    rule = task.calibrate(replace(held_out, usual_shares=np.full(len(judges), 1 / len(judges))))
    return np.asarray(task.predictions(calibrated(parts, rule)))


def of_baselines(model: Model, known: Seen, examples: Labelled) -> list[Candidate]:
    """The models that a report sets beside this one."""
    one = examples.select(np.arange(len(examples)) == 0)
    found: list[Candidate] = part(model.schema.kind, "baselines")(model, known, examples, one)
    return found


def of_texts(model: Any, known: Seen, examples: Labelled) -> list[Candidate]:
    """Linear models of n-grams and, if the model has an encoder, of that one's vectors."""
    texts, language = examples.feed.asking(examples.rows)["inputs"], model.schema.spec.language
    words = candidates.tfidf(texts, texts[:1], language)[0]
    features = [words]
    if language not in BY_CHARACTERS and words.nnz:
        # These know that "refund" and "refunded" are alike.
        pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        features.append(pieces.fit_transform([text[:_LONGEST_TEXT] for text in texts]))
    judges = [linear(_plain, known, rows_of(x, x), _classifier(known.task, x)) for x in features]
    # An encoder that was read from a folder has no owner in its name, and is not at hand.
    if "/" in (model.encoder_name or ""):
        vectors = _untuned_vectors(model, texts)
        probe = LogisticRegression(alpha=0.1, max_iter=200, tol=1e-3)
        judges.append(linear(_plain, known, rows_of(vectors, vectors), probe))
    return judges


def _classifier(task: Task, features: Any) -> Any:
    """Many classes are judged better together than one by one, where the memory allows it."""
    count = len(task.names) if task.written_as == "class" else 1
    if count >= _MANY_CLASSES and count * features.shape[1] <= _MOST_WEIGHTS:
        return LogisticRegression(alpha=0.1, tol=1e-3, max_iter=30)
    return LinearSVC(C=0.3, random_state=0, tol=1e-2)


def _plain(name: Any) -> Any:
    return name


def _untuned_vectors(model: Any, texts: Sequence[str]) -> np.ndarray:
    """The model's own were tuned to the labels that are in doubt."""
    options = {"encoder": model.encoder_name, "ngrams": False}
    fresh = TextRegressor.from_data(texts, np.zeros(len(texts)), model.schema.parser, **options)
    centred = (vectors := fresh.sentence_vectors(texts)) - vectors.mean(axis=0)
    return centred / max(np.linalg.norm(centred) / len(texts) ** 0.5, 1e-3)


def of_graphs(model: Any, known: Seen, examples: Any) -> list[Candidate]:
    """For molecules the trees, which are as good as a network and far quicker."""
    graphs, judges = examples.feed.graphs, of_baselines(model, known, examples)
    if all(graph.smiles for graph in graphs):
        return judges

    def outputs(rows: np.ndarray, asked: Any) -> np.ndarray:
        seen, others = ([graphs[i] for i in examples.rows[own]] for own in (rows, asked))
        copy = _retrained(model, seen, model.task.decode(known.targets[rows]), known.targets[rows])
        return copy.outputs_for(copy.feed(others))

    return [*judges, Candidate(t"the network", outputs)]


def of_nodes(model: Any, known: Seen, examples: Any) -> list[Candidate]:
    """The baseline, and the same network trained anew without some of the labels."""

    def outputs(rows: np.ndarray, asked: Any) -> np.ndarray:
        labels, graphs, start = np.full(len(examples.feed), None, object), [], 0
        decoded = model.task.decode(known.targets[rows])
        labels[examples.rows[rows]] = np.fromiter(decoded, object, len(rows))
        for graph in examples.feed.graphs:
            own, start = labels[start : start + graph.num_nodes], start + graph.num_nodes
            graphs.append(graph.replace(labels=own.tolist(), unlabelled=None, **NO_MASKS))
        copy = _retrained(model, graphs, None, known.targets[rows])
        return copy.outputs_for(copy.feed(graphs))[examples.rows[asked]]

    return [*of_baselines(model, known, examples), Candidate(t"the network", outputs)]


def _retrained(model: Any, inputs: Any, labels: Any, targets: np.ndarray) -> Model:
    # Keras draws its seeds from Python's generator, which the caller may be using too.
    state = random.getstate()
    random.seed(0)
    try:
        copy: Model = type(model).from_config(model.get_config())
        copy.prepare(optimizer_for(model.architecture), targets)
        copy.fit(inputs, labels, calibrate=False, verbose=0)
    finally:
        random.setstate(state)
    return copy
