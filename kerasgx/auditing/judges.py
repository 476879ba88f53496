"""Predictions for each row by models that never saw it.

A trained model has learned its wrong labels too, and so cannot judge them.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from kerasgx import interrupts, progress
from kerasgx.baselines import candidates
from kerasgx.baselines.candidates import Candidate, Seen, linear, rows_of
from kerasgx.feeds.feed import Batching
from kerasgx.kinds import part
from kerasgx.models import Model, TextRegressor
from kerasgx.models.architectures import optimizer_for
from kerasgx.splits import fold_numbers, hold_out_by_key
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import calibrated
from kerasgx.text.languages import BY_CHARACTERS
from kerasgx.training.labelled import Labelled, Split
from kerasgx.training.loop import Schedule
from kerasgx.training.seeding import seeded

_FOLDS, _FOLDS_OF_MANY, _MANY = 5, 3, 50_000
_LONGEST_TEXT = 1_000
_FOLDS_OF_NETWORK, _VALIDATED = 4, 0.1
_MANY_CLASSES, _MOST_WEIGHTS = 10, 5_000_000


def held_out_predictions(
    model: Model, examples: Labelled, keys: np.ndarray, show: bool
) -> np.ndarray:
    """Mixes the predictions of all judges, each with the share that it has earned.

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
    count = len(task.names) if task.is_exclusive else 1
    if count >= _MANY_CLASSES and count * features.shape[1] <= _MOST_WEIGHTS:
        return LogisticRegression(alpha=0.1, tol=1e-3, max_iter=30)
    return LinearSVC(C=0.3, random_state=0, tol=1e-2)


def _plain(name: Any) -> Any:
    return name


def _untuned_vectors(model: Any, texts: Sequence[str]) -> np.ndarray:
    """The published encoder's vectors. The model's own were tuned to the labels in doubt."""
    options = {"encoder": model.encoder_name, "ngrams": False}
    fresh = TextRegressor.from_data(texts, np.zeros(len(texts)), model.schema.parser, **options)
    centred = (vectors := fresh.sentence_vectors(texts)) - vectors.mean(axis=0)
    return centred / max(np.linalg.norm(centred) / len(texts) ** 0.5, 1e-3)


def of_graphs(model: Model, known: Seen, examples: Any) -> list[Candidate]:
    """The baseline and the network; for molecules only the trees, which are as good and quicker."""
    if all(graph.smiles for graph in examples.feed.graphs):
        return of_baselines(model, known, examples)
    return with_network(model, known, examples)


def with_network(model: Model, known: Seen, examples: Labelled) -> list[Candidate]:
    """The baseline, and the same network trained anew without some of the labels."""
    found = cache(partial(_outputs_of_network, model, examples, known.keys))
    network = Candidate(t"the network", lambda _, asked: found()[asked])
    return [*of_baselines(model, known, examples), network]


@seeded(0)
def _outputs_of_network(model: Any, examples: Labelled, keys: np.ndarray) -> np.ndarray:
    """Raw outputs for each example, from a copy of the model that did not learn its label.

    One training finds the number of steps, on examples that it only validates by. The folds of the
    rest then use its traced graphs, which on a small graph take longer to make than to run.
    """
    copy = type(model).from_config(model.get_config())
    copy.prepare(optimizer_for(model.architecture), examples.targets)
    strata = model.task.strata(examples.targets)
    held = hold_out_by_key(strata, _VALIDATED, keys)
    split = Split(examples.select(~held), examples.select(held), held_out=True, calibrates=True)
    numbers = np.maximum(fold_numbers(strata[~held], keys[~held], _FOLDS_OF_NETWORK), 0)
    batching = Batching(copy.recipe.batch_size, True, None, np.random.default_rng(0))
    fitting = copy.fitting(split, batching)
    epochs, patience = fitting.usual_schedule()
    folds = [numbers == number for number in np.unique(numbers)]
    found, _ = fitting.learn(Schedule(epochs, patience, None, 0, 0), None, folds, False)
    outputs = np.zeros((len(examples.feed), len(model.task.names)))
    for parts, some in found:
        outputs[some.rows] = parts[:, 0]
    return outputs[examples.rows]
