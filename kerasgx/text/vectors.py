"""Pretrained word vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spacy.vocab import Vocab


class WordVectors:
    """A spaCy vocabulary's vectors, by word. Many words may share one row of `table`."""

    def __init__(self, vocab: Vocab) -> None:
        self._strings, self._rows = vocab.strings, vocab.vectors.key2row
        self.table = np.asarray(vocab.vectors.data, np.float32)

    @cached_property
    def _spelled(self) -> list[int]:
        """The keys whose words spaCy has kept."""
        return list(filter(self._strings.__contains__, self._rows))

    def __len__(self) -> int:
        return len(self._spelled)

    def __contains__(self, word: str) -> bool:
        return self._strings[word] in self._rows

    def words(self) -> Iterator[str]:
        return map(self._strings.__getitem__, self._spelled)

    def rows(self) -> np.ndarray:
        """The row of `table` for each of `words`."""
        return np.fromiter(map(self._rows.__getitem__, self._spelled), np.int64)

    def __call__(self, words: Iterable[str]) -> np.ndarray:
        """The vector of each word, which is zeros if it has none."""
        rows = np.array([self._rows.get(self._strings[word], -1) for word in words], int)
        vectors = np.zeros((len(rows), self.table.shape[1]), np.float32)
        vectors[rows >= 0] = self.table[rows[rows >= 0]]
        return vectors
