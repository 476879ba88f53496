"""Mostly-zero node features, in a form that XLA multiplies quickly.

Each row's entries are cut into slices of equal width. A slice's products are summed in one fused,
parallel loop, so XLA's serial scatter gets one row for each slice instead of one for each entry.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasgx.layers.operations.dropout import draw_key, drop_by_position
from kerasgx.layers.operations.neighbours import Tensor

_WIDTH = 8


class Slices(NamedTuple):
    """A sparse matrix, with each row's entries cut into slices of equal width."""

    rows: Tensor
    """`(slices,)`: the row that each slice belongs to."""
    columns: Tensor
    """`(width, slices)`: the column of each entry."""
    values: Tensor
    """`(width, slices)`: the value of each entry, padded with zeros."""

    @classmethod
    def from_csr(cls, matrix: Any, dtype: str = "float32") -> Slices:
        counts = np.diff(matrix.indptr)
        slices = -(-counts // _WIDTH)
        first_slots = (np.cumsum(slices) - slices) * _WIDTH
        slots = np.arange(matrix.nnz) + np.repeat(first_slots - matrix.indptr[:-1], counts)
        columns, values = (np.zeros((_WIDTH, slices.sum()), kind) for kind in ("int32", dtype))
        columns.T.flat[slots], values.T.flat[slots] = matrix.indices, matrix.data
        return cls(np.repeat(np.arange(len(counts), dtype=np.int32), slices), columns, values)

    def times(self, dense: Tensor, num_rows: int) -> Tensor:
        values = tf.cast(self.values, dense.dtype)
        sums = sum(values[k, :, None] * tf.gather(dense, self.columns[k]) for k in range(_WIDTH))
        return tf.math.unsorted_segment_sum(sums, self.rows, num_rows)


@dataclass(frozen=True)
class SparseFeatures:
    """A constant `(N, F)` matrix that a built graph layer takes as `x=`."""

    shape: tuple[int, int]
    by_row: Slices
    by_column: Slices | None = None
    """The transpose, which only gradients need."""

    def times(self, kernel: Tensor) -> Tensor:
        @tf.custom_gradient
        def product(kernel: Tensor) -> tuple[Tensor, Any]:
            def gradient(upstream: Tensor) -> Tensor:
                assert self.by_column is not None
                return self.by_column.times(tf.convert_to_tensor(upstream), self.shape[1])

            return self.by_row.times(kernel, self.shape[0]), gradient

        return product(tf.identity(kernel))

    def dense(self) -> Tensor:
        rows, columns, values = self.by_row
        places = tf.stack([tf.broadcast_to(rows, tf.shape(columns)), columns], axis=-1)
        return tf.scatter_nd(places, values, self.shape)

    def dropout(self, rate: float, seed: keras.random.SeedGenerator) -> SparseFeatures:
        """Drops stored values only, and the same ones in the transpose."""
        key, width = draw_key(seed), self.shape[1]

        def drop(slices: Slices, nodes: Tensor, features: Tensor) -> Slices:
            positions = nodes * width + features
            return slices._replace(values=drop_by_position(slices.values, positions, rate, key))

        rows, columns = self.by_row, self.by_column
        return replace(
            self,
            by_row=drop(rows, rows.rows, rows.columns),
            by_column=columns and drop(columns, columns.columns, columns.rows),
        )
