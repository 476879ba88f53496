"""A model and its baseline on test data, whatever kind of model it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from kerasgx.baselines.candidates import Seen, of_texts
from kerasgx.baselines.choosing import Baseline, baseline, best, link_baseline
from kerasgx.baselines.link_references import references
from kerasgx.models import LinkPredictor, Model
from kerasgx.tasks import Classification, tallies
from kerasgx.tasks.labels import ClassWeight, Label
from kerasgx.tasks.links import RECALL_AT
from kerasgx.text.schema import text_keys
from kerasgx.training.labelled import Groups, Labelled, grouped, labelled, unpacked
from kerasgx.wording import Phrase, say


@dataclass(frozen=True)
class Trial:
    """The test examples, the model's predictions for them, and the contents of metrics.json."""

    examples: Labelled
    predictions: np.ndarray
    metrics: dict[str, Any]
    seen: Labelled
    """The training examples; for links, those of the test again."""
    baseline: Phrase
    tallies: tuple[tallies.Tally, tallies.Tally]
    """The model's and the baseline's."""


def run_trial(
    model: Model, train: Any, test: Any, class_weight: ClassWeight, groups: Groups
) -> Trial:
    """See `write_run` for the arguments."""
    if not isinstance(model, Model):
        raise TypeError("A run folder is for a model from `gx.models`.")
    if isinstance(model, LinkPredictor):
        return _link_trial(model, unpacked(train)[0], test)
    task, (x, y, weights) = model.task, unpacked(train)
    feed = grouped(model.feed(x), groups)
    seen = labelled(task, feed, y, "train", weights, class_weight)
    if feed.marks("validation", y):
        seen = seen.joined(labelled(task, feed, y, "validation", weights, class_weight))
    if test is not None:
        x, y, _ = unpacked(test)
        feed = model.feed(x)
    elif not feed.marks("test", y):
        raise ValueError(
            "There is nothing to test on. Pass `test`, or a graph with labelled nodes in its "
            "`test_mask`; see `Graph.split`."
        )
    examples = labelled(task, feed, y, "test")
    predictions = model.predict_rows(x)[examples.rows]
    return _scored(model, seen, examples, predictions, baseline(model, seen, examples))


def _scored(
    model: Model, seen: Labelled, examples: Labelled, predictions: np.ndarray, simpler: Baseline
) -> Trial:
    task, rule = model.task, model.calibration.rule()
    metrics: dict[str, Any] = {
        "task": task.name,
        "test_size": len(examples),
        "baseline": say(simpler.name),
    }
    for prefix, answers in (("test", (predictions, rule)), ("baseline", simpler[1:])):
        figures = task.score(examples.targets, *answers)
        metrics |= {f"{prefix}_{name}": value for name, value in figures.items()}
    guess = np.broadcast_to(task.guess(seen.targets), predictions.shape), task.default_rule()
    ours, theirs, guessed = (
        task.tally(examples.targets, *answers)
        for answers in ((predictions, rule), simpler[1:], guess)
    )
    metrics["verdict"] = {
        "measure": ours.key,
        "interval": list(tallies.interval(ours)),
        "against_baseline": tallies.compare(ours, theirs),
        "against_guessing": tallies.compare(ours, guessed),
    }
    metrics |= task.details(examples.targets, predictions, rule)
    return Trial(examples, predictions, metrics, seen, simpler.name, (ours, theirs))


def _link_trial(model: LinkPredictor, graph: Any, test: Any) -> Trial:
    """Also gives the recall, and the figures of every untrained reference."""
    if test is None:
        raise ValueError(
            "There is nothing to test on. Pass `test`: links that training did not have."
        )
    pairs, labels = model.test_pairs(graph, test)
    examples, graph = labelled(model.task, model.feed(pairs), labels, "test"), pairs.graph
    is_item, recall = model.schema.is_item(graph), f"recall_at_{RECALL_AT}"
    scorers, linked = references(graph, is_item), pairs.pairs[examples.targets == 1]
    figures = {
        name: {
            "auc": float(roc_auc_score(examples.targets, scorer.of_pairs(pairs.pairs))),
            recall: scorer.recall(graph, linked, is_item, RECALL_AT),
        }
        for name, scorer in scorers.items()
    }
    simpler = link_baseline(model.task, scorers, pairs, is_item)
    trial = _scored(model, examples, examples, model.predict_rows(pairs), simpler)
    trial.metrics.update(
        {
            f"test_{recall}": model.scorer(graph).recall(graph, linked, is_item, RECALL_AT),
            f"baseline_{recall}": figures[trial.metrics["baseline"]][recall],
            "references": figures,
        }
    )
    return trial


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
    known = Seen(task, targets, task.example_weights(targets, class_weight), text_keys(texts))
    found = best([of_texts(known, texts, test_texts, language)], known)
    return task.labels(found.predictions, found.rule)
