"""A model and its baseline on test data, whatever kind of model it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx.models import Model
from kerasgx.runs.baselines import baseline
from kerasgx.tasks.labels import ClassWeight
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
    task, rule, (x, y, weights) = model.task, model.calibration.rule(), unpacked(train)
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
    predictions, simpler = model.predict_rows(x)[examples.rows], baseline(model, seen, examples)
    metrics = {"task": task.name, "test_size": len(examples), "baseline": simpler.name}
    for prefix, answers in (("test", (predictions, rule)), ("baseline", simpler[1:])):
        figures = task.score(examples.targets, *answers)
        metrics |= {f"{prefix}_{name}": value for name, value in figures.items()}
    return Trial(examples, predictions, metrics | task.details(examples.targets, predictions, rule))
