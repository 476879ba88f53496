"""Integrated gradients against closed forms."""

import gc
import weakref
from contextlib import nullcontext

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import kerasgx as gx
from kerasgx.attribution.integral import array_integral


class Formula(keras.Model):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.built = True

    def call(self, x):
        return self.function(x)


def dense(kernel, activation=None):
    kernel = np.asarray(kernel, "float32")
    layer = keras.layers.Dense(kernel.shape[1], activation)
    model = keras.Sequential([keras.Input(kernel.shape[:1]), layer])
    layer.kernel.assign(kernel)
    return model


KERNEL = np.random.default_rng(0).normal(size=(5, 3))
LINEAR = dense(KERNEL)
POLYNOMIAL = Formula(lambda x: x[:, 0] ** 2 * x[:, 1] ** 3 + x[:, 2] ** 4)


def values(*shape):
    return arrays("float32", shape, elements=st.floats(-2, 2, width=32))


@given(x=values(4, 5), baseline=values(5), target=st.integers(0, 2))
def test_a_linear_model_gives_weight_times_distance(x, baseline, target):
    result = gx.integrated_gradients(LINEAR, x, target, baseline)
    assert_allclose(result.attributions, (x - baseline) * KERNEL[:, target], atol=1e-5)
    assert result.converged.all()


@given(x=values(4, 3))
def test_a_monomial_is_shared_by_its_exponents(x):
    product = x[:, 0] ** 2 * x[:, 1] ** 3
    expected = np.stack([product * 2 / 5, product * 3 / 5, x[:, 2] ** 4], axis=1)
    result = gx.integrated_gradients(POLYNOMIAL, x)
    assert_allclose(result.attributions, expected, atol=1e-4)
    assert_allclose(result.delta, expected.sum(axis=1), atol=1e-4)


def test_fixed_steps_are_not_refined_and_a_miss_is_flagged():
    with pytest.warns(UserWarning, match="1 of 1 examples"):
        result = gx.integrated_gradients(POLYNOMIAL, [[0.0, 0.0, 2.0]], steps=1)
    # One point, at the middle: 2 * 4 * 1**3, where the integral is 16.
    assert_allclose(result.attributions, [[0, 0, 8]])
    assert (result.steps[0], result.completeness_gap[0], result.converged[0]) == (1, 8, False)


def test_steps_are_added_example_by_example():
    model, x = dense([[1.0]], "tanh"), np.array([[0.5], [400.0]])
    result = gx.integrated_gradients(model, x, tolerance=1e-3)
    assert result.steps[0] == 8 < result.steps[1]
    assert_allclose(result.attributions, np.tanh(x), rtol=1.1e-3)
    with pytest.warns(UserWarning, match="the first is number 1"):
        limited = gx.integrated_gradients(model, x, tolerance=1e-3, max_steps=12)
    assert (limited.steps.tolist(), limited.converged.tolist()) == ([8, 12], [True, False])


def test_the_target_defaults_to_the_predicted_class():
    x = np.random.default_rng(1).normal(size=(20, 5))
    assert_array_equal(gx.integrated_gradients(LINEAR, x).target, (x @ KERNEL).argmax(axis=1))


def test_one_sigmoid_unit_is_two_classes():
    model, x = dense([[2.0], [-1.0]], "sigmoid"), np.array([[-1.0, 1.0]])
    against = (expit(-3) - 0.5) * np.array([[2 / 3, 1 / 3]])
    assert_allclose(gx.integrated_gradients(model, x, 1).attributions, against, atol=1e-5)
    predicted = gx.integrated_gradients(model, x)
    assert predicted.target[0] == 0
    assert_allclose(predicted.attributions, -against, atol=1e-5)


def test_a_saturated_softmax_still_gives_useful_scores():
    result = gx.integrated_gradients(dense([[9, 0], [3, 0]], "softmax"), [[1, 1]])
    assert result.outputs[0, 0] > 0.9999
    assert_allclose(result.attributions, [[0.375, 0.125]], rtol=0.01)


def test_chunk_size_does_not_change_the_answer():
    model, x = dense(KERNEL, "softmax"), np.random.default_rng(2).normal(size=(7, 5))
    results = [gx.integrated_gradients(model, x, steps=512, chunk_size=n) for n in (37, 4096)]
    assert_allclose(results[0].attributions, results[1].attributions, atol=1e-6)


def test_attributions_have_the_structure_of_the_inputs():
    inputs = {
        name: keras.Input((size,), name=name) for name, size in [("z", 2), ("a", 3), ("u", 1)]
    }
    total = keras.ops.sum(inputs["z"], 1) * 2 - keras.ops.sum(inputs["a"], 1)
    model = keras.Model(inputs, total + keras.ops.stop_gradient(inputs["u"][:, 0]) * 0)
    x = {"z": np.ones((4, 2)), "a": np.ones((4, 3), int), "u": np.ones((4, 1))}
    scores = gx.integrated_gradients(model, x).attributions
    for name, weight in {"z": 2, "a": -1, "u": 0}.items():
        assert_allclose(scores[name], weight * x[name], atol=1e-6)


