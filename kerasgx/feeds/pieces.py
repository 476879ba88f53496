"""Texts for a transformer that is tuned on them."""

from dataclasses import replace

import numpy as np

from kerasgx.encoders.texts import TextEncoder
from kerasgx.feeds.feed import Batches, Batching
from kerasgx.feeds.texts import Example, TextFeed
from kerasgx.schema import Arrays
from kerasgx.text.schema import BATCH_SIZE

# A step keeps about half a megabyte for each piece, which its gradient needs.
_PIECES_IN_A_STEP, _PIECES_OF_AN_EXAMPLE = 2_048, 1_024
_PIECES_TO_SOLVE_BY = 1_500_000


class PieceFeed(TextFeed):
    """Feeds a transformer. Training sees only some randomly drawn windows of a very long text.

    Args:
        window: The most pieces that the transformer reads at once.
    """

    def __init__(self, encoder: TextEncoder, window: int, *columns: list[str]) -> None:
        super().__init__(encoder, *columns)
        self._window = window

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """`(rows, columns)`: how many pieces each text has."""
        return np.array([[len(text["pieces"]) for text in self._examples[row]] for row in rows])

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        size = batching.batch_size or usual_batch_size(len(self))
        count = max(1, _PIECES_OF_AN_EXAMPLE // len(self.columns) // self._window)

        def epoch(rng: np.random.Generator, shuffler: np.random.Generator | None) -> Batches:
            return self._bucketed(self._drawn(rows, count, rng), size, shuffler, _PIECES_IN_A_STEP)

        def shuffled() -> Batches:
            return epoch(batching.rng, batching.shuffler)

        return replace(epoch(np.random.default_rng(0), None), make=shuffled)

    def single_batch(self, rows: np.ndarray) -> Batches:
        return self.training_batches(
            rows, Batching(len(rows), False, None, np.random.default_rng(0))
        )

    def affordable_batches(self, rows: np.ndarray) -> Batches:
        """Returns each of `rows` once: whole if they are few or short, or else in some windows."""
        lengths = self.lengths(rows)
        count = -(-lengths.max() // self._window)
        while count > 1 and np.minimum(lengths, count * self._window).sum() > _PIECES_TO_SOLVE_BY:
            count -= 1
        return self._bucketed(self._drawn(rows, count, np.random.default_rng(0)), BATCH_SIZE)

    def _drawn(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> list[Example]:
        """The examples, each of whose texts keeps at most this many windows."""

        def drawn(text: Arrays) -> Arrays:
            length = len(text["pieces"])
            if length <= count * self._window:
                return text
            starts = self._window * np.sort(rng.permutation(-(-length // self._window))[:count])
            # The last window reaches back, so that every epoch's batches have the same sizes.
            kept = np.minimum(starts, length - self._window)[:, None] + np.arange(self._window)
            return text | {name: text[name][kept.ravel()] for name in ("pieces", "piece_words")}

        return [list(map(drawn, self._examples[row])) for row in rows]


def usual_batch_size(count: int) -> int:
    """Returns the batch size for `count` texts. Few go in small batches, to give enough steps."""
    return 8 if count < 200 else 16 if count < 1_500 else 32
