"""Large sets of strings as sorted 63-bit hashes, which are saved and served as plain weights."""

import tensorflow as tf


def hashed(strings: tf.Tensor) -> tf.Tensor:
    """The same on every machine and in every version of TensorFlow."""
    return tf.strings.to_hash_bucket_fast(strings, 2**63 - 1)


def find(sorted_hashes: tf.Tensor, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """(a position for each of `hashes`, whether it really stands there)."""
    positions = tf.minimum(tf.searchsorted(sorted_hashes, hashes), tf.size(sorted_hashes) - 1)
    return positions, tf.gather(sorted_hashes, positions) == hashes
