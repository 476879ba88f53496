"""A table's raw values as features, inside the model's graph."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.layers.neighbours import Tensor
from kerasgx.models.string_ids import StringIds
from kerasgx.tables.columns import MISSING, Arrays, Column


class TableEncoding(keras.layers.Layer):
    """Features that are all 0 for the average row, and for any value that is missing or new.

    Numbers are standardised. A category is one-hot. An ordered one is a step for each category
    after the first, or with `ordinal="rank"` one number. A column that had missing values in
    training also gets a feature that marks them.
    """

    def __init__(self, columns: Sequence[Column], ordinal: str) -> None:
        super().__init__(dtype="float64")
        self.columns, self.ordinal = tuple(columns), ordinal
        self.ids = tuple(StringIds(c.categories or []) for c in columns)
        described = [self._describe(column) for column in columns]
        self.feature_names = tuple(name for own in described for name, _ in own)
        self.owners = np.repeat(np.arange(len(columns)), [len(own) for own in described])
        """The column of each feature."""
        self._is_measure = np.array([measure for own in described for _, measure in own], bool)
        fixed: dict[str, Any] = {"shape": (len(self.owners),), "trainable": False}
        self.mean = self.add_weight(initializer="zeros", name="mean", **fixed)
        self.scale = self.add_weight(initializer="ones", name="scale", **fixed)

    def _is_number(self, column: Column) -> bool:
        return column.categories is None or (column.ordered and self.ordinal == "rank")

    def _describe(self, column: Column) -> list[tuple[str, bool]]:
        """(name, whether it is a measure rather than a flag) for each feature."""
        names, sign = (
            list(column.categories or [])[column.ordered :],
            "≥" if column.ordered else "=",
        )
        flags = [] if self._is_number(column) else [f"{sign} {name}" for name in names]
        flags += ["missing"] * column.has_missing
        measure = [(column.name, True)] * self._is_number(column)
        return measure + [(f"{column.name} {flag}", False) for flag in flags]

    def _uncentred(self, numbers: Tensor, categories: Tensor) -> Tensor:
        """NaN where a value is not known."""
        parts, kinds = [], (iter(tf.unstack(numbers, axis=1)), iter(tf.unstack(categories, axis=1)))
        for column, ids in zip(self.columns, self.ids, strict=True):
            value = next(kinds[column.categories is not None])[:, None]
            if column.categories is None:
                missing = tf.math.is_nan(value)
            else:
                missing, known = tf.equal(value, MISSING), ids(value)
                value, every = known, tf.range(1, len(column.categories) + 1)
                if not self._is_number(column):
                    value = known >= every[1:] if column.ordered else tf.equal(known, every)
                value = tf.where(known > 0, tf.cast(value, "float64"), np.nan)
            parts += [value] + [tf.cast(missing, "float64")] * column.has_missing
        return tf.concat(parts, axis=1)

    def adapt(self, batches: Iterable[Arrays]) -> None:
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler()
        # An empty column has no mean.
        with np.errstate(invalid="ignore"):
            for batch in batches:
                scaler.partial_fit(self._uncentred(**tf.nest.map_structure(tf.constant, batch)))
        self.mean.assign(np.nan_to_num(scaler.mean_))
        # Standardising a flag would blow a rare category up.
        self.scale.assign(np.where(self._is_measure, np.nan_to_num(scaler.scale_, nan=1), 1))

    def number_means(self) -> dict[str, float]:
        """The training mean of each numeric column."""
        means = self.mean.numpy()
        return {
            column.name: float(means[self.owners == position][0])
            for position, column in enumerate(self.columns)
            if column.categories is None
        }

    def call(self, numbers: Tensor, categories: Tensor) -> Tensor:
        features = (self._uncentred(numbers, categories) - self.mean) / self.scale
        return tf.cast(
            tf.where(tf.math.is_nan(features), tf.zeros((), "float64"), features), "float32"
        )
