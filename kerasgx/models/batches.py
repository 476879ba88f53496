"""Batches of examples of similar length, so that little time goes on padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kerasgx.layers.checks import check_count
from kerasgx.models.step_model import Step

Example = dict[str, np.ndarray]

_MAX_POSITIONS = 2**14
_LENGTH_JITTER = 0.2


def length_buckets(
    lengths: Sequence[int], batch_size: int, rng: np.random.Generator | None = None
) -> list[np.ndarray]:
    """The positions of each batch's examples. With `rng`, batches differ from call to call.

    Long examples go in smaller batches, which bounds memory. The number of batches does not
    depend on `rng`.
    """
    check_count("batch_size", batch_size)
    sizes = np.maximum(lengths, 1)
    order = np.argsort(sizes, kind="stable")
    starts, count = [], batch_size
    for rank, size in enumerate(sizes[order].tolist()):
        if count == batch_size or (count + 1) * size > _MAX_POSITIONS:
            starts.append(rank)
            count = 0
        count += 1
    if rng is not None:
        order = np.argsort(sizes * rng.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(sizes)))
    batches = np.split(order, starts)[1:]
    return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]


def pad(examples: Sequence[Example]) -> Example:
    """Stacks each field, padded to a length of at least 1: edges with -1, all else with 0."""
    batch = {}
    for name, first in examples[0].items():
        length = max(1, *(len(example[name]) for example in examples))
        shape = (len(examples), length, *first.shape[1:])
        batch[name] = np.full(shape, -1 if name == "edges" else 0, first.dtype)
        for row, example in zip(batch[name], examples, strict=True):
            row[: len(example[name])] = example[name]
    return batch


@dataclass(frozen=True)
class LabelledTexts:
    """Encoded texts, with a class index and a weight each."""

    examples: list[Example]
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
