"""Pretrained word vectors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spacy.vocab import Vocab


class WordVectors:
    """A spaCy vocabulary's vectors, by word. Many words may share one row of `table`."""

    def __init__(self, vocab: Vocab) -> None:
        self._strings, self._rows = vocab.strings, vocab.vectors.key2row
        self._count = sum(key in self._strings for key in self._rows)
        self.table = np.asarray(vocab.vectors.data, np.float32)

    def __len__(self) -> int:
        return self._count

    def __contains__(self, word: str) -> bool:
        return self._strings[word] in self._rows

    def items(self) -> Iterator[tuple[str, int]]:
        """(word, row), for the words whose spelling spaCy has kept."""
        for key, row in self._rows.items():
            if key in self._strings:
                yield self._strings[key], row

    def __call__(self, words: Iterable[str]) -> np.ndarray:
        """Zeros for a word that has no vector."""
        rows = np.array([self._rows.get(self._strings[word], -1) for word in words], int)
        vectors = np.zeros((len(rows), self.table.shape[1]), np.float32)
        vectors[rows >= 0] = self.table[rows[rows >= 0]]
        return vectors
