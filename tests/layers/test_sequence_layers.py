"""BiLSTM against Keras, and SeqSelfAttention against keras-self-attention."""

import keras
import keras_self_attention
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx.layers import BiLSTM, SeqSelfAttention
from kerasgx.layers.operations import additive_scores

X = tf.constant(np.random.default_rng(0).normal(size=(4, 11, 5)), "float32")
MASK = np.array([[1] * 11, [1] * 6 + [0] * 5, [0, 0, 1, 1, 0, 1] + [1] * 5, [0] * 11], bool)
OPTIONS = [
    {},
    {"attention_type": "multiplicative", "attention_activation": "tanh"},
    {"attention_width": 4, "attention_activation": "sigmoid"},
    {"attention_width": 3, "history_only": True, "use_additive_bias": False},
    {"attention_width": 7, "attention_type": "multiplicative", "use_attention_bias": False},
    {"history_only": True},
    {"attention_width": 3, "attention_regularizer_weight": 0.5},
]


def results(layer, x, **arguments):
    """The output, the added loss, and the gradients of both."""
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        output = layer(x, **arguments)
        penalty = sum(layer.losses, tf.zeros(()))
        loss = tf.reduce_sum(tf.sin(output + 1)) + penalty
    gradients = tape.gradient(loss, [x, *(w.value for w in layer.trainable_weights)])
    return [output, penalty, *map(tf.convert_to_tensor, gradients)]


def assert_same(ours, theirs, **arguments):
    for layer in (ours, theirs):
        layer.build(X.shape)
    rng = np.random.default_rng(1)
    theirs.set_weights([rng.normal(0, 0.5, weight.shape) for weight in theirs.get_weights()])
    ours.set_weights(theirs.get_weights())
    expected = results(theirs, X, **arguments)
    any_length = [tf.TensorSpec([None, None, 5])]
    traced = tf.function(lambda x: results(ours, x, **arguments), any_length, autograph=False)
    for found in (results(ours, X, **arguments), traced(X)):
        for one, other in zip(found, expected, strict=True):
            assert_allclose(one, other, atol=5e-5, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize("return_sequences", [False, True])
@pytest.mark.parametrize("mask", [None, MASK], ids=["plain", "masked"])
def test_bilstm_is_keras_bidirectional_lstm(return_sequences, mask):
    theirs = keras.layers.Bidirectional(keras.layers.LSTM(3, return_sequences=return_sequences))
    assert_same(BiLSTM(3, return_sequences=return_sequences), theirs, mask=mask)


@pytest.mark.parametrize("forget_bias", [-2, 30], ids=["fading", "lasting"])
def test_bilstm_follows_a_gradient_back_until_it_has_faded(forget_bias):
    x = tf.random.stateless_normal((2, 300, 5), (0, 0), stddev=0.05)
    ours, theirs = BiLSTM(3), keras.layers.Bidirectional(keras.layers.LSTM(3))
    for layer in (ours, theirs):
        layer.build(x.shape)
        kernel, bias = np.sin(np.arange(60)).reshape(5, 12), np.repeat([-3, forget_bias, 0, 0], 3)
        layer.set_weights([kernel, np.full((3, 12), 0.01), bias] * 2)
    found, expected = results(ours, x), results(theirs, x)
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, atol=1e-5 * np.abs(other).max())
    assert found[2][:, 150].numpy().any() == (forget_bias > 0)


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize("return_sequences", [False, True])
def test_bilstm_takes_one_step_a_zero_gradient_and_xla(return_sequences):
    layer = BiLSTM(3, return_sequences=return_sequences)
    compiled = tf.function(lambda x: layer(x, mask=MASK), jit_compile=True)
    assert_allclose(layer(X, mask=MASK), compiled(X), atol=1e-5)
    with tf.GradientTape() as tape:
        nothing = 0 * layer(X[:, :1])
    for gradient in tape.gradient(nothing, layer.trainable_variables):
        assert_array_equal(gradient, 0)


