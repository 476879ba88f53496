"""`gx.audit`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.auditing import findings, vectors
from kerasgx.auditing.judges import held_out_predictions
from kerasgx.inputs import Inputs
from kerasgx.kinds import part
from kerasgx.models import LinkPredictor, Model
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.training.labelled import Labelled, labelled
from kerasgx.wording import Phrase, say

DOUBTFUL = 0.8
_FEWEST_ROWS, _FEWEST_A_CLASS = 30, 3
_MOST_WITH_NEIGHBOURS = 1_000
_DIFFERENT = 0.5
"""Copies conflict if their labels differ, or their targets by half a standard deviation."""


def audit(
    model: Model, inputs: Inputs, labels: Labels | None = None, *, unseen: bool = False
) -> pd.DataFrame:
    """Finds what is wrong with the data: doubtful labels, and faults of the whole.

    A trained model has learned its wrong labels too. So each row is judged by quick models of the
    same input that are trained on the other rows. The model itself does not change.

    Args:
        model: One from `gx.models`, trained or not. It tells how to read the inputs.
        inputs, labels: As for `fit`. Of a graph, every node that has a label is judged.
        unseen: True if the model was trained on none of these rows. Its own answers then judge.

    Returns:
        A row an example, the most doubtful first, whose index is its position. The columns are
        `label`, `suggested`, `doubt` from 0 to 1, `doubtful`, `reason`, and `conflicts_with`: a
        copy that has another label. `attrs["findings"]` has a sentence for each fault of the whole,
        such as a word that gives the label away, or a group with poor answers.

    Raises:
        ValueError: If a label is unknown, or if the model is of links, which have no labels.

    Example:
        >>> labels = ["cultivar 2", *wine_labels[1:]]
        >>> found = gx.audit(wine_model, wine_table, labels)
        >>> int(found.index[0]), found["suggested"].iloc[0]
        (0, 'cultivar 0')
    """
    check_auditable(model)
    examples = labelled(model.task, model.feed(inputs).unsplit(), labels, "train")
    return audited(model, examples, unseen, lambda row: t"row {row}")


def check_auditable(model: Any) -> None:
    """Refuses a model whose data cannot be judged."""
    if not isinstance(model, Model):
        raise TypeError("An audit is for a model from `gx.models`.")
    if isinstance(model, LinkPredictor):
        raise ValueError("Links have no labels to audit.")


def audited(
    model: Model,
    examples: Labelled,
    unseen: bool,
    name_of: Callable[[int], Phrase],
    cells: pd.DataFrame | None = None,
    show: bool = False,
) -> pd.DataFrame:
    """Audits a feed's rows. `cells` has a row for each example, to find groups by."""
    task, targets, rule = model.task, examples.targets, model.task.default_rule()
    said = list[Phrase]()
    keys = examples.feed.keys()[examples.rows]
    different = len(np.unique(keys))
    if not unseen and different < max(_FEWEST_ROWS, _FEWEST_A_CLASS * len(task.names)):
        unseen = True
        said.append(
            t"The rows are too few to judge each other, so the model's own answers are used. "
            t"They trust any row that it was trained on."
        )
    if unseen:
        predictions = np.asarray(task.predictions(model.outputs_for(examples.feed)))[examples.rows]
    else:
        predictions = held_out_predictions(model, examples, keys, show)
    doubts, misses = task.doubts(targets, predictions), task.misses(targets, predictions, rule)
    rivals = _conflicting_copies(task, examples, pd.Series(keys))
    is_doubtful = (doubts >= DOUBTFUL) & (misses > 0)
    # Of two copies that disagree, one is wrong, whatever the judges make of them.
    doubts = np.where(rivals >= 0, np.maximum(doubts, 0.5 + 0.4 * doubts), doubts)
    order = np.argsort(-doubts, kind="stable")

    reasons = [say(task.word_doubt(*pair, rule)) for pair in zip(targets, predictions, strict=True)]

    def add_reason(position: int, other: int, is_copy: bool) -> None:
        name, label = name_of(int(examples.rows[other])), task.word_target(targets[other])
        if is_copy:
            reasons[position] += say(t" Its copy, {name}, is labelled “{label}”.")
        else:
            reasons[position] += say(t" The most similar, {name}, is labelled “{label}”.")

    for position in np.flatnonzero(rivals >= 0).tolist():
        add_reason(position, rivals[position], is_copy=True)
    wanted = order[(is_doubtful & (rivals < 0))[order]][:_MOST_WITH_NEIGHBOURS]
    for position, other in zip(wanted, _closest_others(model, examples, wanted), strict=True):
        add_reason(position, other, is_copy=False)

    is_doubtful |= (rivals >= 0) & (misses > 0)
    overall = task.word_misses(misses.mean())
    said.append(
        t"Doubtful labels: {is_doubtful.sum():,} of {len(examples):,}. The answers that judged "
        t"them are {overall}."
    )
    if count := np.count_nonzero(rivals >= 0):
        said.append(t"{count:,} rows have a copy with another label.")
    said += findings.giveaways(model, examples) + findings.weak_groups(
        task, examples, misses, cells
    )
    columns = {
        "label": task.decode(targets),
        "suggested": task.suggestions(predictions),
        "doubt": doubts,
        "doubtful": is_doubtful,
        "reason": reasons,
        "conflicts_with": pd.arrays.IntegerArray(examples.rows[rivals].astype(int), rivals < 0),
    }
    found = pd.DataFrame(columns, pd.Index(examples.rows, name="row")).iloc[order]
    found.attrs["findings"] = list(map(say, said))
    return found


def _conflicting_copies(task: Task, examples: Labelled, keys: pd.Series) -> np.ndarray:
    """For each example, the position of a copy that has another label, or -1."""
    rivals = np.full(len(examples), -1)
    repeated = keys[keys.duplicated(keep=False)]
    for own in repeated.index.groupby(repeated).values():
        copies = own.to_numpy()
        values = task.as_matrix(examples.targets[copies])
        # Whichever way a copy differs from the rest, one of these is the furthest from it.
        varied = np.flatnonzero(np.ptp(values, axis=0) > _DIFFERENT)
        ends = np.unique([values[:, varied].argmin(axis=0), values[:, varied].argmax(axis=0)])
        if len(ends):
            gaps = np.abs(values[:, None, varied] - values[ends][:, varied]).max(axis=2)
            rivals[copies] = np.where(gaps.max(1) > _DIFFERENT, copies[ends[gaps.argmax(1)]], -1)
    return rivals


def _closest_others(model: Model, examples: Labelled, wanted: np.ndarray) -> np.ndarray:
    if not len(wanted) or len(examples) < 2:
        return np.zeros(len(wanted), int)
    known = part(model.schema.kind, "vectors")(model, examples.feed)[examples.rows]
    first, second = vectors.nearest(known, known[wanted], 2)[1].T
    return np.where(first == wanted, second, first)
