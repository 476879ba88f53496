"""Looking strings up inside a model's graph, so that an exported model does it too."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import tensorflow as tf


class StringIds:
    """Ids from 1; every other string, padding included, gives 0."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = ids

    @classmethod
    def counting(cls, entries: Sequence[str]) -> "StringIds":
        return cls({entry: position + 1 for position, entry in enumerate(entries)})

    @cached_property
    def table(self) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            keys = tf.constant(list(self.ids), "string")
            values = tf.constant(list(self.ids.values()), "int32")
            return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 0)

    def __call__(self, strings: tf.Tensor) -> tf.Tensor:
        return self.table.lookup(strings) if self.ids else tf.zeros_like(strings, "int32")
