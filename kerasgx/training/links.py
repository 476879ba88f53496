"""How a model of links learns."""

from functools import cached_property

import keras
import numpy as np

from kerasgx.feeds.feed import Batches
from kerasgx.feeds.links import LinkFeed
from kerasgx.training.calibration import judged
from kerasgx.training.checkpoint import Checkpoint
from kerasgx.training.fitting import Fitting, Found
from kerasgx.training.labelled import Labelled
from kerasgx.training.loop import Figures, Schedule, score


class LinkFitting(Fitting):
    """Epochs are judged by how held-out links rank. The random pairs are for calibration alone."""

    def folds(self) -> list[np.ndarray]:
        """Returns no folds, because a fold's links would go on carrying messages."""
        return []

    def learn(
        self,
        schedule: Schedule,
        keeper: Checkpoint | None,
        folds: list[np.ndarray],
        calibrate: bool,
    ) -> tuple[list[Found], int]:
        """Trains, and then sets `plain_share` to 0 if that clearly helps on validation pairs."""
        found, steps = super().learn(schedule, keeper, folds, calibrate)
        share = self._model.network.plain_share
        if share is None or not found or not (usual := float(share.numpy())):
            return found, steps
        share.assign(0.0)
        without = self._validated()
        gains = self._losses(found) - self._losses(without)
        if gains.mean() > 2 * gains.std() / np.sqrt(len(gains)):
            return without, steps
        share.assign(usual)
        return found, steps

    def _losses(self, found: list[Found]) -> np.ndarray:
        return judged(self._model.task, self._held_out(found))[1]

    @cached_property
    def _ranked(self) -> tuple[Labelled, Batches]:
        links = self._split.validation.select(self._split.validation.targets == 1)
        assert isinstance(links.feed, LinkFeed)
        return links, links.feed.ranking_batches(links.rows)

    def _validate(self, hooks: keras.callbacks.CallbackList) -> Figures:
        links, batches = self._ranked
        outputs = self._steps.outputs(batches, len(links), self._validations)[:, 0]
        return score(self._model, self._steps, outputs, links, hooks)
