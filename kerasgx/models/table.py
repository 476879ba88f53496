"""Models of a table's rows."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from kerasgx.encoders.column_embeddings import ColumnEmbeddings
from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.feeds.table import TableFeed, default_batch_size
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.models.answering import Answering, Classifier, Regressor, averaging_momentum
from kerasgx.models.model import Model
from kerasgx.networks.dense import DenseNetwork
from kerasgx.networks.ensemble import EnsembleNetwork
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tables.columns import Limits
from kerasgx.tables.features import Features
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.rows import Table, as_table
from kerasgx.tables.schema import MAX_CATEGORIES, MAX_ONE_HOT, TableSchema
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.training.trainable import Recipe

_OPTIONS_OF_MLP = {"units", "l1", "ordinal"}
_LEARNING_RATES = {"ensemble": 1e-2, "mlp": 3e-3}
_ROWS_TO_ADAPT, _TARGETS_TO_ADAPT = 250_000, 25_000_000


class TableModel(Answering, Model):
    """Embedded columns and an ensemble of perceptrons, or plain features and one perceptron."""

    schema_class = TableSchema
    schema: TableSchema
    encoder: ColumnEncoder
    network: DenseNetwork | EnsembleNetwork

    def __init__(
        self,
        task: Task,
        schema: TableSchema,
        *,
        architecture: str = "mlp",
        units: int | Sequence[int] = (64, 64),
        l1: float = 0.0,
        dropout: float = 0.1,
        ordinal: str = "steps",
        members: int = 8,
        embedding_size: int = 12,
        pieces: int = 128,
        **kwargs: Any,
    ) -> None:
        sizes = [units] if isinstance(units, int) else list(units)
        counts = {"members": members, "embedding_size": embedding_size, "pieces": pieces}
        for name, count in [*counts.items(), *(("units", size) for size in sizes)]:
            check_count(name, count)
        check_rate("l1", l1)
        check_rate("dropout", dropout)
        check_choice("ordinal", ordinal, ("steps", "rank"))
        check_choice("architecture", architecture, ("ensemble", "mlp"))
        features = Features(schema.columns, ordinal)
        if not features.names:
            raise ValueError(
                f"The table has nothing to learn from: {schema.why_nothing()}. `types` overrules."
            )
        settings = {"architecture": architecture, "units": sizes, "l1": l1, "dropout": dropout}
        settings |= {"ordinal": ordinal}
        shape, dtype = (len(task.names), sizes, l1, dropout), kwargs.get("dtype")
        network: DenseNetwork | EnsembleNetwork
        if architecture == "mlp":
            encoder = ColumnEncoder(features)
            network = DenseNetwork(len(encoder.owners), *shape, dtype=dtype)
        else:
            encoder = ColumnEmbeddings(features, embedding_size, pieces)
            network = EnsembleNetwork(len(encoder.owners), *shape, members, dtype=dtype)
            settings |= counts
        recipe = Recipe(epochs=300, patience=20)
        super().__init__(task, schema, encoder, network, recipe, settings, **kwargs)

    @classmethod
    def from_data(
        cls,
        table: Table,
        labels: Labels,
        *,
        types: Mapping[str, str] | None = None,
        architecture: str | None = None,
        learning_rate: float | None = None,
        min_examples: int = MIN_EXAMPLES,
        task: Task | None = None,
        schema: TableSchema | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model for these columns and labels. `print(model.schema)` shows their kinds.

        Args:
            table: Numbers, dates, times and categories, as values or as people write them. A
                `pd.Categorical` stays a category, and keeps any order. Any value may be missing.
            labels: One label or target a row.
            types: The kind of some columns: `"number"`, `"date"`, `"time"` or `"category"`, or to
                leave one out `"identifier"` or `"text"`. `"number-comma"`, `"number-point"`,
                `"date-dmy"`, `"date-mdy"` and `"date-ymd"` also settle its notation.
            architecture: `"ensemble"`, or `"mlp"` for a plain network whose weights can be read.
                The default is the ensemble, unless you pass `units`, `l1` or `ordinal`.
            learning_rate: Of the AdamW optimizer.
            min_examples: How many rows must have a category for the model to keep it.
            task: By default it is found from the labels.
            schema: That of another model, whose kinds and notations are then kept.
            **options: `units`, the size of each hidden layer; `dropout`, its rate after each; `l1`,
                a penalty that drives needless weights to zero; and `ordinal`, `"steps"` to give an
                ordered category a feature for each step up or `"rank"` to make it one number. For
                the ensemble also `members`, `embedding_size`, and the `pieces` of a number's curve.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, if the table still holds them, or if
                nothing tells the day from the month in a column of dates.

        Example:
            >>> table = pd.DataFrame({"size": ["1 kg", "2,5 kg", "3", "?"], "kind": list("aaBb")})
            >>> model = gx.models.TableClassifier.from_data(table, [0, 0, 1, 1])
            >>> print(model.schema)
            Column  Kind        Read as
            size    number      decimal comma, in kg
            kind    category    2 values
        """
        table = as_table(table)
        if table.empty:
            raise ValueError(f"`table` must have rows and columns. Received: shape {table.shape}")
        _refuse_labels_among(table, labels)
        task, targets = cls.task_and_targets(task, labels, len(table))
        architecture = architecture or ("mlp" if _OPTIONS_OF_MLP & set(options) else "ensemble")
        limits = Limits(min_examples, MAX_ONE_HOT if architecture == "mlp" else MAX_CATEGORIES)
        if schema is None:
            types = {str(name): kind for name, kind in (types or {}).items()}
            schema, table = TableSchema.find(table, types, limits)
            for note in [
                *_left_out(schema, types),
                *schema.doubts,
                *giveaways(table, task, targets),
            ]:
                warnings.warn(note, stacklevel=2)
        else:
            schema = schema.learned(table, limits)
        if architecture == "ensemble":
            options = _sizes_for(len(table), schema) | options
        model = cls(task, schema, architecture=architecture, **options)
        count = min(_ROWS_TO_ADAPT, _TARGETS_TO_ADAPT // len(task.names))
        rows = np.random.default_rng(0).permutation(len(table))[:count]
        signals = model.encoder.features.signals_of_arrays(schema.to_arrays(table.iloc[rows], None))
        model.encoder.adapt(signals, task.as_matrix(targets[rows]))
        momentum = averaging_momentum(len(table) / default_batch_size(len(table)))
        rate = _LEARNING_RATES[architecture] if learning_rate is None else learning_rate
        optimizer = keras.optimizers.AdamW(
            rate, weight_decay=0.05, use_ema=True, ema_momentum=momentum
        )
        return model.prepare(optimizer, targets)

    def feed(self, x: Table) -> TableFeed:
        """The rows of a table, ready to be cut into batches."""
        return TableFeed(self.schema, self.encoder, x)

    @property
    def feature_names(self) -> list[str]:
        """The name of each plain feature: a number, a category, or a mark for a missing value."""
        return list(self.encoder.features.names)

    def encode(self, table: Table) -> np.ndarray:
        """The plain features, centred, with one row for each of the table's."""
        feed = self.feed(table)
        return feed.through(self.encoder.standardised, np.arange(len(feed)))

    def output_factors(self) -> np.ndarray:
        """What each output of the last layer is multiplied by, to be logits or target values."""
        rule = self.calibration.rule()
        return rule["shares"][0] * rule["scale"] * self.task.output_units

    def dense_stack(self) -> tuple[keras.Sequential, list[str]]:
        """Dense layers from the plain features to the outputs, and what they leave out."""
        if isinstance(self.network, DenseNetwork):
            return self.network.stack, []
        assert isinstance(self.encoder, ColumnEmbeddings)
        notes = [
            f"One of {self.network.members} members, with each number's curve as a straight line",
            'For a whole network, train with architecture="mlp"',
        ]
        return self.network.first_member(self.encoder.as_matrix()), notes

    def network_at(self, table: Table) -> tuple[keras.Model, np.ndarray, np.ndarray]:
        """The whole network, its inputs for these rows, and which belong to each plain feature."""
        if isinstance(self.network, DenseNetwork):
            features = self.encode(table)
            return self.network.stack, features, np.eye(features.shape[1], dtype=bool)
        feed, encoder = self.feed(table), self.encoder
        vectors = feed.through(
            lambda raw: encoder(encoder.look_up(raw))["features"], np.arange(len(feed))
        )
        inputs = keras.Input(vectors.shape[1:])
        network = keras.Model(inputs, self.network({"features": inputs}))
        return network, vectors, encoder.owners[:, None] == encoder.features.owners


def _left_out(schema: TableSchema, types: Mapping[str, str]) -> list[str]:
    """A sentence about the columns that are not learned from, unless the user asked for that."""
    unasked = [f"{name!r} ({kind})" for name, kind in schema.left_out.items() if name not in types]
    return [f"Left out: {', '.join(unasked)}. `types` overrules that."] if unasked else []


def _sizes_for(num_rows: int, schema: TableSchema) -> dict[str, Any]:
    """Few rows cannot shape a fine curve, and many columns leave less room for each."""
    return {
        "units": (96, 96),
        "pieces": int(np.clip(num_rows // 100, 2, 128)),
        "embedding_size": int(np.clip(256 // max(1, len(schema.columns)), 2, 12)),
    }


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
