from dataclasses import dataclass, field


@dataclass(frozen=True)
class TextDataset:
    """Labelled texts, each marked for training or for the test."""

    name: str
    language: str
    credit: str
    """Who made and labelled the data, and on what terms."""
    texts: list[str] = field(repr=False)
    labels: list[str] = field(repr=False)
    is_test: list[bool] = field(repr=False)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def train(self) -> tuple[list[str], list[str]]:
        """(texts, labels)."""
        return self._part(test=False)

    @property
    def test(self) -> tuple[list[str], list[str]]:
        """(texts, labels)."""
        return self._part(test=True)

    def _part(self, test: bool) -> tuple[list[str], list[str]]:
        rows = [row for row, is_test in enumerate(self.is_test) if is_test == test]
        return [self.texts[row] for row in rows], [self.labels[row] for row in rows]
