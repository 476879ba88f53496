"""Texts, as padded batches of similar length."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from kerasgx.encoders.texts import TextEncoder
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed
from kerasgx.graphs.padding import MAX_POSITIONS, length_buckets, pad
from kerasgx.schema import Arrays
from kerasgx.text.schema import BATCH_SIZE, length_of, text_keys

TRAINING_BATCH_SIZE = 32

Example = Sequence[Arrays]
"""One text, or one for each of a table's columns."""


class TextFeed(Feed):
    """Texts, which are parsed once, when the first batch is asked for.

    Args:
        columns: The texts: one list, or a list for each of the encoder's columns.
    """

    def __init__(self, encoder: TextEncoder, *columns: list[str]) -> None:
        self._encoder, self._spec, self.columns = encoder, encoder.raw_spec, columns

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def _examples(self) -> list[Example]:
        schema = self._encoder.schema
        by_column = [schema.to_arrays(schema.read(texts)) for texts in self.columns]
        return list(zip(*by_column, strict=True))

    def keys(self) -> np.ndarray:
        return text_keys(map("\0".join, zip(*self.columns, strict=True)))

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        return self._bucketed([self._examples[row] for row in rows], batch_size or BATCH_SIZE)

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        size, rng = batching.batch_size or TRAINING_BATCH_SIZE, batching.shuffler
        return self._bucketed([self._examples[row] for row in rows], size, rng)

    def _bucketed(
        self,
        examples: Sequence[Example],
        size: int,
        rng: np.random.Generator | None = None,
        max_positions: int = MAX_POSITIONS,
    ) -> Batches:
        lengths = [sum(map(length_of, example)) for example in examples]
        in_order = length_buckets(lengths, size, None, max_positions)

        def make() -> Iterator[Batch]:
            parts = in_order if rng is None else length_buckets(lengths, size, rng, max_positions)
            for positions in parts:
                yield positions, self._padded(examples[position] for position in positions)

        return Batches(make, len(in_order), self._spec)

    def _padded(self, examples: Iterable[Example]) -> Arrays:
        return pad(list(chain.from_iterable(examples)), self._encoder.num_columns)

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        return {"inputs": [self.columns[0][row] for row in rows]}

    def in_short(self, rows: np.ndarray) -> list[str]:
        return [self.columns[0][row] for row in rows]
