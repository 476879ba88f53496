"""Texts, as padded batches of similar length."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kerasgx.encoders.tokens import TokenEncoder
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.schema import Arrays
from kerasgx.text.parser import as_texts
from kerasgx.text.schema import BATCH_SIZE, text_keys

TRAINING_BATCH_SIZE = 32


class TextFeed(Feed):
    """Texts, which are parsed once, when the first batch is asked for."""

    def __init__(self, encoder: TokenEncoder, texts: str | Iterable[str]) -> None:
        self._schema, self._spec, self.texts = encoder.schema, encoder.raw_spec, as_texts(texts)

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def _examples(self) -> list[Arrays]:
        return [self._schema.to_arrays(graph) for graph in self._schema.read(self.texts)]

    def keys(self) -> np.ndarray:
        return text_keys(self.texts)

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        return self._bucketed(rows, batch_size or BATCH_SIZE, None)

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        rng = batching.rng if batching.shuffle else None
        return self._bucketed(rows, batching.batch_size or TRAINING_BATCH_SIZE, rng)

    def _bucketed(self, rows: np.ndarray, size: int, rng: np.random.Generator | None) -> Batches:
        examples = [self._examples[row] for row in rows]
        lengths = [len(example["words"]) for example in examples]
        in_order = length_buckets(lengths, size)

        def make() -> Iterator[Batch]:
            for positions in in_order if rng is None else length_buckets(lengths, size, rng):
                yield positions, pad([examples[position] for position in positions])

        return Batches(make, len(in_order), self._spec)

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        return {"inputs": [self.texts[row] for row in rows]}
