"""A table's raw values as features, inside the model's graph."""

from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import RowEncoder, Tensors
from kerasgx.encoders.string_ids import StringIds
from kerasgx.schema import Arrays
from kerasgx.tables.columns import MISSING
from kerasgx.tables.features import Features
from kerasgx.tracing import Traced


class ColumnEncoder(RowEncoder):
    """Centres `Features`, so that all are 0 for the average row and for a missing or new value.

    XLA cannot look strings up, so a feed does that ahead with `look_up`, and `call` takes the
    resulting `features`.
    """

    def __init__(self, features: Features) -> None:
        super().__init__(dtype="float64")
        self.features = features
        self.ids = tuple(map(StringIds, features.categories))
        fixed: dict[str, Any] = {"shape": (len(features.names),), "trainable": False}
        self.mean = self.add_weight(initializer="zeros", name="mean", **fixed)
        self.scale = self.add_weight(initializer="ones", name="scale", **fixed)
        self.look_up = Traced(self._standardised, self.raw_spec)

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        num_categorical = len(self.ids)
        num_numeric = len(self.features.columns) - num_categorical
        return {
            "numbers": tf.TensorSpec((None, num_numeric), "float64"),
            "categories": tf.TensorSpec((None, num_categorical), "string"),
        }

    def adapt(self, arrays: Arrays) -> None:
        """Learns each feature's mean and scale from the training rows."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler()
        # An empty column has no mean.
        with np.errstate(invalid="ignore"):
            for rows in self.features.in_pieces(arrays):
                scaler.partial_fit(self.features.of_arrays(arrays, rows))
        self.mean.assign(np.nan_to_num(scaler.mean_))
        # Standardising a flag would blow a rare category up.
        self.scale.assign(
            np.where(self.features.is_measure, np.nan_to_num(scaler.scale_, nan=1), 1)
        )

    def _standardised(self, arrays: Tensors) -> tf.Tensor:
        numbers, names = arrays["numbers"], arrays["categories"]
        codes = [tf.cast(ids(names[:, i : i + 1]), "float64") for i, ids in enumerate(self.ids)]
        values = [numbers, *(tf.where(code > 0, code, np.nan) for code in codes)]
        if any(column.has_missing for column in self.features.columns):
            values += [tf.cast(x, "float64") for x in (tf.math.is_nan(numbers), names == MISSING)]
        by_feature = tf.gather(tf.concat(values, axis=1), self.features.sources, axis=1)
        features = (self.features.of(by_feature, tf) - self.mean.value) / self.scale.value
        return tf.cast(tf.where(tf.math.is_nan(features), np.float64(0), features), "float32")

    def encode_raw(self, arrays: Tensors) -> Tensors:
        return self({"features": self._standardised(arrays)})

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        shape = (tf.shape(batch["features"])[0], len(self.features.columns))
        return {"features": batch["features"], "real": tf.fill(shape, True)}

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        by_feature = tf.gather(gates, self.features.owners, axis=1)
        return encoded | {"features": encoded["features"] * by_feature}
