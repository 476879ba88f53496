"""Integrated gradients reach the inputs of models as users build them."""

import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx.attribution.taps import tapped

RNG = np.random.default_rng(0)


def worth(embedding, head):
    """What each id adds to output 0 of `head` on a sum of embeddings."""
    return embedding.embeddings.numpy() @ head.kernel.numpy()[:, 0]


class Bag(keras.Model):
    def __init__(self):
        super().__init__()
        self.words, self.places = layers.Embedding(9, 4), layers.Embedding(20, 4)
        self.head = layers.Dense(2)

    def call(self, ids):
        x = self.words(ids) + self.places(ops.arange(ops.shape(ids)[1]))
        return self.head(ops.sum(x, axis=1))


def test_a_subclassed_model_is_reached_and_left_as_it_was():
    model = Bag()
    before = model(np.array([[5, 6, 7]]))
    outer = keras.Sequential([keras.Input((None,), dtype="int32"), model])
    for explained in (model, outer):
        for ids in ([[5, 6, 7]], [[1, 2], [8, 8]], [[3] * 5]):
            result = gx.integrated_gradients(explained, ids, 0)
            assert_allclose(result.attributions, worth(model.words, model.head)[ids], atol=1e-6)
    assert "call" not in vars(model.words)
    assert_array_equal(model(np.array([[5, 6, 7]])), before)


def test_a_tap_is_seen_by_one_thread_and_goes_after_an_error():
    layer, seen = layers.Identity(), []
    with pytest.raises(ZeroDivisionError), tapped({layer: lambda call, x: 2 * call(x)}):
        other = threading.Thread(target=lambda: seen.append(float(layer(tf.ones(())))))
        other.start()
        other.join()
        seen.append(float(layer(tf.ones(()))))
        raise ZeroDivisionError
    assert [*seen, float(layer(tf.ones(())))] == [1, 2, 1]


def test_sliced_and_shared_embeddings_score_the_right_columns():
    ids, pair = keras.Input((3,), dtype="int32"), keras.Input((1,), dtype="int32")
    shared, own, head = layers.Embedding(9, 4), layers.Embedding(2, 4), layers.Dense(1)
    total = shared(ids[:, 0]) + 2 * own(ids[:, 2]) - shared(pair)[:, 0]
    result = gx.integrated_gradients(
        keras.Model([ids, pair], head(total)), [np.array([[7, 3, 1]]), np.array([[4]])]
    )
    words = worth(shared, head)
    assert_allclose(result.attributions[0], [[words[7], 0, 2 * worth(own, head)[1]]], atol=1e-6)
    assert_allclose(result.attributions[1], [[-words[4]]], atol=1e-6)


@pytest.mark.parametrize("length", [None, 4])
def test_strings_are_scored_token_by_token(length):
    split = layers.TextVectorization(vocabulary=["good", "bad"], output_sequence_length=length)
    embedding, head = layers.Embedding(4, 3, mask_zero=True), layers.Dense(1)
    model = keras.Sequential(
        [keras.Input((1,), dtype="string"), split, embedding, layers.GlobalAveragePooling1D(), head]
    )
    result = gx.integrated_gradients(model, ["Good, not BAD bad", "bad"], chunk_size=3)
    assert result.tokens.tolist() == [["good", "[UNK]", "bad", "bad"], ["bad", "", "", ""]]
    words = worth(embedding, head)
    assert_allclose(result.attributions, [words[[2, 1, 3, 3]] / 4, [words[3], 0, 0, 0]], atol=1e-6)


def test_layer_names_another_way_in():
    head = layers.Dense(1)
    encode = layers.Lambda(lambda ids: ops.one_hot(ids, 5), name="encode")
    total = layers.Lambda(lambda x: ops.sum(x, 1))
    model = keras.Sequential([keras.Input((2,), dtype="int32"), encode, total, head])
    with pytest.raises(ValueError, match="'encode'"):
        gx.integrated_gradients(model, [[1, 4]], layer="encod")
    for layer in (None, "encode"):
        result = gx.integrated_gradients(model, [[1, 4]], layer=layer)
        assert_allclose(result.attributions, head.kernel.numpy()[[1, 4]].T, atol=1e-6)


def test_masks_and_named_inputs_stay_fixed():
    inputs = [keras.Input((3,), name=name) for name in ("x", "weights", "padding_mask")]
    model = keras.Model(inputs, ops.sum(inputs[0] * inputs[1] * inputs[2], axis=1))
    x, weights, mask = RNG.normal(size=(3, 2, 3))
    for fixed in ("weights", [1]):
        scores = gx.integrated_gradients(model, [x, weights, mask], fixed=fixed).attributions
        assert_allclose(scores, [x * weights * mask, 0 * x, 0 * x], atol=1e-6)
    shared = gx.integrated_gradients(model, [x, weights, mask]).attributions
    assert_allclose(shared[:2], [x * weights * mask / 2] * 2, atol=1e-6)
    with pytest.raises(ValueError, match=r"\['x', 'weights', 'padding_mask'\]"):
        gx.integrated_gradients(model, [x, weights, mask], fixed="adjacency")


def test_one_of_several_outputs_is_chosen():
    image = keras.Input((4, 3, 2))
    outputs = {"total": ops.sum(image, axis=(1, 2, 3)), "map": image**2}
    model, x = keras.Model(image, outputs), RNG.normal(size=(2, 4, 3, 2))
    with pytest.raises(ValueError, match=r"`output` must choose.*'map', 'total'"):
        gx.integrated_gradients(model, x)
    assert_allclose(gx.integrated_gradients(model, x, output="total").attributions, x, atol=1e-6)
    scores = gx.integrated_gradients(model, x, 5, output="map").attributions
    assert_allclose(scores.reshape(2, -1), x.reshape(2, -1) ** 2 * (np.arange(24) == 5), atol=1e-5)


@pytest.mark.parametrize(("count", "chunk_size"), [(3, 5), (700, None)])
def test_a_background_gives_the_mean_over_its_rows(count, chunk_size):
    inputs = keras.Input((2,))
    model = keras.Model(inputs, inputs[:, 0] * inputs[:, 1])
    x, background = RNG.normal(size=(count, 2)), RNG.normal(size=(7, 2))
    result = gx.integrated_gradients(model, x, background=background, chunk_size=chunk_size)
    expected = (x[:, None] - background) * (x[:, None] + background)[..., ::-1] / 2
    assert_allclose(result.attributions, expected.mean(axis=1), atol=1e-5)
    assert_allclose(result.delta, x.prod(axis=1) - background.prod(axis=1).mean(), atol=1e-5)
    assert result.baseline is background
    assert result.converged.all()