def test_bilstm_dropout_acts_in_training_only():
    layer = BiLSTM(3, dropout=0.5)
    assert_array_equal(layer(X), layer(X))
    assert not np.allclose(layer(X, training=True), layer(X))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_attention_equals_the_original_on_unpadded_input(options, monkeypatch):
    monkeypatch.setattr(additive_scores, "_PIECE_VALUES", 500)
    assert_same(SeqSelfAttention(3, **options), keras_self_attention.SeqSelfAttention(3, **options))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_padding_changes_nothing(options):
    layer = SeqSelfAttention(3, **options)
    alone = results(layer, X[1:2, :6])
    padded = results(layer, tf.where(MASK[1:2, :, None], X[1:2], np.nan), mask=MASK[1:2])
    for one, other in zip(
        [padded[0][:, :6], padded[1], *padded[3:]], [*alone[:2], *alone[3:]], strict=True
    ):
        assert_allclose(one, other, atol=2e-5)
    output, scores = layer(X, mask=MASK, return_attention_scores=True)
    assert_allclose(output, layer(X, mask=MASK), atol=1e-5)
    assert_allclose(np.sum(scores, axis=-1), MASK, atol=1e-6)
    assert not output.numpy()[~MASK].any()
    assert not scores.numpy().transpose(0, 2, 1)[~MASK].any()


def test_a_window_needs_memory_for_length_times_width_only():
    x = tf.random.normal((1, 200_000, 2), seed=0)  # As a matrix, 160 GB.
    layer = SeqSelfAttention(2, attention_width=15)
    assert_allclose(layer(x)[:, -20:], layer(x[:, -30:])[:, -20:], atol=1e-5)


@pytest.mark.parametrize(("dtype", "jit_compile"), [("mixed_float16", False), ("float32", True)])
def test_both_train_behind_a_masking_embedding(dtype, jit_compile, tmp_path):
    layers = [
        keras.Input((None,), dtype="int32"),
        keras.layers.Embedding(9, 4, "normal", mask_zero=True),
        SeqSelfAttention(3, dtype=dtype),
        BiLSTM(3, dropout=0.1, dtype=dtype),
    ]
    model, ids = keras.Sequential(layers), np.array([[5, 6, 7, 0, 0], [0] * 5])
    model.compile("sgd", "mse", jit_compile=jit_compile)
    assert np.isfinite(model.train_on_batch(ids, np.ones((2, 6))))
    model.save(tmp_path / "model.keras")
    padded = keras.models.load_model(tmp_path / "model.keras")(ids).numpy()
    assert_allclose(padded[:1], model(ids[:1, :3]), atol=1e-3)
    assert not padded[1].any()


def test_the_classic_sizes():
    layers = SeqSelfAttention(), BiLSTM(356)
    for layer in layers:
        layer.build((None, 691, 300))
    assert [layer.count_params() for layer in layers] == [19_265, 1_871_136]


@pytest.mark.parametrize("spread", [0, 0.05, 0.5, 1.5, 30])
def test_long_sequences_get_the_exact_additive_scores_and_gradients(spread):
    """All but the widest spread take the series."""
    rng = np.random.default_rng(0)
    queries, keys = rng.normal(size=(2, 7, 3)), 2 + spread * rng.normal(size=(2, 600, 3))
    vector, upstream = rng.normal(size=(3, 1)), rng.normal(size=(2, 7, 600))
    tensors = [tf.constant(array, "float32") for array in (queries, keys, vector)]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        scores = additive_scores.additive_scores(*tensors)
    hidden = np.tanh(queries[:, :, None] + keys[:, None])
    assert_allclose(scores, hidden @ vector[:, 0], atol=1e-5)
    slopes = upstream[..., None] * (1 - hidden**2) * vector[:, 0]
    expected = slopes.sum(2), slopes.sum(1), np.einsum("bqk,bqku->u", upstream, hidden)[:, None]
    gradients = tape.gradient(scores, tensors, tf.constant(upstream, "float32"))
    for found, exact in zip(gradients, expected, strict=True):
        assert_allclose(found, exact, atol=1e-4 * np.abs(exact).max())


def test_a_merge_mode_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="concatenates"):
        gx.layers.BiLSTM(4, merge_mode="sum")
