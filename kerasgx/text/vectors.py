"""Pretrained word vectors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spacy.vocab import Vocab


@dataclass(frozen=True, eq=False)
class WordVectors:
    """Vectors by word. Words may share a row; row 0 is zeros, for words that have no vector."""

    rows: dict[str, int]
    table: np.ndarray

    @classmethod
    def from_spacy(cls, vocab: Vocab) -> WordVectors:
        strings, vectors = vocab.strings, vocab.vectors
        rows = {strings[key]: row + 1 for key, row in vectors.key2row.items() if key in strings}
        if not rows:
            return cls({}, np.zeros((1, 0), np.float32))
        return cls(rows, np.pad(np.asarray(vectors.data, np.float32), [(1, 0), (0, 0)]))

    def __call__(self, words: Iterable[str]) -> np.ndarray:
        return self.table[[self.rows.get(word, 0) for word in words]]
