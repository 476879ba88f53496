"""A linear model of n-grams, as class scores for each token."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from kerasgx.layers.neighbours import Tensor
from kerasgx.models.hashes import find, hashed
from kerasgx.models.step_model import Step
from kerasgx.tracing import Traced

MAX_NGRAMS = 250_000
_WORDS = tf.TensorSpec((None, None), "string")


def _occurrences(words: Tensor, unspaced: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Each word, pair of words and run of characters within a word, in `(B, T)` padded words.

    Returns their hashes, and the flat positions of their first and last tokens.
    """

    flat = tf.reshape(words, [-1])
    real = tf.cast(tf.where(tf.not_equal(flat, ""))[:, 0], "int32")
    distinct, kinds = tf.unique(tf.gather(flat, real))
    edged = distinct if unspaced else tf.strings.join(["<", distinct, ">"])
    characters = tf.strings.unicode_split(edged, "UTF-8")
    runs = tf.strings.ngrams(characters, (1, 2) if unspaced else (3, 4), separator="")
    runs = tf.gather(runs.with_values(hashed("c" + runs.values)), kinds)
    run_at = tf.gather(real, runs.value_rowids())
    second = tf.boolean_mask(real, real % tf.shape(words)[1] > 0)
    pairs = tf.strings.join([tf.gather(flat, second - 1), tf.gather(flat, second)], "\t")
    keys = [tf.gather(hashed("w" + distinct), kinds), runs.values, hashed("p" + pairs)]
    firsts, lasts = [real, run_at, second - 1], [real, run_at, second]
    return tf.concat(keys, 0), tf.concat(firsts, 0), tf.concat(lasts, 0)


@cache
def _traced_occurrences(unspaced: bool) -> Any:
    return Traced(lambda words: _occurrences(words, unspaced), _WORDS)


def common_ngrams(batches: Iterable[np.ndarray], unspaced: bool) -> np.ndarray:
    """The sorted hashes of the most frequent n-grams in batches of padded words."""
    found = [_traced_occurrences(unspaced)(words)[0].numpy() for words in batches]
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    return np.sort(keys[np.argsort(-counts, kind="stable")[:MAX_NGRAMS]])


class NgramScores(keras.layers.Layer):
    """A linear SVM on which n-grams a text has, weighted as in NBSVM (Wang and Manning, 2012).

    It takes `(B, T)` words and returns `(B, T, classes)`: the SVM's margins less its bias, shared
    out among the tokens that the n-grams cover. `solve` sets the weights; gradients do not.

    Args:
        unspaced: For languages written without spaces, whose characters say more each.
    """

    def __init__(self, num_ngrams: int, num_classes: int, unspaced: bool) -> None:
        super().__init__(dtype="float32")
        self.unspaced = unspaced
        fixed = {"initializer": "zeros", "trainable": False}
        self.keys = self.add_weight((num_ngrams,), dtype="int64", name="keys", **fixed)
        self.scale = self.add_weight((num_ngrams,), name="scale", **fixed)
        self.kernel = self.add_weight((num_ngrams, num_classes), name="kernel", **fixed)
        self.bias = self.add_weight((num_classes,), name="bias", **fixed)

    def _known(self, words: Tensor) -> list[Tensor]:
        """The known occurrences: cells of a (texts, n-grams) table, first and last positions."""
        keys, firsts, lasts = _occurrences(words, self.unspaced)
        distinct, kinds = tf.unique(keys)
        ids, found = (tf.gather(part, kinds) for part in find(self.keys.value, distinct))
        texts = tf.cast(firsts // tf.shape(words)[1], "int64")
        cells, known = texts * self.keys.shape[0] + tf.cast(ids, "int64"), tf.where(found)[:, 0]
        return [tf.gather(values, known) for values in (cells, firsts, lasts)]

    def call(self, words: Tensor) -> Tensor:
        size, num_classes = self.kernel.shape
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
        return tf.reshape(scores, (*tf.unstack(tf.shape(words)), num_classes))

    def solve(self, steps: Sequence[Step]) -> None:
        """Fits the SVM afresh to batches of labelled, weighted texts."""
        size, num_classes = self.kernel.shape
        cells_of = Traced(lambda words: tf.unique(self._known(words)[0])[0], _WORDS)
        blocks = []
        for batch, own, _ in steps:
            cells = np.divmod(cells_of(batch["words"]).numpy(), size)
            at = tuple(axis.astype(np.int32) for axis in cells)
            blocks.append(sparse.csr_array((np.ones(len(at[0])), at), (len(own), size)))
        labels, weights = (np.concatenate([step[i] for step in steps]) for i in (1, 2))
        present, labels, weights = (
            values[weights > 0] for values in (sparse.vstack(blocks, "csr"), labels, weights)
        )
        kernel, bias = np.zeros((num_classes, size)), np.zeros(num_classes)
        scale = _log_count_ratios(present, labels)
        if len(set(labels)) > 1:
            svm = LinearSVC(tol=1e-2, class_weight="balanced", random_state=0)
            svm.fit(normalize((present * scale).tocsr()), labels, weights)
            # Two classes get one margin, and a class with no texts the margin of a clear "no".
            sides = np.array([[-1], [1]]) if len(svm.classes_) == 2 else np.ones((1, 1))
            bias -= 1
            kernel[svm.classes_], bias[svm.classes_] = (
                sides * svm.coef_,
                sides[:, 0] * svm.intercept_,
            )
        for weight, value in ((self.scale, scale), (self.kernel, kernel.T), (self.bias, bias)):
            weight.assign(value.astype(np.float32))


def _log_count_ratios(present: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """How strongly each n-gram sets some class apart from the rest; 0 if no text has it."""
    totals = present.sum(axis=0)
    seen, strongest = totals > 0, np.zeros(present.shape[1])
    for label in np.unique(labels):
        inside = present[labels == label].sum(axis=0)[seen]
        own, other = inside + 1, totals[seen] - inside + 1
        ratios = np.log(own / own.sum()) - np.log(other / other.sum())
        strongest[seen] = np.maximum(strongest[seen], np.abs(ratios))
    return strongest
