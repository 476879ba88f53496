"""The `fit` of a table with text columns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from kerasgx import progress
from kerasgx.feeds.feed import Batching
from kerasgx.tasks.calibration import HeldOut
from kerasgx.training.checkpoint import Checkpoint
from kerasgx.training.fitting import Fitting, Found
from kerasgx.training.labelled import Labelled, Split
from kerasgx.training.loop import Schedule
from kerasgx.training.steps import Steps
from kerasgx.training.trainable import Trainable


class TextTableFitting(Fitting):
    """The texts' models learn first, and then the network. Held-out rows set the share of each.

    Args:
        of_texts: Makes the fitting of a model of the texts alone, which shares this one's layers.
    """

    def __init__(
        self,
        model: Trainable,
        steps: Steps,
        split: Split,
        batching: Batching,
        of_texts: Callable[[Split, Batching], Fitting],
    ) -> None:
        super().__init__(model, steps, split, batching)
        texts = split._replace(training=_texts(split.training), validation=_texts(split.validation))
        self._texts = of_texts(texts, replace(batching, batch_size=None))
        self._found_in_texts: list[Found] = []

    def folds(self) -> list[np.ndarray]:
        return self._texts.folds()

    def learn(
        self,
        schedule: Schedule,
        keeper: Checkpoint | None,
        folds: list[np.ndarray],
        calibrate: bool,
    ) -> tuple[list[Found], int]:
        if self._is_new:
            self._use_usual_shares()
        epochs, _ = self._texts.usual_schedule()
        epochs, steps = min(epochs, schedule.epochs), len(self._texts.batches)
        with (
            self._tuning_texts(),
            progress.stage("Learning the texts", epochs * steps, schedule.verbose != 0) as update,
        ):
            counter = keras.callbacks.LambdaCallback(
                on_train_batch_end=lambda batch, logs: update(advance=1)
            )
            silent = Schedule(epochs, None, [counter], initial_epoch=0, verbose=0)
            self._found_in_texts, _ = self._texts.learn(silent, None, folds, calibrate=False)
        return super().learn(schedule, keeper, folds, calibrate)

    def learn_held_out(self, folds: list[np.ndarray]) -> None:
        self._texts.learn_held_out(folds)

    @contextmanager
    def _tuning_texts(self) -> Iterator[None]:
        """Unfreezes the texts' network, which must stay frozen while the table's network trains."""
        network: Any = self._model.encoder.text_network
        network.trainable = True
        try:
            yield
        finally:
            network.trainable = False

    def _held_out(self, found: list[Found]) -> HeldOut:
        # While the epochs run, only the validation rows have been found.
        pairs = zip(found, self._found_in_texts, strict=False)
        return super()._held_out(
            [(np.hstack([table[:, :1], texts]), rows) for (table, rows), (texts, _) in pairs]
        )


def _texts(examples: Labelled) -> Labelled:
    """Returns these rows in the feed of their texts, which takes over the table's split keys."""
    feed: Any = examples.feed
    feed.texts.split_keys = feed.split_keys
    return replace(examples, feed=feed.texts)
