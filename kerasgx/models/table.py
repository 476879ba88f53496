"""Models of a table's rows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import keras
import numpy as np
import pandas as pd

from kerasgx.encoders.column_embeddings import ColumnEmbeddings
from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.encoders.text_columns import TextColumnsEncoder
from kerasgx.feeds.feed import Batching
from kerasgx.feeds.table import TableFeed, default_batch_size
from kerasgx.feeds.text_table import TextTableFeed
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.models.answering import Answering, Classifier, Regressor, averaging_momentum
from kerasgx.models.encoder_choice import AUTO, EncoderName, is_none
from kerasgx.models.model import Model
from kerasgx.models.text_parts import TextParts, learn_texts
from kerasgx.models.texts_alone import TextsAlone
from kerasgx.networks.dense import DenseNetwork
from kerasgx.networks.ensemble import EnsembleNetwork
from kerasgx.networks.network import ConstantNetwork
from kerasgx.schema import MIN_EXAMPLES
from kerasgx.tables.columns import Limits
from kerasgx.tables.features import Features
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.kinds import TEXT
from kerasgx.tables.rows import Table, as_table
from kerasgx.tables.schema import MAX_CATEGORIES, MAX_ONE_HOT, TableSchema
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels
from kerasgx.text.languages import guess_language
from kerasgx.text.parser import get_tokenizer
from kerasgx.text_tables import TextTableSchema, texts_in
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Split
from kerasgx.training.text_table import TextTableFitting
from kerasgx.training.trainable import Recipe
from kerasgx.wording import say

_OPTIONS_OF_MLP = {"units", "l1", "ordinal"}
_OPTIONS_OF_ENSEMBLE = {"members", "embedding_size", "pieces"}
_LEARNING_RATES = {"ensemble": 1e-2, "mlp": 3e-3}
_ROWS_TO_ADAPT, _TARGETS_TO_ADAPT = 250_000, 25_000_000


class TableModel(Answering, Model):
    """Embedded columns and an ensemble of perceptrons, or plain features and one perceptron.

    Text columns have models of their own, whose outputs are added to those of the network.
    """

    schema_class = TableSchema
    schema: TableSchema
    encoder: ColumnEncoder | TextColumnsEncoder
    network: DenseNetwork | EnsembleNetwork | ConstantNetwork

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
        text_parts: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = np.array(units, object, ndmin=1).tolist()
        counts = {"members": members, "embedding_size": embedding_size, "pieces": pieces}
        for name, count in [*counts.items(), *(("units", size) for size in sizes)]:
            check_count(name, count)
        check_rate("l1", l1)
        check_rate("dropout", dropout)
        check_choice("ordinal", ordinal, ("steps", "rank"))
        check_choice("architecture", architecture, ("ensemble", "mlp"))
        features = Features(schema.columns, ordinal)
        if not (features.names or schema.texts):
            raise ValueError(
                f"The table has nothing to learn from: {schema.why_nothing()}. `types` overrules."
            )
        settings = {"architecture": architecture, "units": sizes, "l1": l1, "dropout": dropout}
        settings |= {"ordinal": ordinal}
        shape, dtype = (len(task.names), sizes, l1, dropout), kwargs.get("dtype")
        network: DenseNetwork | EnsembleNetwork | ConstantNetwork
        encoder: ColumnEncoder | TextColumnsEncoder
        if not features.names:
            encoder, network = ColumnEncoder(features), ConstantNetwork(len(task.names))
        elif architecture == "mlp":
            encoder = ColumnEncoder(features)
            network = DenseNetwork(len(encoder.owners), *shape, dtype=dtype)
        else:
            encoder = ColumnEmbeddings(features, embedding_size, pieces)
            network = EnsembleNetwork(len(encoder.owners), *shape, members, dtype=dtype)
            settings |= counts
        shares, parts = None, TextParts(**text_parts or {})
        if isinstance(schema, TextTableSchema):
            layers = parts.layers(schema.of_texts, task, len(schema.texts), dtype)
            encoder, settings["text_parts"] = TextColumnsEncoder(encoder, *layers), text_parts
            shares = (1.0, *parts.usual_shares(task))
        recipe = Recipe(epochs=300, patience=20, usual_shares=shares)
        super().__init__(task, schema, encoder, network, recipe, settings, **kwargs)
        self._text_parts = parts

    @classmethod
    def schema_from_config(cls, config: dict[str, Any]) -> TableSchema:
        """The schema that a saved model of this class has."""
        return (TextTableSchema if "texts" in config else cls.schema_class).from_config(config)

    @classmethod
    def from_data(
        cls,
        table: Table,
        labels: Labels,
        *,
        text: str | Sequence[str] = (),
        encoder: EncoderName = AUTO,
        language: str | None = None,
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
            text: The columns to read as texts. Any others that hold free text are left out.
            encoder, language: How the text columns are read, as for `TextClassifier`. With no
                encoder, nothing is downloaded, and n-grams alone read them.
            types: The kind of some columns: `"number"`, `"date"`, `"time"` or `"category"`, or to
                leave one out `"identifier"` or `"text"`. `"number-comma"`, `"number-point"`,
                `"date-dmy"`, `"date-mdy"` and `"date-ymd"` also settle its notation.
            architecture: `"ensemble"`, or `"mlp"` for a plain network whose weights can be read.
                The default is the ensemble, unless you pass `units`, `l1` or `ordinal` and none of
                the ensemble's own options.
            learning_rate: The learning rate of the AdamW optimizer.
            min_examples: How many rows must have a category for the model to keep it.
            task: By default it is found from the labels.
            schema: The schema of another model, whose kinds and notations are then kept.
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
        architecture = _architecture_for(architecture, set(options))
        if types and schema is not None:
            raise ValueError(
                "A `schema` has its own kinds of column. Pass it or `types`, not both."
            )
        limits = Limits(min_examples, MAX_ONE_HOT if architecture == "mlp" else MAX_CATEGORIES)
        names = _text_names(text, encoder, schema)
        texts, table = texts_in(table, names), table.drop(columns=names)
        if schema is None:
            types = {str(name): kind for name, kind in (types or {}).items()}
            schema, table = cls.schema_class.find(table, types, limits)
            doubts = map(say, [*schema.doubts, *giveaways(table, task, targets)])
            for note in [*_left_out(schema, types), *doubts]:
                warnings.warn(note, stacklevel=2)
        else:
            schema = TableSchema(schema.columns, schema.left_out).learned(table, limits)
        learned = None
        if names:
            parser = get_tokenizer(
                language or guess_language([*map(" ".join, zip(*texts, strict=True))])
            )
            learned = learn_texts(texts, parser, encoder, (task, targets), min_examples)
            schema = TextTableSchema(schema, names, learned.schema)
            options["text_parts"] = asdict(learned.parts)
        if architecture == "ensemble":
            options = _sizes_for(len(table), schema) | options
        model = cls(task, schema, architecture=architecture, **options)
        if learned and isinstance(model.encoder, TextColumnsEncoder):
            learned.fill(model.encoder.texts, model.encoder.text_network)
        count = min(_ROWS_TO_ADAPT, _TARGETS_TO_ADAPT // len(task.names))
        rows = np.random.default_rng(0).permutation(len(table))[:count]
        columns = _columns_of(model)
        signals = columns.features.signals_of_arrays(schema.to_arrays(table.iloc[rows], None))
        columns.adapt(signals, task.as_matrix(targets[rows]))
        momentum = averaging_momentum(len(table) / default_batch_size(len(table)))
        rate = _LEARNING_RATES[architecture] if learning_rate is None else learning_rate
        optimizer = keras.optimizers.AdamW(
            rate, weight_decay=0.05, use_ema=True, ema_momentum=momentum
        )
        return model.prepare(optimizer, targets)

    def feed(self, x: Table) -> TableFeed:
        """The rows of a table, ready to be cut into batches."""
        if not isinstance(self.encoder, TextColumnsEncoder):
            return TableFeed(self.schema, self.encoder, x)
        table = self.schema.table_of(x)
        texts = self._text_parts.feed(self.encoder.texts, *texts_in(table, self.schema.texts))
        return TextTableFeed(self.schema, self.encoder.columns, table, texts)

    def fitting(self, split: Split, batching: Batching) -> Fitting:
        """Returns the object that trains the model on these examples."""
        if not isinstance(self.encoder, TextColumnsEncoder):
            return super().fitting(split, batching)
        texts = TextsAlone(self, self.encoder, self._text_parts, len(split.training))
        return TextTableFitting(self, self._steps, split, batching, texts.fitting)

    @property
    def feature_names(self) -> list[str]:
        """The name of each plain feature: a number, a category, or a mark for a missing value."""
        return list(_columns_of(self).features.names)

    def encode(self, table: Table) -> np.ndarray:
        """The plain features, centred, with one row for each of the table's."""
        feed = self.feed(table)
        return feed.through(_columns_of(self).standardised, np.arange(len(feed)))

    def output_factors(self) -> np.ndarray:
        """What each output of the last layer is multiplied by, to be logits or target values."""
        rule = self.calibration.rule()
        return rule["shares"][0] * rule["scale"] * self.task.output_units

    def dense_stack(self) -> tuple[keras.Sequential, list[str]]:
        """Dense layers from the plain features to the outputs, and what they leave out."""
        notes = ["Without the text columns"] if self.schema.texts else []
        columns = _columns_of(self)
        if isinstance(self.network, ConstantNetwork):
            raise ValueError("This model has only text columns, and so no dense layers to show.")
        if isinstance(self.network, DenseNetwork):
            return self.network.stack, notes
        assert isinstance(columns, ColumnEmbeddings)
        notes += [
            f"One of {self.network.members} members, with each number's curve as a straight line",
            'For a whole network, train with architecture="mlp"',
        ]
        return self.network.first_member(columns.as_matrix()), notes

    def network_at(self, table: Table) -> tuple[keras.Model, np.ndarray, np.ndarray]:
        """The whole network, its inputs for these rows, and which belong to each plain feature."""
        if isinstance(self.network, DenseNetwork):
            features = self.encode(table)
            return self.network.stack, features, np.eye(features.shape[1], dtype=bool)
        feed, encoder = self.feed(table), _columns_of(self)
        vectors = feed.through(
            lambda raw: encoder(encoder.look_up(raw))["features"], np.arange(len(feed))
        )
        inputs = keras.Input(vectors.shape[1:])
        network = keras.Model(inputs, self.network({"features": inputs}))
        return network, vectors, encoder.owners[:, None] == encoder.features.owners


