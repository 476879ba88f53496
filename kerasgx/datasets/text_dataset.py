"""A data set of labelled texts, and its test split."""

import zlib
from dataclasses import dataclass, field


def one_in_five(texts: list[str]) -> list[bool]:
    """A test split by checksum: the same on every machine, with equal texts on one side."""
    return [zlib.crc32(text.encode()) % 5 == 0 for text in texts]


Mark = tuple[int, int, float]
"""(start, end, polarity): characters of a text that people judged, from -1 to 1."""


@dataclass(frozen=True)
class TextDataset:
    """Labelled texts, each marked for training or for the test.

    Example:
        >>> data = gx.datasets.load("reviews")
        >>> data.language, sorted(set(data.train[1]))
        ('ja', ['negative', 'positive'])
    """

    name: str
    language: str
    credit: str
    """Who made and labelled the data, and on what terms."""
    texts: list[str] = field(repr=False)
    labels: list[str] = field(repr=False)
    is_test: list[bool] = field(repr=False)
    marks: dict[str, list[Mark]] = field(repr=False, default_factory=dict)
    """The passages that people marked in each text, if the data set has any."""

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def train(self) -> tuple[list[str], list[str]]:
        """The training texts and their labels."""
        return self._part(test=False)

    @property
    def test(self) -> tuple[list[str], list[str]]:
        """The test texts and their labels."""
        return self._part(test=True)

    def _part(self, test: bool) -> tuple[list[str], list[str]]:
        rows = [row for row, is_test in enumerate(self.is_test) if is_test == test]
        return [self.texts[row] for row in rows], [self.labels[row] for row in rows]
