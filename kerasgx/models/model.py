"""The one model of the zoo: a schema, an encoder, a network and a task."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import keras
import numpy as np
import tensorflow as tf

from kerasgx import cluster
from kerasgx.encoders.encoder import Encoder
from kerasgx.encoders.reader import Reader
from kerasgx.feeds.feed import Batching, Fanout, Feed
from kerasgx.files import PathLike, staged
from kerasgx.inputs import Inputs
from kerasgx.layers.checks import check_count
from kerasgx.layers.internals import layers_within
from kerasgx.models import migration
from kerasgx.networks.network import Network
from kerasgx.schema import Schema
from kerasgx.tasks import Task, task_from_config
from kerasgx.tasks.calibration import calibrated
from kerasgx.tasks.labels import ClassWeight, Labels, plain_value
from kerasgx.training import steps
from kerasgx.training.calibration import Calibration
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Groups, Split, Weights, labelled, split_for_training
from kerasgx.training.loop import Callbacks, Epochs, Figures, Schedule, score
from kerasgx.training.replicas import agreed_rng, is_replicated
from kerasgx.training.trainable import Recipe

if TYPE_CHECKING:
    from distributed import Client

FORMAT_VERSION = 2


class Model(keras.Model):
    """A Keras model that takes raw data. Each class of `gx.models` is a preset of it.

    Make one with a preset's `from_data`. All have the same `fit`, `evaluate` and `predict`, in
    which `x` is texts, a table, graphs, or the graph whose nodes are the examples.

    Attributes:
        schema: How raw values are read.
        encoder: The layer that turns them into features.
        network: The layer that turns features into raw outputs.
        task: What the outputs mean.
        calibration: The layer that holds what held-out examples decided.

    Example:
        >>> table, labels = gx.datasets.load("wine").train
        >>> model = gx.models.TableClassifier.from_data(table, labels)
        >>> isinstance(model, gx.models.Model), model.task.name
        (True, 'classification')
    """

    schema_class: ClassVar[type[Schema]]

    def __init__(
        self,
        task: Task,
        schema: Schema,
        encoder: Encoder,
        network: Network,
        recipe: Recipe,
        settings: dict[str, Any],
        **kwargs: Any,
    ) -> None:
        """A preset's constructor takes the task, the schema, and `settings` by name."""
        super().__init__(**kwargs)
        self.task, self.schema, self.recipe = task, schema, recipe
        self.encoder, self.network = encoder, network
        self.calibration = Calibration(task, num_parts=1 + encoder.num_side_parts)
        self.before_saving: Callable[[], None] | None = None
        self._settings = json.dumps(settings, default=plain_value)
        self._steps, self._optimizer_settings = steps.Steps(self), ""
        self._may_read_format_1 = False
        # Keras leaves XLA off on a CPU, but these models are written for it.
        self.jit_compile = False if is_replicated(self) else "auto"
        self.built = True

    @property
    def jit_compile(self) -> bool | Literal["auto"]:
        """Whether XLA compiles steps. With `"auto"`, it does for jobs that are long enough."""
        return self._compiles

    @jit_compile.setter
    def jit_compile(self, value: bool | Literal["auto"]) -> None:
        keras.Model.jit_compile.fset(self, bool(value))
        self._compiles = super().jit_compile and value

    @property
    def encoder_name(self) -> str | None:
        """The pretrained encoder that the model started from, if any."""
        readers = (layer for layer in layers_within(self) if isinstance(layer, Reader))
        return next((reader.source for reader in readers), None)

    def feed(self, x: Any) -> Feed:
        """The inputs that a user passed, ready to be cut into batches."""
        raise NotImplementedError

    def fitting(self, split: Split, batching: Batching) -> Fitting:
        """Returns the object that trains the model on these examples."""
        return Fitting(self, self._steps, split, batching)

    def parts(self, encoded: Any) -> list[tf.Tensor]:
        """The raw outputs of the network, and then of any models beside it."""
        return [
            self.network(encoded=encoded, training=False),
            *self.encoder.side_outputs(encoded),
        ]

    def calibrated_outputs(self, encoded: Any) -> tf.Tensor:
        """The logits, or the standardised values, that predictions and explanations come from."""
        return self.calibration(self.parts(encoded))

    def call(self, batch: Any, training: bool = False) -> tf.Tensor:
        """The predictions for one of a feed's batches; in training, those of the network alone."""
        encoded = self.encoder(batch, training=training)
        if training:
            outputs = self.network(encoded=encoded, training=True)
            return self.task.predictions(steps.mean_of_members(outputs))
        return self.task.predictions(self.calibrated_outputs(encoded))

    def compile(
        self,
        optimizer: str | keras.Optimizer = "rmsprop",
        loss: str | keras.Loss | Callable[..., Any] | None = None,
        loss_weights: float | None = None,
        metrics: list[str | keras.Metric] | None = None,
        weighted_metrics: list[str | keras.Metric] | None = None,
        **kwargs: Any,
    ) -> None:
        """Replaces what `from_data` chose. It is Keras's method, with these differences.

        Args:
            loss: By default the task's. A regressor's loss sees standardised targets.
            metrics: They are weighted, as the loss is. Pass `weighted_metrics` too, and they are
                not. A regressor's are in the target's own unit.
            **kwargs: As in Keras, but by default XLA compiles long jobs, on a CPU too.

        Example:
            >>> table, prices = pd.DataFrame({"size": [1, 2, 3]}), [10, 20, 30]
            >>> model = gx.models.TableRegressor.from_data(table, prices)
            >>> model.compile("adam", "huber", metrics=["mae"])
            >>> list(model.evaluate(table, prices, return_dict=True))
            ['loss', 'mae']
        """
        if weighted_metrics is None:
            metrics, weighted_metrics = None, metrics
        if is_auto := kwargs.get("jit_compile", "auto") == "auto":
            kwargs["jit_compile"] = not (is_replicated(self) or kwargs.get("run_eagerly"))
        loss = loss or self.task.loss
        super().compile(optimizer, loss, loss_weights, metrics, weighted_metrics, **kwargs)
        if is_auto and self.jit_compile:
            self.jit_compile = "auto"
        self._steps = steps.Steps(self)
        self._optimizer_settings = repr(_without_names(self.optimizer.get_config()))

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Compiles a loaded model, which Keras leaves to a class that has its own `compile`."""
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.optimizer.build(self.trainable_variables)
        self.jit_compile = self.jit_compile and "auto"

    def prepare(self, optimizer: keras.Optimizer, targets: np.ndarray) -> Self:
        """Gets a new model ready to learn these encoded targets, and returns it."""
        self.network.output_bias.assign(self.task.initial_bias(targets))
        optimizer.build(self.trainable_variables)
        self.compile(optimizer, metrics=self.task.metrics())
        return self

    def train_step(self, data: steps.Step) -> steps.Logs:
        """Updates the weights from one batch's inputs, encoded targets and weights."""
        return steps.train_step(self, data)

    def fit(
        self,
        x: Inputs,
        y: Labels | None = None,
        *,
        epochs: int | None = None,
        patience: int | Literal["auto"] | None = "auto",
        batch_size: int | None = None,
        shuffle: bool = True,
        validation_split: float | None = None,
        validation_data: tuple[Any, ...] | Inputs | None = None,
        groups: Groups = None,
        class_weight: ClassWeight = None,
        sample_weight: Weights = None,
        calibrate: bool = True,
        fanout: Fanout = None,
        checkpoint: PathLike | None = None,
        callbacks: Callbacks = None,
        initial_epoch: int = 0,
        verbose: int | str = "auto",
    ) -> keras.callbacks.History:
        """Trains, stops early, and calibrates. A later call goes on from what was learned.

        Args:
            x: The examples. For nodes, the graph, whose `train_mask` says which to learn from.
            y: One label or target an example. Graphs may hold their own.
            epochs: The most passes over the examples. Each model has its own default.
            patience: Stop after this many epochs without a lower validation loss, and keep the
                best weights. None, or no validation data, trains for all `epochs`.
            batch_size: Examples in a step. Nodes take one step an epoch unless there is a `fanout`.
            shuffle: Whether each epoch has another order.
            validation_split: The share to hold out, the same in every call, with copies of an
                example on one side. By default a tenth, and for a regression up to a fifth.
            validation_data: `(x, y)` or `(x, y, weights)`, or graphs with their own labels. Like a
                graph's `validation_mask`, it takes the place of `validation_split`.
            groups: One value an example, such as its customer. Each stays on one side when
                examples are held out.
            class_weight: Weights by class name, or `"balanced"`.
            sample_weight: One weight an example. All weights count in the loss and the metrics,
                in validation and in calibration.
            calibrate: Whether held-out examples set the probabilities, thresholds and intervals.
                If they are few, a first `fit` trains up to three more times to have enough.
            fanout: For nodes: how many neighbours to sample in each hop, or a list, nearest first.
            checkpoint: A file in which to keep the state of training. The same job goes on from it.
            callbacks, initial_epoch, verbose: As in Keras.

        Returns:
            The `History`. Its figures are the network's own, before calibration.

        Raises:
            ValueError: If a label is unknown or missing, if the lengths differ, or if `checkpoint`
                belongs to another job that has not finished.

        Example:
            >>> table, labels = gx.datasets.load("wine").train
            >>> model = gx.models.TableClassifier.from_data(table, labels)
            >>> history = model.fit(table, labels, epochs=2, verbose=0)
            >>> sorted(history.history)
            ['accuracy', 'loss', 'val_accuracy', 'val_loss']
        """
        recipe = self.recipe
        share = recipe.validation_split if validation_split is None else validation_split
        split = split_for_training(
            self, (x, y, sample_weight), class_weight, validation_data, share, groups
        )
        if verbose and not self.calibration.rule()["steps"] and self.schema.summary():
            print(self.schema.summary())
        size = _checked_size(batch_size) or recipe.batch_size
        fitting = self.fitting(split, Batching(size, shuffle, fanout, agreed_rng(self)))
        usual_epochs, usual_patience = fitting.usual_schedule()
        epochs = usual_epochs if epochs is None else epochs
        patience = usual_patience if patience == "auto" else patience
        fitting.run(
            Schedule(epochs, patience, callbacks, initial_epoch, verbose), checkpoint, calibrate
        )
        return self.history

    def evaluate(
        self,
        x: Inputs,
        y: Labels | None = None,
        *,
        split: str = "test",
        batch_size: int | None = None,
        sample_weight: Weights = None,
        return_dict: bool = False,
        callbacks: Callbacks = None,
        verbose: int | str = 0,
    ) -> list[float] | Figures | float:
        """The compiled loss and metrics of what `predict` gives.

        Args:
            x, y, sample_weight: As for `fit`.
            split: For nodes: `"train"`, `"validation"` or `"test"`, which may also be passed in
                place of `y`. A graph with no masks is evaluated on all its labelled nodes.
            batch_size: As for `predict`.
            return_dict, callbacks, verbose: As in Keras.

        Returns:
            The loss, and then the accuracy of the most probable class, a multi-label model's AUC,
            or a regressor's RMSE. Both are weighted means.

        Raises:
            ValueError: If a label is unknown, or if there is no example.

        Example:
            >>> data = gx.datasets.load("wine")
            >>> model = gx.models.TableClassifier.from_data(*data.train)
            >>> loss, accuracy = model.evaluate(*data.test)
        """
        feed = self.feed(x)
        labels, split = (None, y) if isinstance(y, str) else (y, split)
        examples = labelled(self.task, feed, labels, split, sample_weight)
        outputs = self.outputs_for(feed, _checked_size(batch_size))[examples.rows]
        hooks = keras.callbacks.CallbackList(
            callbacks, add_progbar=verbose != 0, model=self, verbose=verbose, epochs=1, steps=1
        )
        hooks.on_test_begin()
        figures = score(self, self._steps, outputs, examples, hooks)
        hooks.on_test_end(figures)
        return _as_keras_does(figures, return_dict)

    def outputs_for(self, feed: Feed, batch_size: int | None = None) -> np.ndarray:
        """The `calibrated_outputs` for every row of a feed."""
        found = feed.all_batches(batch_size, verbose=False)
        if isinstance(found, np.ndarray):
            raw = found[:, None]
        else:
            raw = self._steps.outputs(found, len(feed))
        return np.asarray(calibrated(raw.swapaxes(0, 1), self.calibration.rule()))

    def predict(
        self,
        x: Inputs,
        *,
        batch_size: int | None = None,
        client: Client | None = None,
        verbose: int | str = 0,
    ) -> np.ndarray | list[np.ndarray]:
        """The prediction for each example, which depends on no other.

        Args:
            x: The examples.
            batch_size: How many to run at once. For nodes it means going layer by layer, which
                a large graph does by itself. The result is the same.
            client: A Dask client, whose workers then read and predict.
            verbose: Whether to show a progress bar.

        Returns:
            A classifier's calibrated probabilities, with a column for each of `class_names`. A
            regressor's values, `(n,)` or for several targets `(n, k)`. For the nodes of several
            graphs, a list of such arrays.

        Raises:
            ValueError: If a column or feature that training had is absent, or of another kind.

        Example:
            >>> table, labels = gx.datasets.load("wine").train
            >>> gx.models.TableClassifier.from_data(table, labels).predict(table[:5]).shape
            (5, 3)
        """
        x = list(x) if isinstance(x, Iterator) else x
        predictions = self.predict_rows(x, batch_size=batch_size, client=client, verbose=verbose)
        return self.schema.arrange(self.task.shaped(predictions), x)

    def predict_rows(
        self,
        x: Inputs,
        *,
        batch_size: int | None = None,
        client: Client | None = None,
        verbose: int | str = 0,
    ) -> np.ndarray:
        """Returns the predictions as one `(examples, outputs)` array, for any task and input."""
        if client is not None and len(items := self.schema.divisible(x)):
            work = partial(Model.predict_rows, batch_size=batch_size)
            return np.concatenate(cluster.with_model(client, self, work, items))
        feed = self.feed(x)
        batches = feed.all_batches(_checked_size(batch_size), bool(verbose))
        if isinstance(batches, np.ndarray):
            return self.task.predictions(self.calibration([batches])).numpy()
        return self._steps.predictions(batches, len(feed), bool(verbose))

    def train_on_batch(
        self,
        x: Inputs,
        y: Labels | None = None,
        sample_weight: Weights = None,
        class_weight: ClassWeight = None,
        return_dict: bool = False,
    ) -> list[float] | Figures | float:
        """Takes one training step on raw examples, as in Keras. It calibrates nothing.

        Texts that are too long to share one batch take several steps.
        """
        examples = labelled(self.task, self.feed(x), y, "train", sample_weight, class_weight)
        batches = examples.feed.single_batch(examples.rows)
        epochs = Epochs(self, self._steps, batches, examples.targets, examples.weights)
        self.stop_training = False
        return _as_keras_does(epochs.run_one(keras.callbacks.CallbackList()), return_dict)

    def test_on_batch(
        self,
        x: Inputs,
        y: Labels | None = None,
        sample_weight: Weights = None,
        return_dict: bool = False,
    ) -> list[float] | Figures | float:
        """Calls `evaluate`. Keras expects a method of this name."""
        return self.evaluate(x, y, sample_weight=sample_weight, return_dict=return_dict)

    def predict_on_batch(self, x: Inputs) -> np.ndarray | list[np.ndarray]:
        """Calls `predict`. Keras expects a method of this name."""
        return self.predict(x)

    def save(self, filepath: PathLike, overwrite: bool = True, **kwargs: Any) -> None:
        """Writes a `.keras` file as Keras does, but an earlier one stays whole if that fails."""
        self._write(partial(super().save, **kwargs), filepath, overwrite)

    def save_weights(
        self, filepath: PathLike, overwrite: bool = True, max_shard_size: float | None = None
    ) -> None:
        """Writes the weights. If that fails, an earlier file stays whole, but shards may not."""
        if max_shard_size is None:
            self._write(super().save_weights, filepath, overwrite)
        else:
            super().save_weights(filepath, overwrite, max_shard_size)

    def load_weights(self, filepath: PathLike, skip_mismatch: bool = False, **kwargs: Any) -> None:
        """Reads weights as Keras does, also those that an earlier release saved."""
        self._may_read_format_1 = True
        super().load_weights(filepath, skip_mismatch, **kwargs)

    def _write(self, save: Callable[[PathLike], None], path: PathLike, overwrite: bool) -> None:
        if not overwrite and os.path.lexists(path):
            raise FileExistsError(f"{path} exists, and overwrite=False.")
        if self.before_saving is not None:
            self.before_saving()
        with staged(path) as draft:
            save(draft)

    def identity(self) -> Any:
        """Plain values that tell this model and its optimizer from others, whatever its weights."""
        return [_without_names(self.get_config()), self._optimizer_settings]

    def get_config(self) -> dict[str, Any]:
        """Plain values from which `from_config` makes this model again, without its weights."""
        return {
            "format_version": FORMAT_VERSION,
            "task": self.task.get_config(),
            "schema": self.schema.get_config(),
            "settings": json.loads(self._settings),
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """The model of a config in this format or an earlier one. A later one is refused."""
        if (version := config["format_version"]) > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, but this kerasgx reads formats up to "
                f"{FORMAT_VERSION}. Upgrade kerasgx."
            )
        config = migration.upgraded(config) if version == 1 else config
        model = cls(
            task_from_config(config["task"]),
            cls.schema_from_config(config["schema"]),
            **config["settings"],
            **{key: config[key] for key in ("name", "trainable", "dtype")},
        )
        model._may_read_format_1 = version == 1
        return model

    @classmethod
    def schema_from_config(cls, config: dict[str, Any]) -> Schema:
        """The schema that a saved model of this class has."""
        return cls.schema_class.from_config(config)

    def load_own_variables(self, store: Any) -> None:
        """Points Keras to where format 1 stored each layer. Keras calls this before loading any."""
        if self._may_read_format_1 and migration.is_of_format_1(store):
            migration.read_weights_of_format_1(self, store)
        self._may_read_format_1 = False


def _checked_size(batch_size: int | None) -> int | None:
    if batch_size is not None:
        check_count("batch_size", batch_size)
    return batch_size


def _as_keras_does(figures: Figures, return_dict: bool) -> list[float] | Figures | float:
    if return_dict:
        return figures
    return list(figures.values()) if len(figures) > 1 else figures["loss"]


def _without_names(config: Any) -> Any:
    """Drops each `name` from a config, as Keras numbers names by how many a process has made."""
    if not isinstance(config, dict):
        return config
    return {key: _without_names(value) for key, value in config.items() if key != "name"}
