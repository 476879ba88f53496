"""One step of training, scoring or predicting, and how it is traced."""

from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx import interrupts, progress
from kerasgx.feeds.feed import Batch, Batches, rows_of
from kerasgx.pretrained.precision import training_precision
from kerasgx.threads import map_ahead
from kerasgx.tracing import Traced
from kerasgx.training.compiling import Frugal, expect
from kerasgx.training.replicas import clipped_as_a_whole, is_replicated, on_replicas, share_weight
from kerasgx.training.trainable import Trainable

Step = tuple[Any, Any, Any]
"""The inputs, targets and weights of one batch."""
Logs = dict[str, tf.Tensor]


def train_step(model: Trainable, step: Step) -> Logs:
    """Updates the weights once."""
    inputs, targets, weights = step
    with tf.GradientTape() as tape:
        encoded = model.encoder(inputs, training=True)
        outputs, penalty = model.recipe.objective(model, encoded, targets, tape)
        scored = model.task.for_loss(*_by_member(targets, outputs, weights))
        loss = model.compute_loss(None, *scored, training=True)
        loss += penalty / model.distribute_strategy.num_replicas_in_sync
        scaled = model.optimizer.scale_loss(loss * share_weight(weights))
    variables = model.trainable_weights
    gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
    gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
    model.optimizer.apply(clipped_as_a_whole(gradients, model.optimizer.global_clipnorm), variables)
    return _logs(model, loss, (mean_of_members(outputs), targets, weights))


def mean_of_members(outputs: tf.Tensor) -> tf.Tensor:
    """Averages an ensemble's `(examples, members, outputs)`. Other outputs stay as they are."""
    return tf.reduce_mean(outputs, axis=1) if outputs.shape.rank == 3 else outputs


def _by_member(targets: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor) -> Step:
    """A row for each example and member, so that each member has its own loss."""
    if outputs.shape.rank != 3:
        return targets, outputs, weights
    _, members, width = outputs.shape
    targets, weights = (tf.repeat(x, members, axis=0) for x in (targets, weights))
    return targets, tf.reshape(outputs, (-1, width)), weights


def score_step(model: Trainable, step: Step) -> Logs:
    """Updates the loss and metrics, for a step that holds outputs in place of inputs."""
    outputs, targets, weights = step
    scored = model.task.for_loss(targets, outputs, weights)
    loss = model.compute_loss(None, *scored, training=False)
    if not model.recipe.validate_penalty:
        loss -= sum(model.losses) / model.distribute_strategy.num_replicas_in_sync
    return _logs(model, loss, step)


def _logs(model: Trainable, loss: tf.Tensor, step: Step) -> Logs:
    outputs, targets, weights = step
    tracker = next(metric for metric in model.metrics if metric.name == "loss")
    tracker.update_state(loss * model.distribute_strategy.num_replicas_in_sync, tf.size(weights))
    return model.compute_metrics(None, *model.task.for_metrics(targets, outputs, weights))


