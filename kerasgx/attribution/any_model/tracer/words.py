"""The words that a `TextVectorization` finds, and what it makes of their gates."""

from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model.tracer.lineage import Spread
from kerasgx.layers.internals import split_words, text_rules, token_ids


def words_in(layer: keras.Layer, texts: tf.Tensor) -> tf.RaggedTensor:
    """One row of standardised words for each text."""
    words = split_words(layer, texts)
    return words if isinstance(words, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(words)


def words_read(config: dict[str, Any]) -> int | None:
    """How many of a text's words the layer with this config reads, or None for all."""
    return None if config["ngrams"] else config["output_sequence_length"]


def is_known(layer: keras.Layer, words: tf.Tensor, gives_ids: bool) -> tf.Tensor:
    """Whether the vocabulary has each word. As ids, it lists padding before the unknown word."""
    if 1 not in (text_rules(layer)[2] or [1]):
        return tf.ones_like(words, "bool")
    unknown_id = 1 if gives_ids else 0
    return token_ids(layer, words) != unknown_id


def output_gates(
    layer: keras.Layer, texts: tf.Tensor, gates: tf.Tensor, output: tf.Tensor, gives_ids: bool
) -> Spread:
    """The gate of each id or count in `output`, from `(texts, words)` gates.

    An n-gram has the mean of its words' gates, and a count that of the tokens that it counts.
    Gates of width 1 are for whole texts.
    """
    words, widths = words_in(layer, texts), text_rules(layer)[2] or [1]
    lengths = words.row_lengths()[:, None]
    places = tf.range(tf.reduce_max(tf.pad(lengths, [(0, 1), (0, 0)])))
    last = tf.shape(gates, "int64")[1] - 1
    # Words that the layer cuts off have no gate, and any will do for them.
    means = [
        tf.add_n([tf.gather(gates, tf.minimum(places + i, last), axis=1) for i in range(n)]) / n
        for n in widths
    ]
    exists = tf.concat([places + n <= lengths for n in widths], axis=1)
    token_gates = tf.gather_nd(tf.concat(means, axis=1), tf.where(exists))
    tokens = tf.strings.ngrams(words, list(widths), " ")
    rows, count = tokens.value_rowids(), tf.size(output, "int64")
    if gives_ids:
        columns = tf.range(tf.size(rows, "int64")) - tf.gather(tokens.row_starts(), rows)
    else:
        columns = token_ids(layer, tokens.values)
    width = tf.shape(output, "int64")[1]
    slots = tf.where(columns < width, rows * width + columns, -1)
    sums = (
        tf.reshape(tf.math.unsorted_segment_sum(x, slots, count), tf.shape(output))
        for x in (token_gates, tf.ones_like(token_gates))
    )
    return Spread(*sums).evened()
