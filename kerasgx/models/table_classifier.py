from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from kerasgx.graphs.batching import in_batches
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.layers.neighbours import Tensor
from kerasgx.models.classifier import Classifier, ClassWeight, averaging_momentum, validation_rows
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.step_model import Step
from kerasgx.models.table_encoding import TableEncoding
from kerasgx.tables.columns import (
    Arrays,
    Column,
    as_table,
    find_columns,
    is_one_row,
    to_arrays,
    to_rows,
)
from kerasgx.tracing import Traced

_PREDICT_BATCH_SIZE = 4096


def _default_batch_size(num_rows: int) -> int:
    return int(np.clip(num_rows // 100, 32, 1024))


@keras.saving.register_keras_serializable(package="kerasgx")
class TableClassifier(Classifier):
    """Classifies the rows of a DataFrame with an MLP, `network`. Make one with `from_data`.

    Args:
        units: The size of each hidden layer.
        l1: An L1 penalty on the weights, which drives the needless ones to zero.
        dropout: Dropout rate after each hidden layer.
        ordinal: `"steps"` gives an ordered category a feature for each step up; `"rank"` makes it
            one number.
    """

    kind = "table"
    attention_methods = ()

    def __init__(
        self,
        class_names: Sequence[Label],
        columns: Sequence[Column],
        *,
        units: Sequence[int] = (64, 64),
        l1: float = 0.0,
        dropout: float = 0.1,
        ordinal: str = "steps",
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, **kwargs)
        units = (units,) if isinstance(units, int) else tuple(units)
        for size in units:
            check_count("units", size)
        check_rate("l1", l1)
        check_rate("dropout", dropout)
        check_choice("ordinal", ordinal, ("steps", "rank"))
        self.units, self.l1, self.dropout = units, l1, dropout
        self.encoding = TableEncoding(columns, ordinal)
        policy = {"dtype": self.dtype_policy}
        penalty = keras.regularizers.L1(l1) if l1 else None
        layers = [keras.Input((len(self.feature_names),))]
        for size in units:
            layers.append(keras.layers.Dense(size, "relu", kernel_regularizer=penalty, **policy))
            layers.append(keras.layers.Dropout(dropout, **policy))
        head = keras.layers.Dense(len(class_names), kernel_regularizer=penalty, dtype="float32")
        self.network = keras.Sequential([*layers, head])
        self._encoded = Traced(lambda batch: self.embed(batch)["features"], self.batch_spec)
        self.built = True

    @classmethod
    def from_data(
        cls, table: Any, labels: Iterable[Label], *, learning_rate: float = 3e-3, **options: Any
    ) -> TableClassifier:
        """A compiled model for these columns and labels. `options` are the constructor's.

        Numeric columns are numbers, and all others categories; an ordered `pd.Categorical` keeps
        its order. Any value may be missing.
        """
        table = as_table(table)
        columns = find_columns(table)
        _refuse_labels_among(table, labels)
        model = cls(find_classes(as_labels(labels, len(table))), columns, **options)
        model.encoding.adapt(batch for _, batch in model._batches(table))
        optimizer = keras.optimizers.AdamW(
            learning_rate,
            weight_decay=0.05,
            use_ema=True,
            ema_momentum=averaging_momentum(len(table) / _default_batch_size(len(table))),
        )
        optimizer.build(model.trainable_variables)
        model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self.encoding.columns)

    @property
    def feature_names(self) -> list[str]:
        """Of the inputs of `network`."""
        return list(self.encoding.feature_names)

    @property
    def batch_spec(self) -> dict[str, tf.TensorSpec]:
        numeric = sum(column.categories is None for column in self.columns)
        return {
            "numbers": tf.TensorSpec((None, numeric), "float64"),
            "categories": tf.TensorSpec((None, len(self.columns) - numeric), "string"),
        }

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec] | None:
        return None if training else {"features": tf.TensorSpec((None, len(self.feature_names)))}

    def as_examples(self, rows: Any) -> tuple[list[dict[str, Any]], bool]:
        return self.read(rows), is_one_row(rows)

    def read(self, rows: Any) -> list[dict[str, Any]]:
        return to_rows(rows, self.columns)

    def batches(self, rows: Sequence[dict[str, Any]]) -> Iterator[tuple[np.ndarray, Arrays]]:
        return self._batches(as_table(rows))

    def _batches(self, table: pd.DataFrame) -> Iterator[tuple[np.ndarray, Arrays]]:
        arrays = to_arrays(table, self.columns) if len(table) else {}
        for rows in in_batches(np.arange(len(table)), _PREDICT_BATCH_SIZE):
            yield rows, {name: array[rows] for name, array in arrays.items()}

    def encode(self, table: Any) -> np.ndarray:
        """The inputs of `network`."""
        table = as_table(table)
        features = np.zeros((len(table), len(self.feature_names)), np.float32)
        for rows, batch in self._batches(table):
            features[rows] = self._encoded(batch)
        return features

    def embed(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        features = self.encoding(batch["numbers"], batch["categories"])
        return {
            "features": features,
            "real": tf.fill((tf.shape(features)[0], len(self.columns)), True),
        }

    def gated(self, embedded: dict[str, Tensor], gates: Tensor) -> dict[str, Tensor]:
        """`embedded` with each column scaled by its gate: 1 keeps it, and 0 makes it average."""
        by_feature = tf.gather(gates, self.encoding.owners, axis=1)
        return embedded | {"features": embedded["features"] * by_feature}

    def logits(self, embedded: dict[str, Tensor], training: bool = False) -> Tensor:
        return self.network(embedded["features"], training=training)

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """Probabilities for one of `batches`, or for `{"features": encode(table)}`."""
        embedded = batch if "features" in batch else self.embed(batch)
        return keras.activations.softmax(self.logits(embedded, training))

    def fit(
        self,
        table: Any,
        labels: Iterable[Label],
        *,
        epochs: int = 300,
        batch_size: int | None = None,
        validation_split: float = 0.1,
        validation_data: tuple[Any, Iterable[Label]] | None = None,
        patience: int | None = 20,
        class_weight: ClassWeight = None,
        sample_weight: Sequence[float] | None = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """As `TextClassifier.fit`. By default a batch is a hundredth of the rows: 32 to 1,024."""
        x, y, weights = self._labelled(table, labels, class_weight, sample_weight)
        batch_size = _default_batch_size(len(y)) if batch_size is None else batch_size
        check_count("batch_size", batch_size)
        rng, held = self.new_rng(), np.zeros(len(y), bool)
        if validation_data is None:
            held = validation_rows(y, validation_split)
            validation = _steps(x[held], y[held], weights[held])
        else:
            validation = _steps(*self._labelled(*validation_data))
        rows = np.flatnonzero(~held)
        num_steps = -(-len(rows) // batch_size)

        def epoch() -> Iterator[Step]:
            # Batches of one size, so that XLA compiles once; a few rows are drawn twice.
            dealt = np.resize(rng.permutation(rows), (num_steps, -(-len(rows) // num_steps)))
            return (({"features": x[own]}, y[own], weights[own]) for own in dealt)

        return self.run_epochs(
            epoch, num_steps, validation, epochs=epochs, patience=patience, **options
        )

    def evaluate(self, table: Any, labels: Iterable[Label], **options: Any) -> Any:
        """The loss and metrics. `options` are `return_dict`, `callbacks` and `verbose`."""
        return self.run_evaluation(_steps(*self._labelled(table, labels)), **options)

    def predict(self, table: Any, *, client: Any = None, verbose: Any = 0) -> np.ndarray:
        """Probabilities: one row a row, one column for each of `class_names`."""
        table = as_table(table)
        if client is not None:
            return self.predict_on_cluster(client, table)
        encoded = ((rows, {"features": self._encoded(own)}) for rows, own in self._batches(table))
        return self.predict_batches(encoded, len(table), verbose)

    def _labelled(
        self,
        table: Any,
        labels: Iterable[Label],
        class_weight: ClassWeight = None,
        weights: Any = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not len(x := self.encode(table)):
            raise ValueError("`table` must hold at least one row. Received: none")
        y = self.class_indices(labels, len(x))
        return x, y, self.example_weights(y, class_weight, weights)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "columns": [asdict(column) for column in self.columns],
            "units": list(self.units),
            "l1": self.l1,
            "dropout": self.dropout,
            "ordinal": self.encoding.ordinal,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return super().from_config(config | {"columns": [Column(**c) for c in config["columns"]]})


def _steps(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> list[Step]:
    batches = in_batches(np.arange(len(y)), _PREDICT_BATCH_SIZE)
    return [({"features": x[rows]}, y[rows], weights[rows]) for rows in batches]


def _refuse_labels_among(table: pd.DataFrame, labels: Any) -> None:
    name = str(getattr(labels, "name", None))
    if name in table and table[name].equals(labels):
        raise ValueError(f"`table` still holds the labels. Pass `table.drop(columns={name!r})`.")
