"""What every feed can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.splits import joined_keys
from kerasgx.tasks.labels import Labels

Batch = tuple[np.ndarray, Any]
"""Positions among the rows that were asked for, and the encoder's input for them."""
Fanout = int | Sequence[int] | None


def rows_of(inputs: Any, rows: np.ndarray) -> Any:
    """Some rows of inputs whose every array has one row an example."""
    return tf.nest.map_structure(lambda array: array[rows], inputs)


@dataclass(frozen=True)
class Batches:
    """Batches that can be counted and gone through again and again, and how to run them."""

    make: Callable[[], Iterable[Batch]]
    count: int
    spec: Any
    """The `TensorSpec`s that fit all of them, or None if the network must know their sizes."""
    same_size: bool = False
    """Whether so many batches have the same size that compiling for it pays."""
    share: Callable[[Any, np.ndarray], Any] = rows_of
    """Cuts some examples' inputs from a batch's, for one replica of a `tf.distribute` strategy."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.make())

    def kept(self) -> Batches:
        """Makes the batches once, and returns them kept in memory as tensors."""
        kept = [(at, tf.nest.map_structure(tf.constant, inputs)) for at, inputs in self]
        return Batches(lambda: kept, len(kept), self.spec, self.same_size)


@dataclass(frozen=True)
class Batching:
    """How `fit` was asked to cut the batches."""

    batch_size: int | None
    shuffle: bool
    fanout: Fanout
    rng: np.random.Generator

    @property
    def shuffler(self) -> np.random.Generator | None:
        """The random generator to shuffle with, or None if the order is to stay as it is."""
        return self.rng if self.shuffle else None

    def order(self, count: int) -> np.ndarray:
        """The positions of `count` examples for one epoch."""
        return self.rng.permutation(count) if self.shuffle else np.arange(count)


class Feed(ABC):
    """The inputs that a user passed to a model. A row is one thing that gets a prediction."""

    groups: np.ndarray | None = None
    """A value for each row, if the user wants those with equal ones to stay together."""

    @abstractmethod
    def __len__(self) -> int: ...

    def labelled(
        self, labels: Labels | None, split: str
    ) -> tuple[np.ndarray, Labels | None, np.ndarray]:
        """The rows that count in a split, their labels and their weights.

        Only a graph's nodes come marked for splits. Other inputs are all in whichever is asked for.
        """
        return np.arange(len(self)), labels, np.ones(len(self))

    def marks(self, split: str, labels: Labels | None) -> bool:
        """Whether the inputs themselves say which rows belong to this split."""
        return False

    def own_labels(self) -> list[Any] | None:
        """Each row's training label or None, if the inputs can hold their own."""
        return None

    def unsplit(self) -> Feed:
        """The same inputs, without any marks that say which rows are for what."""
        return self

    @abstractmethod
    def keys(self) -> np.ndarray:
        """A hash of each row, which copies share."""

    @cached_property
    def split_keys(self) -> np.ndarray:
        """A hash of each row, which is the same for rows that must stay on one side of a split."""
        return self.keys() if self.groups is None else joined_keys(self.keys(), self.groups)

    def contents(self) -> Iterable[np.ndarray]:
        """Arrays that together tell these inputs from any others."""
        return [self.split_keys] if self.groups is None else [self.keys(), self.split_keys]

    @abstractmethod
    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        """Returns batches to predict from, which hold each of `rows` once."""

    @abstractmethod
    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        """Returns batches of `rows` to train on. Each pass through them is one epoch."""

    def validation_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        """Returns batches that hold each of `rows` once, and are the same in every pass."""
        return self.batches(rows).kept()

    def single_batch(self, rows: np.ndarray) -> Batches:
        """Returns `rows` for `train_on_batch`: as one batch, unless they are very long texts."""
        return self.batches(rows, len(rows))

    def check_fanout(self, fanout: Fanout) -> None:
        """Refuses to sample neighbours where there are none."""
        if fanout is not None:
            raise ValueError(f"`fanout` is for a model of nodes. Received: {fanout=}")

    def schedule(self, epochs: int, patience: int, batches: Batches) -> tuple[int, int]:
        """A model's default epochs and patience, adapted to these batches."""
        return epochs, patience

    def all_batches(self, batch_size: int | None, verbose: bool) -> Batches | np.ndarray:
        """Returns batches of all rows, or the raw outputs if the feed runs the network itself."""
        return self.batches(np.arange(len(self)), batch_size)

    @abstractmethod
    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        """The arguments of `gx.explain` for these rows."""

    def in_short(self, rows: np.ndarray) -> list[str]:
        """Words each of these rows for a reader."""
        return [""] * len(rows)

    def identifying(self, rows: np.ndarray) -> dict[str, Any]:
        """The columns that tell these rows apart in a table of predictions."""
        return {"row": rows}
