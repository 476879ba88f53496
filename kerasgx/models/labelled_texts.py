from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kerasgx.graphs.padding import Batch, length_buckets, pad
from kerasgx.models.step_model import Step


@dataclass(frozen=True)
class LabelledTexts:
    """Texts as arrays, with a class index and a weight each."""

    examples: list[Batch]
    labels: np.ndarray
    weights: np.ndarray

    @property
    def lengths(self) -> list[int]:
        return [len(example["words"]) for example in self.examples]

    def select(self, mask: np.ndarray) -> "LabelledTexts":
        examples = [self.examples[row] for row in np.flatnonzero(mask)]
        return LabelledTexts(examples, self.labels[mask], self.weights[mask])

    def steps(self, batch_size: int, rng: np.random.Generator | None = None) -> Iterator[Step]:
        for rows in length_buckets(self.lengths, batch_size, rng):
            yield pad([self.examples[row] for row in rows]), self.labels[rows], self.weights[rows]
