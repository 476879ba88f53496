"""Ids for words and relations."""

from collections.abc import Iterable

import numpy as np

from kerasgx.text.vectors import look_up

PADDING, UNKNOWN = 0, 1


class Vocabulary:
    """Numbers its entries from 2: id 0 is padding, and 1 stands for everything unknown."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = tuple(entries)
        self._ids = {entry: position + 2 for position, entry in enumerate(self.entries)}

    def __len__(self) -> int:
        return len(self.entries) + 2

    def __call__(self, entries: Iterable[str]) -> np.ndarray:
        return look_up(self._ids, entries, UNKNOWN)
