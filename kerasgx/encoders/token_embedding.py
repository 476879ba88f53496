"""Features for tokens."""

from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.encoders.hashes import find, hashed
from kerasgx.encoders.string_ids import StringIds
from kerasgx.layers.operations.neighbours import Tensor
from kerasgx.text.vectors import WordVectors
from kerasgx.text.vocabulary import KANJI_RANGE, Vocabulary

# Pretrained vectors of this length learn at about the pace of the embeddings beside them.
_VECTOR_LENGTH = 3.0
_KANJI_PER_WORD = 4
_HASHED_AT_ONCE = 20_000


class TokenEmbedding(keras.layers.Layer):
    """A word's projected pretrained vector, plus learned embeddings of the word and its kanji.

    It takes `(B, T)` strings. Padding (""), and whatever the vocabulary lacks, add nothing.
    """

    def __init__(self, vocabulary: Vocabulary, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.word_ids = StringIds(vocabulary.words)
        self.kanji_ids = StringIds(vocabulary.kanji)
        self.has_kanji, self.has_vectors = bool(vocabulary.kanji), vocabulary.num_vector_words > 0
        # Not zeros: no gradient passes a ReLU at zero, and a word may have nothing else.
        small = keras.initializers.RandomNormal(stddev=0.02) if self.has_vectors else "uniform"
        self.words = self.add_weight((len(vocabulary.words) + 1, units), small, name="words")
        if self.has_kanji:
            self.kanji = self.add_weight((len(vocabulary.kanji) + 1, units), "zeros", name="kanji")
        if self.has_vectors:
            shape, count = tuple(vocabulary.vectors_shape), (vocabulary.num_vector_words,)
            fixed = {"initializer": "zeros", "trainable": False, "autocast": False}
            self.vectors = self.add_weight(shape, name="vectors", **fixed)
            self.vector_keys = self.add_weight(count, dtype="int64", name="vector_keys", **fixed)
            self.vector_rows = self.add_weight(count, dtype="int64", name="vector_rows", **fixed)
            self.kernel = self.add_weight((shape[1], units), "glorot_uniform", name="kernel")

    def set_vectors(self, vectors: WordVectors) -> None:
        """Takes pretrained vectors, centred and of equal length. Rows of zeros stay zeros."""
        table = vectors.table
        known = table.any(axis=1, keepdims=True)
        centred = np.where(known, table - table.mean(axis=0, where=known), 0)
        lengths = np.linalg.norm(centred, axis=1, keepdims=True)
        self.vectors.assign(_VECTOR_LENGTH * centred / np.maximum(lengths, 1e-12))
        words, parts = vectors.words(), []
        # A few at a time: as strings, Japanese's half a million words would take 100 MB.
        while some := list(islice(words, _HASHED_AT_ONCE)):
            parts.append(hashed(tf.constant(some)))
        order = np.argsort(keys := np.concatenate(parts))
        self.vector_keys.assign(keys[order])
        self.vector_rows.assign(vectors.rows()[order])

    def call(self, words: Tensor) -> Tensor:
        def learned(table: keras.Variable, ids: Tensor) -> Tensor:
            return ops.where((ids > 0)[:, None], tf.gather(table.value, ids), 0)

        distinct, kinds = tf.unique(tf.reshape(words, [-1]))
        x = learned(self.words, self.word_ids(distinct))
        if self.has_kanji:
            only_kanji = tf.strings.regex_replace(distinct, f"[^{KANJI_RANGE}]+", "")
            # Each kanji is three bytes of UTF-8.
            starts = 3 * tf.range(_KANJI_PER_WORD) + tf.zeros_like(kinds[: tf.size(distinct), None])
            padded = tf.strings.join([only_kanji, " " * 3 * _KANJI_PER_WORD])
            repeated = tf.broadcast_to(padded[:, None], tf.shape(starts))
            ids = self.kanji_ids(tf.strings.substr(repeated, starts, 0 * starts + 3))
            rows = learned(self.kanji, tf.reshape(ids, [-1]))
            x += tf.reduce_sum(tf.reshape(rows, (-1, _KANJI_PER_WORD, x.shape[-1])), axis=1)
        if self.has_vectors:
            at, found = find(self.vector_keys.value, hashed(distinct))
            vectors = tf.gather(self.vectors.value, tf.gather(self.vector_rows.value, at))
            vectors *= tf.cast(found & (distinct != ""), vectors.dtype)[:, None]
            x += ops.matmul(ops.cast(vectors, x.dtype), self.kernel)
        return tf.gather(x, tf.reshape(kinds, tf.shape(words)))
