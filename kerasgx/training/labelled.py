"""Inputs with their targets and weights, and which of them are held out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerasgx.feeds.feed import Feed
from kerasgx.graphs.examples import is_graph
from kerasgx.splits import fold_numbers, hold_out_by_key, hold_out_groups
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import HeldOut
from kerasgx.tasks.labels import ClassWeight, Labels
from kerasgx.training.checkpoint import is_new
from kerasgx.training.trainable import Trainable

Weights = Sequence[float] | np.ndarray | None
Groups = Iterable[object] | None

_FOLDS = 3
_FEWEST_TO_FOLD = 12


def relative(weights: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1, so that Keras's loss is a weighted mean, as its metrics are."""
    return (weights / (weights.mean() if weights.any() else 1)).astype(np.float32)


@dataclass(frozen=True)
class Labelled:
    """Some rows of a feed, each with an encoded target and a weight above 0."""

    feed: Feed
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, mask: np.ndarray) -> Labelled:
        """The rows that a mask marks."""
        return Labelled(self.feed, self.rows[mask], self.targets[mask], self.weights[mask])

    def joined(self, other: Labelled) -> Labelled:
        """Returns these rows followed by those of `other`, which must be of the same feed."""
        pairs = (
            (self.rows, other.rows),
            (self.targets, other.targets),
            (self.weights, other.weights),
        )
        return Labelled(self.feed, *map(np.concatenate, pairs))


def labelled(
    task: Task,
    feed: Feed,
    labels: Labels | None,
    split: str,
    sample_weight: Weights = None,
    class_weight: ClassWeight = None,
) -> Labelled:
    """Checks and encodes what a user passed. Rows with no target or no weight are left out."""
    if not len(feed):
        raise ValueError("`x` must hold at least one example. Received: none")
    rows, labels, weights = feed.labelled(labels, split)
    if labels is None:
        raise TypeError("`y` must hold one label an example. Received: None")
    targets = task.encode(labels, len(rows))
    weights = weights * task.example_weights(targets, class_weight)
    if sample_weight is not None:
        if np.shape(sample_weight) != (len(feed),):
            raise ValueError(
                f"`sample_weight` must have one weight for each of {len(feed)} examples. "
                f"Received: shape {np.shape(sample_weight)}"
            )
        weights = weights * np.asarray(sample_weight, float)[rows]
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("Weights must be finite and at least 0.")
    if not weights.any():
        raise ValueError("No example has both a target and a weight above zero.")
    return Labelled(feed, rows, targets, weights).select(weights > 0)


def grouped(feed: Feed, groups: Groups) -> Feed:
    """Sets `feed.groups`, so that each group stays on one side of a split. Returns the feed."""
    if groups is not None:
        feed.groups = np.array(list(groups), object)
        if feed.groups.shape != (len(feed),):
            raise ValueError(
                f"`groups` must have one value for each of {len(feed)} examples. "
                f"Received: shape {feed.groups.shape}"
            )
    return feed


def unpacked(data: Any) -> tuple[Any, Labels | None, Weights]:
    """`(x, y, weights)` from a tuple of two or three, or from graphs that hold their own labels."""
    is_sequence = isinstance(data, tuple | list)
    if not is_sequence or all(map(is_graph, data)):
        return data, None, None
    if len(data) not in (2, 3):
        raise ValueError(f"Expected (x, y) or (x, y, weights). Received: {len(data)} items")
    return data[0], data[1], data[2] if len(data) == 3 else None


class Split(NamedTuple):
    """The examples to train on, and those to stop early and to calibrate by."""

    training: Labelled
    validation: Labelled
    held_out: bool
    """Whether the validation examples were taken from those that were given for training."""
    calibrates: bool
    """Whether examples may be held out to calibrate by. `validation_split=0` forbids that."""

    def folds(self, task: Task) -> Iterator[np.ndarray]:
        """Masks of training examples to hold out in turn, until calibration has enough."""
        count, training = len(self.validation), self.training
        if not self.calibrates or count >= task.enough_held_out or len(training) < _FEWEST_TO_FOLD:
            return
        keys = training.feed.split_keys[training.rows]
        numbers = fold_numbers(task.strata(training.targets), keys, _FOLDS)
        for fold in range(_FOLDS):
            if count < task.enough_held_out and (mask := numbers == fold).any():
                yield mask
                count += mask.sum()

    def as_held_out(self, task: Task, found: Sequence[tuple[np.ndarray, Labelled]]) -> HeldOut:
        """Joins raw outputs, each with the examples that they are for, to calibrate by."""
        parts = np.concatenate([outputs for outputs, _ in found]).swapaxes(0, 1)
        targets = np.concatenate([examples.targets for _, examples in found])
        weights = np.concatenate([examples.weights for _, examples in found])
        return task.held_out(
            parts, targets, weights, (self.training.targets, self.training.weights)
        )


def split_for_training(
    model: Trainable,
    data: tuple[Any, Labels | None, Weights],
    class_weight: ClassWeight = None,
    validation_data: Any = None,
    validation_split: float | None = None,
    groups: Groups = None,
) -> Split:
    """Validates on `validation_data`, or else on what the inputs mark, or else on a share."""
    task, (x, labels, weights) = model.task, data
    feed = grouped(model.feed(x), groups)
    training = labelled(task, feed, labels, "train", weights, class_weight)
    if validation_data is not None:
        x, labels, weights = unpacked(validation_data)
        feed = model.feed(x)
    if validation_data is not None or feed.marks("validation", labels):
        validation = labelled(task, feed, labels, "validation", weights, class_weight)
        return Split(training, validation, held_out=False, calibrates=True)
    share = task.validation_share(len(training)) if validation_split is None else validation_split
    if validation_split is None and is_new(model) and len(training) < model.recipe.holds_out_from:
        nothing = training.select(np.zeros(len(training), bool))
        return Split(training, nothing, held_out=True, calibrates=True)
    hold_out = hold_out_by_key if groups is None else hold_out_groups
    held = hold_out(task.strata(training.targets), share, feed.split_keys[training.rows])
    return Split(training.select(~held), training.select(held), held_out=True, calibrates=share > 0)
