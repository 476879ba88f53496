"""Looking strings up inside a model's graph, so that an exported model does it too."""

from collections.abc import Sequence
from functools import cached_property

import tensorflow as tf


def _folded(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(tf.strings.strip(strings), "utf-8")


class StringIds:
    """Numbers `strings` from 1. Every other string, padding included, gives 0.

    Args:
        any_case: Whether a string that is not known may differ from one in case or outer spaces.
    """

    def __init__(self, strings: Sequence[str], any_case: bool = False) -> None:
        self.strings, self._any_case = strings, any_case

    @cached_property
    def table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            keys = tf.constant(list(self.strings), "string")
            values = tf.range(1, len(self.strings) + 1)
            if self._any_case:
                keys, places = tf.unique(tf.concat([keys, _folded(keys)], 0))
                # The first of equal keys counts, so a string as it stands beats a folded one.
                firsts = tf.math.unsorted_segment_min(tf.range(len(places)), places, len(keys))
                values = firsts % len(self.strings) + 1
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0)

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        if not self.strings:
            return tf.zeros_like(strings, "int32")
        ids = self.table.lookup(strings)
        if not self._any_case:
            return ids
        unknown = tf.where(ids == 0)
        folded = self.table.lookup(_folded(tf.gather_nd(strings, unknown)))
        return tf.tensor_scatter_nd_update(ids, unknown, folded)
