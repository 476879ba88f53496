"""What all models of the zoo share."""

import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np

from kerasgx import cluster, progress
from kerasgx.files import PathLike, staged
from kerasgx.graphs.splits import hold_out
from kerasgx.layers.checks import check_choice
from kerasgx.models.epoch_model import EpochModel
from kerasgx.models.labels import Label, as_labels, to_indices

FORMAT_VERSION = 1

ClassWeight = dict[Label, float] | Literal["balanced"] | None
"""Weights by class name. With "balanced", every class counts the same in total."""


def averaging_momentum(steps_per_epoch: float) -> float:
    """For a running average of the weights over about two epochs, and at most 100 steps."""
    return 1 - 1 / min(100, 2 * math.ceil(steps_per_epoch))


def validation_rows(
    labels: np.ndarray, share: float, keys: Sequence[Hashable] | None = None
) -> np.ndarray:
    """Marks the same rows in every call, or a later `fit` would validate on what it has learned."""
    return hold_out(labels, share, np.random.default_rng(0), keys)


def _write(save: Callable[..., None], path: PathLike, overwrite: bool, options: Any) -> None:
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} exists, and overwrite=False.")
    with staged(path) as draft:
        save(draft, **options)


class Classifier(EpochModel):
    """A Keras model that knows its classes by name."""

    kind: ClassVar[Literal["text", "table", "node", "graph"]]
    """What it classifies."""

    def __init__(self, class_names: Sequence[Label], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._class_names = tuple(class_names)

    @property
    def class_names(self) -> list[Label]:
        """The classes, in the order of `predict`'s columns."""
        return list(self._class_names)

    def class_indices(self, labels: Iterable[Any], count: int) -> np.ndarray:
        return to_indices(as_labels(labels, count), self.class_names)

    def example_weights(
        self, labels: np.ndarray, class_weight: ClassWeight, sample_weight: Any
    ) -> np.ndarray:
        """One weight for each of the class indices `labels`."""
        by_class = np.ones(len(self.class_names), np.float32)
        if isinstance(class_weight, str):
            check_choice("class_weight", class_weight, ["balanced"])
            present, counts = np.unique(labels, return_counts=True)
            by_class[present] = counts.mean() / counts
        elif class_weight:
            by_class[to_indices(class_weight, self.class_names)] = list(class_weight.values())
        if sample_weight is None:
            return by_class[labels]
        if np.shape(sample_weight) != labels.shape:
            raise ValueError(
                f"`sample_weight` must have one weight for each of {len(labels)} examples. "
                f"Received: shape {np.shape(sample_weight)}"
            )
        return by_class[labels] * np.asarray(sample_weight, np.float32)

    def predict_batches(
        self, batches: Iterable[tuple[np.ndarray, Any]], count: int, verbose: Any
    ) -> np.ndarray:
        """Probabilities for `count` examples, from batches with the positions of their rows."""
        self.make_predict_function()
        probabilities = np.zeros((count, len(self.class_names)), np.float32)
        with progress.bar("Predicting", count, bool(verbose)) as update:
            for positions, batch in batches:
                probabilities[positions] = self.predict_function(batch)
                update(advance=len(positions))
        return probabilities

    def predict_on_cluster(self, client: Any, examples: Any, **options: Any) -> np.ndarray:
        parts = cluster.with_model(client, self, partial(type(self).predict, **options), examples)
        return np.concatenate([np.zeros((0, len(self.class_names)), np.float32), *parts])

    def save(self, filepath: PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """As in Keras, but an earlier file stays whole if saving fails."""
        _write(super().save, filepath, overwrite, kwargs)

    def save_weights(
        self, filepath: PathLike, overwrite: bool = True, max_shard_size: float | None = None
    ) -> None:
        """Likewise, unless it is in shards."""
        if max_shard_size is None:
            _write(super().save_weights, filepath, overwrite, {})
        else:
            super().save_weights(filepath, overwrite, max_shard_size)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "class_names": self.class_names,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, but this kerasgx reads formats up to "
                f"{FORMAT_VERSION}. Upgrade kerasgx."
            )
        return cls(**config)
