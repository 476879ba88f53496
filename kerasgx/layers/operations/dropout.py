"""Dropout that is cheap under XLA, whose own random numbers can take most of a step on a CPU."""

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.internals import under_xla
from kerasgx.layers.operations.neighbours import Tensor


def draw_key(seed: keras.random.SeedGenerator) -> Tensor:
    return tf.random.stateless_uniform([2], ops.cast(seed.next(), "int32"), None, None, "uint32")


def drop_by_position(x: Tensor, positions: Tensor, rate: float, key: Tensor) -> Tensor:
    """Drops values of `x` by a keyed hash of their positions (MurmurHash3's final mix)."""
    bits = tf.bitwise.bitwise_xor(tf.cast(positions, "uint32") * 0x9E3779B1 + key[0], key[1])
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return ops.where(bits >= int(rate * 2**32), x * (1 / (1 - rate)), 0)


def dropout(x: Tensor, rate: float, seed: keras.random.SeedGenerator) -> Tensor:
    if not under_xla():
        return keras.random.dropout(x, rate, seed=seed)
    # Counting from the key keeps the compiler from storing every position as a constant.
    key = draw_key(seed)
    positions = key[1]
    for size in tf.unstack(tf.shape(x)):
        indices = tf.cast(tf.range(size), "uint32")
        positions = positions[..., None] * tf.cast(size, "uint32") + indices
    return drop_by_position(x, positions, rate, key)
