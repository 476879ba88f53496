"""Looking strings up inside a model's graph, so that an exported model does it too."""

from collections.abc import Sequence
from functools import cached_property

import tensorflow as tf


class StringIds:
    """Ids from 1; every other string, padding included, gives 0."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.strings = strings

    @cached_property
    def table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            keys = tf.constant(list(self.strings), "string")
            values = tf.range(1, len(self.strings) + 1)
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0)

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        return self.table.lookup(strings) if self.strings else tf.zeros_like(strings, "int32")
