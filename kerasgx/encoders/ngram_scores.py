"""A linear model of n-grams, as a score for each token and output."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from kerasgx.encoders.hashes import find, hashed
from kerasgx.layers.operations.neighbours import Tensor
from kerasgx.schema import Arrays
from kerasgx.tracing import Traced

MAX_NGRAMS = 250_000
_WORDS = tf.TensorSpec(None, "string")


def _occurrences(words: Tensor, unspaced: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Finds each word, pair of words and run of characters within a word.

    The padded `words` are `(B, T)`, or `(B, columns, T)` where each column has n-grams of its own.

    Returns their hashes, their examples, and the flat positions of their first and last tokens.
    """
    length = tf.shape(words)[-1]
    flat = tf.reshape(words, [-1])
    real = tf.cast(tf.where(tf.not_equal(flat, ""))[:, 0], "int32")
    distinct, kinds = tf.unique(tf.gather(flat, real))
    edged = distinct if unspaced else tf.strings.join(["<", distinct, ">"])
    characters = tf.strings.unicode_split(edged, "UTF-8")
    runs = tf.strings.ngrams(characters, (1, 2) if unspaced else (3, 4), separator="")
    runs = tf.gather(runs.with_values(hashed("c" + runs.values)), kinds)
    run_at = tf.gather(real, runs.value_rowids())
    second = tf.boolean_mask(real, real % length > 0)
    pairs = tf.strings.join([tf.gather(flat, second - 1), tf.gather(flat, second)], "\t")
    keys = [tf.gather(hashed("w" + distinct), kinds), runs.values, hashed("p" + pairs)]
    firsts, lasts = (tf.concat([real, run_at, end], 0) for end in (second - 1, second))
    num_columns = tf.cast(tf.reduce_prod(tf.shape(words)[1:-1]), "int64")
    texts = tf.cast(firsts // length, "int64")
    return tf.concat(keys, 0) + texts % num_columns, texts // num_columns, firsts, lasts


@cache
def _traced_occurrences(unspaced: bool) -> Any:
    def once_a_text(words: Tensor) -> Tensor:
        keys, texts, *_ = _occurrences(words, unspaced)
        distinct, kinds = tf.unique(keys, "int64")
        count = tf.size(distinct, "int64")
        return tf.gather(distinct, tf.unique(texts * count + kinds)[0] % count)

    return Traced(once_a_text, _WORDS)


def common_ngrams(batches: Iterable[np.ndarray], unspaced: bool, min_texts: int) -> np.ndarray:
    """Gives the sorted hashes of the commonest n-grams that at least `min_texts` texts have."""
    found = [_traced_occurrences(unspaced)(words).numpy() for words in batches]
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    keys, counts = keys[counts >= min_texts], counts[counts >= min_texts]
    return np.sort(keys[np.argsort(-counts, kind="stable")[:MAX_NGRAMS]])


class NgramWeights(NamedTuple):
    """A solved linear model.

    A text's features are `scale` for the n-grams that it has, normalised to a length of 1.
    """

    scale: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    num_texts: float
    """How many texts it has learned from."""


class NgramScores(keras.layers.Layer):
    """A linear model of which n-grams a text has. A solver sets its weights; gradients do not.

    It takes `(B, T)` words or `(B, columns, T)`, and adds an axis: the model's outputs less its
    bias, shared out among the tokens that the n-grams cover.

    The weights in use have learned from the held-out texts too. A second set has not, so that a
    later `fit` can go on from it and still be validated fairly.

    Args:
        unspaced: Whether the language is written without spaces, and so takes shorter runs of
            characters.
    """

    def __init__(self, num_ngrams: int, num_outputs: int, unspaced: bool) -> None:
        super().__init__(dtype="float32")
        self.unspaced = unspaced
        fixed = {"initializer": "zeros", "trainable": False}
        shapes = {
            "scale": (num_ngrams,),
            "kernel": (num_ngrams, num_outputs),
            "bias": (num_outputs,),
        }
        self.keys = self.add_weight((num_ngrams,), dtype="int64", name="keys", **fixed)
        self.scale, self.kernel, self.bias = (
            self.add_weight(shape, name=name, **fixed) for name, shape in shapes.items()
        )
        self._kept = [
            self.add_weight(shape, name=f"kept_{name}", **fixed)
            for name, shape in (shapes | {"num_texts": ()}).items()
        ]
        self._cells = Traced(lambda words: tf.unique(self._known(words)[0])[0], _WORDS)

    def use(self, solved: NgramWeights) -> None:
        """Answers with these weights from now on."""
        for weight, value in zip((self.scale, self.kernel, self.bias), solved, strict=False):
            weight.assign(np.asarray(value, np.float32))

    def keep(self, solved: NgramWeights) -> None:
        """Stores the weights that a later `fit` goes on from."""
        for weight, value in zip(self._kept, solved, strict=True):
            weight.assign(np.asarray(value, np.float32))

    def kept(self) -> NgramWeights:
        """Returns the weights that `keep` stored, which are zeros before the first `fit`."""
        return NgramWeights(*(weight.numpy() for weight in self._kept))

    def presence(self, batches: Iterable[tuple[np.ndarray, Arrays]]) -> sparse.csr_array:
        """`(texts, n-grams)`: 1 where a text has an n-gram, from batches with their positions."""
        size, blocks, order = self.keys.shape[0], [], []
        for positions, batch in batches:
            cells = np.divmod(self._cells(batch["words"]).numpy(), size)
            at = tuple(axis.astype(np.int32) for axis in cells)
            blocks.append(sparse.csr_array((np.ones(len(at[0]), bool), at), (len(positions), size)))
            order.append(positions)
        return sparse.vstack(blocks, "csr")[np.argsort(np.concatenate(order))]

    def _known(self, words: Tensor) -> list[Tensor]:
        """Finds the known n-grams: cells of a (texts, n-grams) table, and first and last tokens."""
        keys, texts, firsts, lasts = _occurrences(words, self.unspaced)
        distinct, kinds = tf.unique(keys)
        ids, found = (tf.gather(part, kinds) for part in find(self.keys.value, distinct))
        cells, known = texts * self.keys.shape[0] + tf.cast(ids, "int64"), tf.where(found)[:, 0]
        return [tf.gather(values, known) for values in (cells, firsts, lasts)]

    def call(self, words: Tensor) -> Tensor:
        size, num_outputs = self.kernel.shape
        cells, firsts, lasts = self._known(words)
        cells, kinds, counts = tf.unique_with_counts(cells)
        texts, ids = cells // size, cells % size
        values = tf.gather(self.scale.value, ids)
        squares = tf.math.unsorted_segment_sum(values**2, texts, tf.shape(words)[0])
        shares = tf.sqrt(tf.gather(squares, texts)) * tf.cast(2 * counts, "float32")
        halves = tf.math.divide_no_nan(values, shares)[:, None] * tf.gather(self.kernel.value, ids)
        halves = tf.gather(halves, kinds)
        scores = sum(
            tf.math.unsorted_segment_sum(halves, at, tf.size(words)) for at in (firsts, lasts)
        )
        return tf.reshape(scores, (*tf.unstack(tf.shape(words)), num_outputs))
