"""Models of a table's rows."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.feeds.table import TableFeed, default_batch_size
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.models.answering import Answering, Classifier, Regressor, averaging_momentum
from kerasgx.models.model import Model
from kerasgx.networks.dense import DenseNetwork
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tables.columns import Table, as_table, find_columns, to_arrays
from kerasgx.tables.features import Features
from kerasgx.tables.schema import TableSchema
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.training.trainable import Recipe


class TableModel(Answering, Model):
    """Encoded columns, and a multilayer perceptron."""

    schema_class = TableSchema
    encoder: ColumnEncoder

    def __init__(
        self,
        task: Task,
        schema: TableSchema,
        *,
        units: int | Sequence[int] = (64, 64),
        l1: float = 0.0,
        dropout: float = 0.1,
        ordinal: str = "steps",
        **kwargs: Any,
    ) -> None:
        sizes = [units] if isinstance(units, int) else list(units)
        for size in sizes:
            check_count("units", size)
        check_rate("l1", l1)
        check_rate("dropout", dropout)
        check_choice("ordinal", ordinal, ("steps", "rank"))
        features = Features(schema.columns, ordinal)
        if not features.names:
            raise ValueError("The table has nothing to learn from: no category occurs twice.")
        shape = len(features.names), len(task.names), sizes
        network = DenseNetwork(*shape, l1, dropout, dtype=kwargs.get("dtype"))
        settings = {"units": sizes, "l1": l1, "dropout": dropout, "ordinal": ordinal}
        recipe = Recipe(epochs=300, patience=20)
        super().__init__(task, schema, ColumnEncoder(features), network, recipe, settings, **kwargs)

    @classmethod
    def from_data(
        cls,
        table: Table,
        labels: Labels,
        *,
        learning_rate: float = 3e-3,
        min_examples: int = MIN_EXAMPLES,
        task: Task | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model for these columns and labels.

        Args:
            table: Numeric columns are numbers, and all others categories; an ordered
                `pd.Categorical` keeps its order. Any value may be missing.
            labels: One label or target a row.
            learning_rate: Of the AdamW optimizer.
            min_examples: How many rows must have a category for the model to keep it.
            task: By default it is found from the labels.
            **options: `units`, the size of each hidden layer; `dropout`, its rate after each; `l1`,
                a penalty that drives needless weights to zero; and `ordinal`, `"steps"` to give an
                ordered category a feature for each step up or `"rank"` to make it one number.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, if the table still holds them, or if a
                column has more than 1,000 categories.

        Example:
            >>> table = pd.DataFrame({"size": [1, 2, 3, None], "kind": ["a", "a", "b", "b"]})
            >>> gx.models.TableClassifier.from_data(table, [0, 0, 1, 1]).feature_names
            ['size', 'size missing', 'kind = a', 'kind = b']
        """
        table = as_table(table)
        schema = TableSchema(find_columns(table, min_examples))
        _refuse_labels_among(table, labels)
        task, targets = cls.task_and_targets(task, labels, len(table))
        model = cls(task, schema, **options)
        model.encoder.adapt(to_arrays(table, schema.columns, warn=False))
        momentum = averaging_momentum(len(table) / default_batch_size(len(table)))
        optimizer = keras.optimizers.AdamW(
            learning_rate, weight_decay=0.05, use_ema=True, ema_momentum=momentum
        )
        return model.prepare(optimizer, targets)

    def feed(self, x: Table) -> TableFeed:
        """The rows of a table, ready to be cut into batches."""
        return TableFeed(self.encoder, x)

    @property
    def feature_names(self) -> list[str]:
        """The name of each input of the first layer."""
        return list(self.encoder.features.names)

    def encode(self, table: Table) -> np.ndarray:
        """The inputs of the first layer, with one row for each of the table's."""
        feed = self.feed(table)
        return feed.features(np.arange(len(feed)))

    def output_factors(self) -> np.ndarray:
        """What each output of the last layer is multiplied by, to be logits or target values."""
        rule = self.calibration.rule()
        return rule["shares"][0] * rule["scale"] * self.task.output_units


@keras.saving.register_keras_serializable(package="kerasgx")
class TableClassifier(Classifier, TableModel):
    """Classifies the rows of a table. Make one with `from_data`.

    Example:
        >>> table, labels = gx.datasets.load("wine").train
        >>> gx.models.TableClassifier.from_data(table, labels).class_names
        ['cultivar 0', 'cultivar 1', 'cultivar 2']
    """

    regressor_name = "TableRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class TableRegressor(Regressor, TableModel):
    """Predicts one or several numbers for each row of a table. Make one with `from_data`.

    Example:
        >>> table = pd.DataFrame({"size": [30, 60, 90], "price": [1e5, 2e5, 3e5]})
        >>> gx.models.TableRegressor.from_data(table[["size"]], table.price).target_names
        ['price']
    """


def _refuse_labels_among(table: pd.DataFrame, labels: Labels) -> None:
    columns = labels.items() if isinstance(labels, pd.DataFrame) else [(None, labels)]
    for _, values in columns:
        name = str(getattr(values, "name", None))
        if name in table and table[name].equals(values):
            raise ValueError(
                f"`table` still holds the labels. Pass `table.drop(columns={name!r})`."
            )