def test_a_float_adjacency_stays_fixed():
    inputs = [keras.Input((None, 2)), keras.Input((None, None))]
    layer = gx.layers.GraphAttention(1, attention=None, residual=False)
    model = keras.Model(inputs, gx.layers.GraphPooling()(layer(*inputs)))
    x, one_edge = np.arange(6.0).reshape(1, 3, 2), np.array([[[0, 1.0, 0], [0, 0, 0], [0, 0, 0]]])
    nodes, edges = gx.integrated_gradients(model, [x, one_edge]).attributions
    assert_allclose(nodes, x * layer.kernel.numpy().T * [[0], [1], [0]], atol=1e-6)
    assert not edges.any()


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_ids_are_scored_at_their_embedding_under_their_own_mask(dtype):
    embedding, head = keras.layers.Embedding(9, 4, mask_zero=True), keras.layers.Dense(2)
    pooling = keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential([keras.Input((None,), dtype=dtype), embedding, pooling, head])
    result = gx.integrated_gradients(model, [[5, 6, 7, 0, 0]], target=1)
    expected = embedding.embeddings.numpy()[5:8] @ head.kernel.numpy()[:, 1] / 3
    assert_allclose(result.attributions, [[*expected, 0, 0]], atol=1e-7)


def test_a_bilstm_with_dropout_gives_the_same_answer_twice_and_is_left_unchanged():
    keras.utils.set_random_seed(0)
    lstm = keras.layers.Bidirectional(keras.layers.LSTM(3, dropout=0.5))
    embedding = keras.layers.Embedding(9, 4, "normal", mask_zero=True)
    model = keras.Sequential([keras.Input((None,)), embedding, lstm, keras.layers.Dense(2)])
    before = model(np.array([[5, 6, 7]]))
    first, second = (gx.integrated_gradients(model, [[5, 6, 7, 0]]) for _ in range(2))
    assert_array_equal(first.attributions, second.attributions)
    assert_allclose(first.attributions.sum(), np.max(before), atol=1e-6)
    assert first.attributions[0, 3] == 0
    assert_array_equal(model(np.array([[5, 6, 7]])), before)


def test_a_mask_made_from_zeros_holds_at_the_baseline():
    layers = [keras.layers.Masking(), keras.layers.Dense(1, bias_initializer="ones")]
    model = keras.Sequential([keras.Input((3, 2)), *layers, gx.layers.GraphPooling()])
    assert gx.integrated_gradients(model, [[[1, 2], [3, 4], [0, 0]]]).completeness_gap[0] < 1e-5


def test_new_lengths_are_not_traced_again():
    calls = []

    def total(x):
        if not tf.executing_eagerly():
            calls.append(x.shape)
        return keras.ops.sum(x * x, axis=(1, 2))

    x = keras.Input((None, 2))
    model = keras.Model(x, keras.layers.Lambda(total, output_shape=())(x))
    gx.integrated_gradients(model, np.ones((2, 3, 2)))
    traces = len(calls)
    for length in range(4, 9):
        assert_allclose(
            gx.integrated_gradients(model, np.ones((length, length, 2))).delta, 2 * length
        )
    assert len(calls) == traces


def test_an_explained_model_can_be_freed():
    model = dense(KERNEL)
    gx.integrated_gradients(model, np.ones((1, 5)))
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": [[1, 2, np.nan, 4, 5]]}, r"`inputs` must be finite.*nan at \[0, 2\]"),
        ({"inputs": np.ones(5)}, r"`inputs` must have shape \(None, 5\)"),
        ({"target": 3}, "`target` must be from 0 to 2"),
        ({"target": [0, 1]}, "one for each of the 1 examples"),
        ({"baseline": np.ones(4)}, r"`baseline` must broadcast.*\(4,\)"),
        ({"steps": 0}, "`steps` must be an integer of at least 1"),
        ({"steps": 10**9}, "`steps` may be at most 4096"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.integrated_gradients(LINEAR, **{"inputs": np.ones((1, 5))} | arguments)


def test_the_executor_that_could_wait_for_ever_needs_a_spare_thread(monkeypatch):
    used = []
    monkeypatch.setattr(
        "tensorflow.experimental.function_executor_type", lambda x: nullcontext(used.append(x))
    )
    for threads, times in (("1", 0), ("2", 1)):
        monkeypatch.setenv("TF_NUM_INTEROP_THREADS", threads)
        # The second stands for a caller on another thread.
        with array_integral._on_one_thread(), array_integral._on_one_thread():
            assert len(used) == times
