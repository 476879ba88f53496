"""The rows of a table with text columns, as batches."""

from collections.abc import Iterator

import numpy as np

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.feeds.feed import Batch, Batches, Batching
from kerasgx.feeds.table import TableFeed
from kerasgx.feeds.texts import TextFeed
from kerasgx.tables.rows import Table
from kerasgx.tables.schema import TableSchema


class TextTableFeed(TableFeed):
    """Feeds a table's columns, and to predict also its texts.

    Training batches hold no texts, because the texts' models learn apart, from the feed `texts`.
    """

    def __init__(
        self, schema: TableSchema, encoder: ColumnEncoder, table: Table, texts: TextFeed
    ) -> None:
        super().__init__(schema, encoder, table)
        self.texts = texts

    def keys(self) -> np.ndarray:
        return self._keys_with(self.texts.keys())

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        texts = self.texts.batches(rows, batch_size)

        def make() -> Iterator[Batch]:
            for positions, batch in texts:
                yield positions, self._looked_up(rows[positions]) | batch

        return Batches(make, len(texts), self._spec | texts.spec)

    def validation_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        return super().batches(rows).kept()

    def single_batch(self, rows: np.ndarray) -> Batches:
        return super().batches(rows, len(rows))