def _columns_of(model: TableModel) -> ColumnEncoder:
    """Returns the encoder of the columns that are not texts.

    It is a function, because Keras would save the layer under the name of a property.
    """
    encoder = model.encoder
    return encoder.columns if isinstance(encoder, TextColumnsEncoder) else encoder


def _architecture_for(named: str | None, options: set[str]) -> str:
    if not (of_ensemble := sorted(options & _OPTIONS_OF_ENSEMBLE)):
        return named or ("mlp" if options & _OPTIONS_OF_MLP else "ensemble")
    if named == "mlp":
        raise ValueError(f"The options {of_ensemble} are for the ensemble, and not for 'mlp'.")
    return named or "ensemble"


def _text_names(
    text: str | Sequence[str], encoder: EncoderName, schema: TableSchema | None
) -> list[str]:
    names = list(dict.fromkeys(map(str, [text] if np.ndim(text) == 0 else text)))
    names = names or list(schema.texts if schema else ())
    if not names and encoder != AUTO and not is_none(encoder):
        raise ValueError("An encoder reads text columns. Name them with `text` (--text).")
    return names


def _left_out(schema: TableSchema, types: Mapping[str, str]) -> list[str]:
    """A sentence about the columns that are not learned from, unless the user asked for that."""
    unasked = [f"{name!r} ({kind})" for name, kind in schema.left_out.items() if name not in types]
    how = "`text=[...]` reads texts, and `types`" if TEXT in schema.left_out.values() else "`types`"
    return [f"Left out: {', '.join(unasked)}. {how} overrules that."] if unasked else []


def _sizes_for(num_rows: int, schema: TableSchema) -> dict[str, Any]:
    """Sizes the ensemble. Few rows get coarser curves, and many columns smaller embeddings."""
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
