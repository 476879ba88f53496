import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import softmax

from kerasgx.layers import GraphPooling

FORMULAS = {
    "sum": lambda x, layer: x.sum(axis=0),
    "mean": lambda x, layer: x.mean(axis=0),
    "max": lambda x, layer: x.max(axis=0),
    "attention": lambda x, layer: softmax(x @ layer.kernel.numpy()[:, 0]) @ x,
}


@pytest.mark.parametrize("method", FORMULAS)
def test_pools_real_nodes_only(method):
    x = -np.random.default_rng(0).random((3, 5, 4)).astype("float32")
    mask = np.arange(5) < np.array([[5], [2], [0]])
    padded, layer = tf.constant(np.where(mask[..., None], x, np.nan)), GraphPooling(method)
    with tf.GradientTape() as tape:
        tape.watch(padded)
        pooled = layer(padded, mask=mask)
    expected = [FORMULAS[method](x[0], layer), FORMULAS[method](x[1, :2], layer), np.zeros(4)]
    assert_allclose(pooled, expected, atol=1e-6)
    assert_allclose(layer(x[0]), expected[0], atol=1e-6)
    assert np.isfinite(tape.gradient(pooled, padded)).all()


@pytest.mark.parametrize("method", FORMULAS)
def test_pools_joined_graphs(method):
    x, layer = np.random.default_rng(0).normal(size=(5, 4)).astype("float32"), GraphPooling(method)
    pooled = layer(x, graph_ids=np.array([2, 0, 2, 0, 2]), num_graphs=3)
    expected = [FORMULAS[method](x[1::2], layer), np.zeros(4), FORMULAS[method](x[::2], layer)]
    assert_allclose(pooled, expected, atol=1e-6)


def test_an_unknown_method_is_named():
    with pytest.raises(ValueError, match=r"`method` must be one of.*'average'"):
        GraphPooling("average")
