"""Texts with the states that a frozen transformer gives their words."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from kerasgx import progress
from kerasgx.encoders.tokens import TokenEncoder
from kerasgx.feeds.feed import Batches, Batching
from kerasgx.feeds.texts import Example, TextFeed
from kerasgx.schema import Arrays

_MOST_KEPT_VALUES = 2**29
_PROGRESS_FROM_WORDS = 20_000


class WordStateFeed(TextFeed):
    """Feeds texts together with their words' states from a frozen transformer.

    Training finds the states once and keeps them, unless they would take more than 1 GB.
    """

    _encoder: TokenEncoder

    def __init__(self, encoder: TokenEncoder, texts: list[str]) -> None:
        super().__init__(encoder, texts)
        self._width = encoder.centre.shape[0]
        self._spec = self._spec | {"states": tf.TensorSpec((None, None, self._width))}

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        self._keep_states(rows)
        return super().training_batches(rows, batching)

    def validation_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        self._keep_states(rows)
        return self.batches(rows)

    def _keep_states(self, rows: np.ndarray) -> None:
        texts = [text for row in rows for text in self._examples[row] if "states" not in text]
        count = sum(len(text["words"]) for text in texts)
        if not texts or count * self._width > _MOST_KEPT_VALUES:
            return
        batches = self._encoder.schema.batches_of(texts)
        with progress.stage("Reading", count, count >= _PROGRESS_FROM_WORDS) as update:
            for positions, batch in batches:
                found = self._encoder.find_training_states(batch).numpy()
                for position, states in zip(positions, found, strict=True):
                    text = texts[position]
                    text["states"] = states[: len(text["words"])].astype(np.float16)
                    update(advance=len(text["words"]))

    def _padded(self, examples: Iterable[Example]) -> Arrays:
        texts = [text for [text] in examples]
        if all("states" in text for text in texts):
            batch = super()._padded([text] for text in texts)
            return batch | {"states": batch["states"].astype(np.float32)}
        names = self._encoder.schema.fields
        batch = super()._padded([{name: text[name] for name in names}] for text in texts)
        return batch | {"states": self._encoder.find_states(batch).numpy()}
