"""Adversarial training for text (Miyato et al., 2017)."""

from collections.abc import Callable

import tensorflow as tf
from keras import ops

from kerasgx.layers.neighbours import Tensor

_TEXT = (1, 2)


def worst_step(logits_of: Callable[[Tensor], Tensor], features: Tensor, labels: Tensor) -> Tensor:
    """The move of `(B, T, F)` features that hurts most; for each text, up to one token's length."""
    start = ops.stop_gradient(features)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(start)
        logits = logits_of(start)
        loss = ops.sparse_categorical_crossentropy(labels, logits, True)
    # The step grows with how well a text is already known. At full size from the start, it can
    # outweigh a weak signal, and the model then learns nothing.
    chance = 1 / logits.shape[-1]
    known = ops.relu(ops.exp(-loss) - chance)[:, None, None] / (1 - chance)
    gradient = ops.cast(tf.convert_to_tensor(tape.gradient(loss, start)), "float32")
    # A text that is classified with certainty has a gradient too small to square.
    gradient /= ops.max(ops.abs(gradient), _TEXT, keepdims=True) + 1e-30
    # A share of the whole text's length could erase a long text's one telling word.
    squares = ops.sum(ops.square(ops.cast(start, "float32")), axis=-1, keepdims=True)
    tokens = ops.sum(ops.cast(squares > 0, "float32"), _TEXT, keepdims=True)
    length = ops.sqrt(ops.sum(squares, _TEXT, keepdims=True) / ops.maximum(tokens, 1))
    return ops.cast(known * length * tf.math.l2_normalize(gradient, _TEXT), start.dtype)
