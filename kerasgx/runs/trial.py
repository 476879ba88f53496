"""A model and its baseline on test data, whatever kind of model it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from kerasgx.models import LinkPredictor, Model
from kerasgx.runs.baselines import Baseline, baseline, link_baseline
from kerasgx.runs.link_references import references
from kerasgx.tasks.labels import ClassWeight
from kerasgx.tasks.links import RECALL_AT
from kerasgx.training.labelled import Groups, Labelled, grouped, labelled, unpacked


@dataclass(frozen=True)
class Trial:
    """The test examples, the model's predictions for them, and the contents of metrics.json."""

    examples: Labelled
    predictions: np.ndarray
    metrics: dict[str, Any]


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
    if feed.marks("validation"):
        seen = seen.joined(labelled(task, feed, y, "validation", weights, class_weight))
    if test is not None:
        x, y, _ = unpacked(test)
        feed = model.feed(x)
    elif not feed.marks("test"):
        raise ValueError(
            "There is nothing to test on. Pass `test`, or a graph with labelled nodes in its "
            "`test_mask`; see `Graph.split`."
        )
    examples = labelled(task, feed, y, "test")
    return _scored(
        model, examples, model.predict_rows(x)[examples.rows], baseline(model, seen, examples)
    )


def _scored(model: Model, examples: Labelled, predictions: np.ndarray, simpler: Baseline) -> Trial:
    task, rule = model.task, model.calibration.rule()
    metrics = {"task": task.name, "test_size": len(examples), "baseline": simpler.name}
    for prefix, answers in (("test", (predictions, rule)), ("baseline", simpler[1:])):
        figures = task.score(examples.targets, *answers)
        metrics |= {f"{prefix}_{name}": value for name, value in figures.items()}
    return Trial(examples, predictions, metrics | task.details(examples.targets, predictions, rule))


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
    trial = _scored(model, examples, model.predict_rows(pairs), simpler)
    trial.metrics.update(
        {
            f"test_{recall}": model.scorer(graph).recall(graph, linked, is_item, RECALL_AT),
            f"baseline_{recall}": figures[simpler.name][recall],
            "references": figures,
        }
    )
    return trial
