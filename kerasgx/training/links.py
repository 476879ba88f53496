"""How a model of links learns."""

from functools import cached_property

import keras
import numpy as np

from kerasgx.feeds.feed import Batches
from kerasgx.feeds.links import LinkFeed
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Labelled
from kerasgx.training.loop import Figures, score


class LinkFitting(Fitting):
    """Epochs are judged by how held-out links rank. The random pairs are for calibration alone."""

    def folds(self) -> list[np.ndarray]:
        """None: a fold's links would go on carrying messages."""
        return []

    @cached_property
    def _ranked(self) -> tuple[Labelled, Batches]:
        links = self._split.validation.select(self._split.validation.targets == 1)
        assert isinstance(links.feed, LinkFeed)
        return links, links.feed.ranking_batches(links.rows)

    def _validate(self, hooks: keras.callbacks.CallbackList) -> Figures:
        links, batches = self._ranked
        outputs = self._steps.outputs(batches, len(links))[:, 0]
        return score(self._model, self._steps, outputs, links, hooks)
