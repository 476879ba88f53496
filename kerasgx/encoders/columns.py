"""A table's raw values as plain features, inside the model's graph."""

from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import RowEncoder, Tensors
from kerasgx.encoders.string_ids import StringIds
from kerasgx.tables.columns import MISSING
from kerasgx.tables.features import Features
from kerasgx.tracing import Traced


class ColumnEncoder(RowEncoder):
    """Centres `Features`, so that all are 0 for the average row and for a missing or new value.

    XLA cannot look strings up, so a feed does that ahead with `look_up`, and `call` takes what
    that gives.
    """

    def __init__(self, features: Features) -> None:
        super().__init__(dtype="float64")
        self.features = features
        self.ids = tuple(StringIds(names, any_case=True) for names in features.categories)
        self.mean = self._add_statistic("mean", len(features.names))
        self.scale = self._add_statistic("scale", len(features.names), initializer="ones")
        self.look_up = Traced(self._looked_up, self.raw_spec)
        self.standardised = Traced(
            lambda raw: self._standardised(self._signals(raw)), self.raw_spec
        )

    def _add_statistic(self, name: str, *shape: int, **options: Any) -> Any:
        options = {"initializer": "zeros"} | options
        return self.add_weight(shape=shape, trainable=False, name=name, **options)

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        num_categorical = len(self.ids)
        num_numeric = len(self.features.columns) - num_categorical
        return {
            "numbers": tf.TensorSpec((None, num_numeric), "float64"),
            "categories": tf.TensorSpec((None, num_categorical), "string"),
        }

    @property
    def owners(self) -> np.ndarray:
        """The column of each of the values that the network takes."""
        return self.features.owners

    def adapt(self, signals: np.ndarray, truth: np.ndarray) -> None:
        """Learns each feature's mean and scale from training rows. `truth` holds their targets."""
        means, scales = self.features.moments(signals)
        self.mean.assign(means)
        self.scale.assign(scales)

    def _signals(self, arrays: Tensors) -> tf.Tensor:
        names = arrays["categories"]
        codes = [tf.cast(ids(names[:, i]), "float64") for i, ids in enumerate(self.ids)]
        return self.features.signals_of(arrays["numbers"], codes, names == MISSING, tf)

    def _standardised(self, signals: tf.Tensor) -> tf.Tensor:
        by_feature = tf.gather(signals, self.features.sources, axis=1)
        features = (self.features.of(by_feature, tf) - self.mean.value) / self.scale.value
        return tf.cast(tf.where(tf.math.is_nan(features), np.float64(0), features), "float32")

    def _looked_up(self, arrays: Tensors) -> Tensors:
        return {"features": self._standardised(self._signals(arrays))}

    def encode_raw(self, arrays: Tensors) -> Tensors:
        return self(self._looked_up(arrays))

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        shape = (tf.shape(batch["features"])[0], len(self.features.columns))
        return {"features": batch["features"], "real": tf.fill(shape, True)}

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        by_feature = tf.gather(gates, self.owners, axis=1)
        return encoded | {"features": encoded["features"] * by_feature}
