"""The rows of a table, as batches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.feeds.feed import Batch, Batches, Batching, Feed, rows_of
from kerasgx.files.cells import as_cell
from kerasgx.graphs.batching import in_batches
from kerasgx.schema import Arrays
from kerasgx.tables.rows import Table, row_keys
from kerasgx.tables.schema import TableSchema

_PREDICT_BATCH_SIZE = 4096
_MOST_STEPS, _STEPS_OF_PATIENCE = 30_000, 1_200


def default_batch_size(num_rows: int) -> int:
    """A hundredth of the rows, from 32 to 1,024."""
    return int(np.clip(num_rows // 100, 32, 1024))


class TableFeed(Feed):
    """A table, whose values are looked up a batch at a time, or once for all epochs."""

    def __init__(self, schema: TableSchema, encoder: ColumnEncoder, table: Table) -> None:
        self._encoder, self._table = encoder, schema.table_of(table)
        self._names = [*schema.texts, *(column.name for column in schema.columns)]
        self._arrays = schema.to_arrays(self._table)
        self._spec = {
            name: tf.TensorSpec(tensor.shape, tensor.dtype)
            for name, tensor in encoder.look_up.graph.structured_outputs.items()
        }

    def __len__(self) -> int:
        return len(self._table)

    def keys(self) -> np.ndarray:
        return self._keys_with()

    def _keys_with(self, *more: np.ndarray) -> np.ndarray:
        arrays = [*self._arrays.values(), *more]
        parts = [pd.DataFrame(x, dtype=x.dtype, copy=False) for x in arrays]
        return row_keys(pd.concat(parts, axis=1, ignore_index=True))

    def signals(self, rows: np.ndarray) -> np.ndarray:
        """The standardised numbers and the codes of categories in these rows, as float32."""
        encoder, features = self._encoder, self._encoder.features
        chosen = features.is_measure & [features.signals[i].names is None for i in features.sources]
        means, scales = np.zeros(len(features.signals)), np.ones(len(features.signals))
        means[features.sources[chosen]] = encoder.mean.numpy()[chosen]
        scales[features.sources[chosen]] = encoder.scale.numpy()[chosen]
        signals = np.empty((len(rows), len(means)), np.float32)
        for some in in_batches(np.arange(len(rows)), 16 * _PREDICT_BATCH_SIZE):
            raw = features.signals_of_arrays(rows_of(self._arrays, rows[some]))
            signals[some] = (raw - means) / scales
        return signals

    def through(self, function: Callable[[Arrays], Any], rows: np.ndarray) -> Any:
        """What a function of the encoder gives for these rows, which it takes a batch at a time."""
        results = tf.nest.map_structure(
            lambda x: np.empty((len(rows), *x.shape[1:]), x.dtype.as_numpy_dtype),
            function(rows_of(self._arrays, rows[:0])),
        )
        for some in in_batches(np.arange(len(rows)), _PREDICT_BATCH_SIZE):
            part = tf.nest.flatten(function(rows_of(self._arrays, rows[some])))
            for result, tensor in zip(tf.nest.flatten(results), part, strict=True):
                result[some] = tensor
        return results

    def batches(self, rows: np.ndarray, batch_size: int | None = None) -> Batches:
        parts = in_batches(np.arange(len(rows)), batch_size or _PREDICT_BATCH_SIZE)

        def make() -> Iterator[Batch]:
            for positions in parts:
                yield positions, self._looked_up(rows[positions])

        return Batches(make, len(parts), self._spec)

    def _looked_up(self, rows: np.ndarray) -> Arrays:
        looked_up = self._encoder.look_up(rows_of(self._arrays, rows))
        return {name: tensor.numpy() for name, tensor in looked_up.items()}

    def training_batches(self, rows: np.ndarray, batching: Batching) -> Batches:
        inputs = self.through(self._encoder.look_up, rows)
        count = -(-len(rows) // (batching.batch_size or default_batch_size(len(self))))

        def epoch() -> Iterator[Batch]:
            # Batches of one size, so that XLA compiles once; a few rows are drawn twice.
            for positions in np.resize(batching.order(len(rows)), (count, -(-len(rows) // count))):
                yield positions, {name: array[positions] for name, array in inputs.items()}

        return Batches(epoch, count, self._spec, same_size=True)

    def schedule(self, epochs: int, patience: int, batches: Batches) -> tuple[int, int]:
        """A large table has many steps in an epoch, so it needs fewer epochs."""
        most, waiting = (-(-steps // len(batches)) for steps in (_MOST_STEPS, _STEPS_OF_PATIENCE))
        return min(epochs, max(most, 10)), min(patience, max(waiting, 3))

    def asking(self, rows: np.ndarray) -> dict[str, Any]:
        return {"inputs": self._table.iloc[rows]}

    def in_short(self, rows: np.ndarray) -> list[str]:
        table = self._table.iloc[rows]
        cells = ([f"{name} = {as_cell(x)}" for x in table[name].array] for name in self._names)
        return list(map(", ".join, zip(*cells, strict=True)))
