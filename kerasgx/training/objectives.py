"""What a training step runs: the plain network, or the network with a regulariser around it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from keras import ops

Objective = Callable[[Any, Any, tf.Tensor, tf.GradientTape], tuple[tf.Tensor, tf.Tensor | float]]
"""(model, encoded inputs, targets, the open tape) -> the outputs, and a term to add to the loss."""

# The axes of one text's tokens and features.
_TEXT_AXES = (1, 2)
_SHARPNESS = 2


def plain(model: Any, encoded: Any, targets: tf.Tensor, tape: tf.GradientTape) -> Any:
    """One pass of the network, with dropout."""
    return model.network(encoded=encoded, training=True), 0.0


@dataclass(frozen=True)
class Adversarial:
    """Moves each text's features in the direction that hurts most (Miyato et al., 2017)."""

    size: float
    """The largest move, as a share of one token's length."""

    def __call__(self, model: Any, encoded: Any, targets: tf.Tensor, tape: tf.GradientTape) -> Any:
        with tape.stop_recording():
            move = self.size * _worst_move(model, encoded, targets)
        return plain(model, encoded | {"features": encoded["features"] + move}, targets, tape)


def _worst_move(model: Any, encoded: Any, targets: tf.Tensor) -> tf.Tensor:
    start = ops.stop_gradient(encoded["features"])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(start)
        outputs = model.network(encoded=encoded | {"features": start}, training=False)
        loss, known = model.task.mastery(targets, outputs)
    gradient = ops.cast(tf.convert_to_tensor(tape.gradient(loss, start)), "float32")
    # A text that is classified with certainty has a gradient too small to square.
    gradient /= ops.max(ops.abs(gradient), _TEXT_AXES, keepdims=True) + 1e-30
    # A share of the whole text's length could erase a long text's one telling word.
    squares = ops.sum(ops.square(ops.cast(start, "float32")), axis=-1, keepdims=True)
    tokens = ops.sum(ops.cast(squares > 0, "float32"), _TEXT_AXES, keepdims=True)
    length = ops.sqrt(ops.sum(squares, _TEXT_AXES, keepdims=True) / ops.maximum(tokens, 1))
    # The move grows with how well a text is already known. At full size from the start, it can
    # outweigh a weak signal, and the model then learns nothing.
    move = known[:, None, None] * length * tf.math.l2_normalize(gradient, _TEXT_AXES)
    return ops.cast(move, start.dtype)


@dataclass(frozen=True)
class Consistency:
    """Makes two dropout passes agree on the classes of all nodes (Feng et al., 2020)."""

    weight: float

    def __call__(self, model: Any, encoded: Any, targets: tf.Tensor, tape: tf.GradientTape) -> Any:
        everywhere = replace(encoded, rows=None)
        outputs = [model.network(encoded=everywhere, training=True) for _ in range(2)]
        passes = model.task.predictions(ops.stack(outputs))
        goal = ops.stop_gradient(ops.mean(passes, axis=0)) ** _SHARPNESS
        goal /= ops.sum(goal, axis=-1, keepdims=True)
        disagreement = ops.mean(ops.sum(ops.square(passes - goal), axis=-1))
        return tf.gather(outputs[0], encoded.rows), self.weight * disagreement
