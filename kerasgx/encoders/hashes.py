"""Large sets of strings as sorted 63-bit hashes, which are saved and served as plain weights."""

import tensorflow as tf


def hashed(strings: tf.Tensor) -> tf.Tensor:
    """Hashes strings in a way that is the same on every machine and version of TensorFlow."""
    return tf.strings.to_hash_bucket_fast(strings, 2**63 - 1)


def find(sorted_hashes: tf.Tensor, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns a position in `sorted_hashes` for each of `hashes`, and whether it is there."""
    positions = tf.minimum(tf.searchsorted(sorted_hashes, hashes), tf.size(sorted_hashes) - 1)
    return positions, tf.gather(sorted_hashes, positions) == hashes
