"""The rows of a table, as batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed
from kerasgx.graphs.batching import in_batches
from kerasgx.tables.columns import Table, as_table, row_keys, to_arrays

_PREDICT_BATCH_SIZE = 4096


def default_batch_size(num_rows: int) -> int:
    """A hundredth of the rows, from 32 to 1,024."""
    return int(np.clip(num_rows // 100, 32, 1024))


class TableFeed(Feed):
    """A table, whose values are looked up a batch at a time, or once for all epochs."""

    def __init__(self, encoder: ColumnEncoder, table: Table) -> None:
        self._encoder, self._table = encoder, as_table(table)
        self._arrays = to_arrays(self._table, encoder.features.columns)
        self._spec = {"features": tf.TensorSpec((None, len(encoder.features.names)))}

    def __len__(self) -> int:
        return len(self._table)

    def keys(self) -> np.ndarray:
        parts = [pd.DataFrame(array) for array in self._arrays.values()]
        return row_keys(pd.concat(parts, axis=1, ignore_index=True))

    def features(self, rows: np.ndarray) -> np.ndarray:
        """The network's inputs for these rows."""
        features = np.zeros((len(rows), len(self._encoder.features.names)), np.float32)
        for positions, batch in self.batches(rows):
            features[positions] = batch["features"]
        return features

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        parts = in_batches(np.arange(len(rows)), batch_size or _PREDICT_BATCH_SIZE)

        def make() -> Iterator[Batch]:
            for positions in parts:
                raw = {name: array[rows[positions]] for name, array in self._arrays.items()}
                yield positions, {"features": self._encoder.look_up(raw).numpy()}

        return Batches(make, len(parts), self._spec)

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        features = self.features(rows)
        count = -(-len(rows) // (batching.batch_size or default_batch_size(len(self))))

        def epoch() -> Iterator[Batch]:
            # Batches of one size, so that XLA compiles once; a few rows are drawn twice.
            for positions in np.resize(batching.order(len(rows)), (count, -(-len(rows) // count))):
                yield positions, {"features": features[positions]}

        return Batches(epoch, count, self._spec, same_size=True)

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        return {"inputs": self._table.iloc[rows]}
