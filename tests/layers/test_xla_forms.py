"""The forms that compiled models use, against plain TensorFlow."""

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from kerasgx.layers.operations import xla
from kerasgx.layers.operations.dropout import dropout
from kerasgx.layers.operations.sparse_features import Slices, SparseFeatures


def with_gradients(function, *arguments):
    with tf.GradientTape() as tape:
        tape.watch(arguments)
        result = function(*arguments)
        loss = tf.reduce_sum(tf.sin(result))
    return [result, *map(tf.convert_to_tensor, tape.gradient(loss, arguments))]


def sparse_features(matrix):
    forms = [Slices.from_csr(scipy.sparse.csr_array(m)) for m in (matrix, matrix.T)]
    return SparseFeatures(matrix.shape, *tf.nest.map_structure(tf.constant, forms))


def test_weighted_sum_in_uneven_pieces(monkeypatch):
    monkeypatch.setattr(xla, "_PIECE_VALUES", 100)
    sources, targets = np.random.default_rng(0).integers(11, size=(2, 53), dtype="int32")
    arguments = tf.random.normal((53, 3), seed=0), tf.random.normal((11, 3, 5), seed=1)

    def plain(weights, nodes):
        return tf.math.unsorted_segment_sum(
            weights[..., None] * tf.gather(nodes, sources), targets, 11
        )

    def pieces(weights, nodes):
        return xla.weighted_sum(weights, nodes, tf.constant(sources), tf.constant(targets))

    compiled = tf.function(with_gradients, jit_compile=True)(pieces, *arguments)
    for found, expected in zip(compiled, with_gradients(plain, *arguments), strict=True):
        assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("density", [0, 0.05, 0.6])
def test_sparse_products_and_their_gradients(density):
    matrix = scipy.sparse.random_array((23, 37), density=density, rng=0, dtype="float32").toarray()
    kernel = tf.random.normal((37, 4), seed=0)
    expected = with_gradients(lambda kernel: matrix @ kernel, kernel)
    assert_allclose(
        np.vstack(with_gradients(sparse_features(matrix).times, kernel)),
        np.vstack(expected),
        atol=1e-4,
    )


def test_sparse_dropout_drops_the_same_values_in_the_transpose():
    dropped = sparse_features(np.ones((40, 50), "float32")).dropout(
        0.75, keras.random.SeedGenerator(0)
    )
    matrix = dropped.times(tf.eye(50)).numpy()
    assert_array_equal(matrix.T, dropped.by_column.times(tf.eye(40), 50))
    assert set(matrix.flat) == {0, 4}
    assert matrix.mean() == pytest.approx(1, abs=0.12)


def test_compiled_dropout_is_unbiased_and_independent():
    seed = keras.random.SeedGenerator(0)
    step = tf.function(lambda: dropout(tf.ones((1000, 8, 32)), 0.6, seed), jit_compile=True)
    first, second = step().numpy(), step().numpy()
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert first.max() == pytest.approx(2.5)
    for other in (second, *(np.roll(first, 1, axis) for axis in range(3))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