class Steps:
    """A model's steps as TensorFlow graphs. Each is traced when it is first needed, and kept."""

    def __init__(self, model: Trainable) -> None:
        self._model = model
        self._graphs: dict[Any, Callable[..., Any]] = {}

    def outputs(self, batches: Batches, count: int, times: int = 1) -> np.ndarray:
        """`(count, parts, outputs)`: the raw outputs for batches that cover `count` rows.

        Args:
            times: How often these batches are likely to be run, which decides on compiling.
        """
        shape = (count, self._model.calibration.num_parts, len(self._model.task.names))
        return self._fill(np.zeros(shape, np.float32), "parts", batches, False, times)

    def predictions(self, batches: Batches, count: int, verbose: bool = False) -> np.ndarray:
        """`(count, outputs)`: the probabilities or values for batches that cover `count` rows."""
        task = self._model.task
        return self._fill(
            np.zeros((count, len(task.names)), task.dtype), "predictions", batches, verbose
        )

    def _fill(
        self, rows: np.ndarray, name: str, batches: Batches, verbose: bool, times: int = 1
    ) -> np.ndarray:
        model = self._model

        def forward(inputs: Any) -> dict[str, tf.Tensor]:
            # One graph gives both, so that `predict` can use what validation has traced.
            parts = model.parts(model.encoder(inputs, training=False))
            predictions = model.task.predictions(model.calibration(parts))
            return {"parts": tf.stack(parts, axis=1), "predictions": predictions}

        function = self._traced("forward", forward, batches.spec, batches.same_size)
        expect(function, times * len(batches))
        with progress.bar("Predicting", len(rows), verbose) as update:
            return _filled(rows, lambda inputs: function(inputs)[name], batches, update)

    def rows(
        self, name: str, function: Callable[[Any], tf.Tensor], batches: Batches, rows: np.ndarray
    ) -> np.ndarray:
        """Fills `rows` with what a function gives for each batch. It is traced under this name."""
        return _filled(rows, self._traced(name, function, batches.spec), batches, lambda **_: None)

    def vectors(self, batches: Batches, count: int, update: Callable[..., None]) -> np.ndarray:
        """What a pretrained network's last layer takes, found in the precision of training."""
        model = self._model

        def read(inputs: Any) -> tf.Tensor:
            encoded = model.encoder(inputs, training=True)
            return model.network.vectors(encoded, precision=training_precision())

        rows = np.zeros((count, model.network.size), np.float32)
        return _filled(rows, self._traced("vectors", read, batches.spec), batches, update)

    def trainer(self, batches: Batches, targets: np.ndarray) -> Callable[[Step], Logs]:
        """Returns the model's `train_step`, traced for these batches and this type of target."""
        if is_replicated(self._model) and batches.spec is None:
            raise ValueError(
                "Under tf.distribute, a model of nodes needs `fit(graph, fanout=...)`, and a model "
                "of links cannot be trained."
            )
        spec = batches.spec and _step_spec(batches.spec, targets)
        self._build(targets)
        model, rows = self._model, len(targets) / max(len(batches), 1)
        # The nodes of one graph share their work, and the size of its input shows that.
        products = rows * model.count_params() if spec else 0
        return self._traced(
            "train", model.train_step, spec, batches.same_size, batches.share, products
        )

    def scorer(self, targets: np.ndarray) -> Callable[[Step], Logs]:
        """Returns `score_step`, traced for this shape and type of target."""
        spec = _step_spec(tf.TensorSpec((None, len(self._model.task.names))), targets)
        self._build(targets)
        return self._traced("score", partial(score_step, self._model), spec, share=rows_of)

    def _build(self, targets: np.ndarray) -> None:
        """Makes the variables of the metrics and the optimizer before any step is traced.

        A step that made variables would be traced twice, and could not run on replicas.
        """
        model = self._model
        if not model.compiled:
            raise ValueError("You must call `compile()` before using the model.")
        with model.distribute_strategy.scope():
            for metric in model.metrics:
                if not getattr(metric, "built", True):
                    outputs = tf.zeros((1, len(model.task.names)))
                    scored = model.task.for_metrics(tf.constant(targets[:1]), outputs, tf.ones(1))
                    metric.build(*scored[:2])
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)

    def _traced(
        self,
        name: str,
        function: Callable[[Any], Any],
        spec: Any,
        same_size: bool = False,
        share: Callable[[Any, np.ndarray], Any] | None = None,
        products: float = 0,
    ) -> Callable[[Any], Any]:
        """Returns `function` as a graph, which is traced once and kept under `name`.

        With `share`, it runs on all replicas of the model's strategy.
        """
        model = self._model
        # A table with text columns has two kinds of batch: with the texts, and without.
        fields = tuple(spec) if isinstance(spec, dict) else spec is None
        key = (name, fields, same_size, model.jit_compile, model.run_eagerly)
        if key not in self._graphs:
            if share is not None and is_replicated(model):
                self._graphs[key] = on_replicas(model, function, spec, share)
            elif model.run_eagerly:
                self._graphs[key] = lambda x: function(tf.nest.map_structure(tf.constant, x))
            elif (spec is None or same_size) and model.jit_compile == "auto":
                self._graphs[key] = Frugal(function, spec, products)
            elif spec is None or (same_size and model.jit_compile):
                self._graphs[key] = Traced(function, jit_compile=model.jit_compile)
            else:
                self._graphs[key] = Traced(function, spec)
        return self._graphs[key]


def _filled(
    rows: np.ndarray, function: Callable[[Any], Any], batches: Batches, update: Callable[..., None]
) -> np.ndarray:
    def answered(batch: Batch) -> tuple[np.ndarray, Any]:
        return batch[0], function(batch[1])

    # The first call traces, so it runs alone. Batches of one size then run two at a time.
    waiting = iter(batches)
    first = map(answered, islice(waiting, 1))
    rest = map_ahead(answered, waiting, 2) if batches.same_size else map(answered, waiting)
    for positions, answers in chain(first, rest):
        interrupts.check()
        # A batch that is filled up to its size has more answers than rows.
        rows[positions] = np.asarray(answers)[: len(positions)]
        update(advance=len(positions))
    return rows


def _step_spec(inputs: Any, targets: np.ndarray) -> Step:
    return inputs, tf.TensorSpec((None, *targets.shape[1:]), targets.dtype), tf.TensorSpec([None])
