"""Every way from an input into a network gets the scores that its weights call for."""

from collections import OrderedDict

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
from keras import layers, ops
from numpy.testing import assert_allclose

import kerasgx as gx

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def linear(inputs, features, weights):
    head = layers.Dense(1, use_bias=False)
    model = keras.Model(inputs, head(features))
    head.set_weights([np.reshape(weights, (-1, 1))])
    return model


def beside_an_amount(encode, dtype, weights, width=1):
    inputs = [keras.Input((1,), name="amount"), keras.Input((width,), dtype=dtype, name="country")]
    return linear(inputs, layers.concatenate([inputs[0], encode(inputs[1])]), [1, *weights])


def lookup(mode):
    return layers.StringLookup(vocabulary=["US", "NG"], output_mode=mode)


@pytest.mark.parametrize(
    ("encode", "dtype", "value", "start"),
    [
        (lambda: lookup("one_hot"), "string", "NG", "US"),
        (lambda: lookup("multi_hot"), "string", "NG", "US"),
        (lambda: layers.CategoryEncoding(3, "one_hot"), "int32", 2, 1),
        (lambda: layers.CategoryEncoding(3, "count"), "float32", 2, 1),
        (lambda: layers.Discretization([0.0, 5.0], output_mode="one_hot"), "float32", 7, 3),
        (lambda: layers.Hashing(3, output_mode="one_hot"), "string", "a", "b"),
    ],
)
def test_a_category_gets_the_difference_of_its_weights(encode, dtype, value, start):
    layer = encode()
    weights = 10 * np.ravel(layer(tf.constant([[value]], dtype)))
    model = beside_an_amount(layer, dtype, weights)
    inputs = [np.array([[1.0]]), np.array([[value]])]
    result = gx.integrated_gradients(model, inputs, baseline=[0, start])
    assert_allclose(np.ravel(result.attributions), [1, 10], atol=1e-5)
    assert (result.delta[0], result.converged[0], result.fixed) == (11, True, [])


def test_each_of_several_tags_gets_its_own_weight():
    model = beside_an_amount(lookup("multi_hot"), "string", [1, 2, 10], width=3)
    inputs = {"country": [["NG", "US", "NG"]], "amount": [3]}
    scores = gx.integrated_gradients(model, inputs).attributions
    assert_allclose(scores["country"], [[5, 2, 5]], atol=1e-5)
    assert_allclose(scores["amount"], [3], atol=1e-5)


def test_a_feature_space_with_a_cross_is_scored_by_column():
    table = pd.DataFrame({"age": [20.0, 60, 40, 30], "job": list("abab"), "rooms": [1, 2, 3, 1]})
    features = {"age": "float_discretized", "job": "string_categorical", "rooms": "integer_hashed"}
    space = keras.utils.FeatureSpace(features, crosses=[("age", "job")], num_discretization_bins=3)
    space.adapt(tf.data.Dataset.from_tensor_slices(dict(table)))
    encoded = space.get_encoded_features()
    model = linear(space.get_inputs(), encoded, RNG.normal(size=encoded.shape[1]))

    def f(**changed):
        return model({k: tf.constant([[x]]) for k, x in (first | changed).items()})[0, 0]

    first, second = table[:2].to_dict("records")
    result = gx.integrated_gradients(model, table[:2], baseline=first)
    assert_allclose(result.delta, [0, f(**second) - f()], atol=1e-5)
    assert_allclose(result.attributions["rooms"], [0, f(rooms=2) - f()], atol=1e-5)
    # Where only one of a cross's columns differs from the baseline, that one gets all of it.
    result = gx.integrated_gradients(model, table[:1].assign(job="b"), baseline=first)
    assert_allclose(
        [result.attributions[x].item() for x in table], [0, f(job="b") - f(), 0], atol=1e-5
    )


def test_bytes_and_flags_are_scored_beside_floats():
    inputs = [
        keras.Input((2, 2), dtype="uint8"),
        keras.Input((1,)),
        keras.Input((1,), dtype="bool"),
    ]
    pixels = layers.Flatten()(layers.Rescaling(0.5)(inputs[0]))
    features = layers.concatenate([pixels, inputs[1], ops.cast(inputs[2], "float32")])
    given = [np.array([[[0, 2], [4, 250]]]), np.array([[3.0]]), np.array([[True]])]
    result = gx.integrated_gradients(linear(inputs, features, range(6)), given, baseline=[4, 1, 0])
    assert_allclose(
        np.hstack([x.ravel() for x in result.attributions]), [0, -1, 0, 369, 8, 5], 1e-5
    )


def test_steps_and_flags_made_from_a_float_count_for_it():
    x = keras.Input((2,))
    imputed = ops.where(ops.equal(x, -999), 5.0, x)
    features = [imputed, ops.cast(x > 1, "float32"), ops.floor(x / 1000)]
    model = linear(x, layers.concatenate(features), [1, 1, 10, 10, 100, 100])
    assert_allclose(gx.integrated_gradients(model, [[-999, 2]]).attributions, [[-95, 12]], 1e-5)


def test_baselines_go_by_name():
    inputs = [keras.Input((1,), name=name) for name in "za"]
    model = linear(inputs, layers.concatenate(inputs), [1, 100])
    listed, named = [np.array([[5.0]]), np.array([[7.0]])], {"a": [7], "z": [5]}
    for given, baseline in [(listed, {"a": 2, "z": 1}), (named, [1, 2])]:
        assert gx.integrated_gradients(model, given, baseline=baseline).delta == 504
    assert gx.integrated_gradients(model, listed, baseline={"a": 2}).delta == 505
    with pytest.raises(ValueError, match=r"only the model's inputs \['z', 'a'\].*'zz'"):
        gx.integrated_gradients(model, listed, baseline={"a": 2, "zz": 1})
    with pytest.raises(ValueError, match=r"lacks \['z'\]"):
        gx.integrated_gradients(model, {"a": [7], "zz": [5]})


def test_whatever_predict_takes_gives_the_same_scores():
    x = keras.Input((2,))
    model, values = linear(x, x, [2, 3]), np.array([[1.0, 10], [2, 20], [3, 30]], "float32")

    class Batches(keras.utils.PyDataset):
        num_batches = 3

        def __getitem__(self, index):
            return values[index : index + 1], np.zeros(1)

    table = pd.DataFrame(values, columns=["b", "a"])
    labelled = tf.data.Dataset.from_tensor_slices((values, [0, 1, 0])).batch(2)
    generator = ((values[i : i + 1],) for i in range(3))
    sparse = scipy.sparse.csr_array(values)
    for given in (table, tf.constant(values), labelled, Batches(), generator, sparse):
        assert_allclose(gx.integrated_gradients(model, given).attributions, values * [2, 3], 1e-5)
    for start in ({"baseline": table[["a", "b"]].mean()}, {"background": table[["a", "b"]]}):
        scores = gx.integrated_gradients(model, table, **start).attributions
        assert_allclose(scores, (values - [2, 20]) * [2, 3], atol=1e-4)


def test_each_output_of_an_ordered_dict_has_its_own_values():
    x = keras.Input((1,))
    model = keras.Model(x, OrderedDict(score=2 * x, box=100 * x))
    for name, value in {"score": 2, "box": 100}.items():
        assert_allclose(
            gx.integrated_gradients(model, [[1]], output=name).attributions, value, 1e-5
        )


def test_a_changed_model_is_explained_as_it_is_now(tmp_path):
    class Scaled(keras.Model):
        factor = 1.0

        def call(self, x):
            return self.factor * x

    def score(model):
        return gx.integrated_gradients(model, [[-4.0]]).attributions.item()

    scale, head = layers.Normalization(), layers.Activation("linear")
    model = keras.Sequential([keras.Input((1,)), scale, head])
    scale.adapt(np.array([[-2.0], [2]]))
    model.save_weights(tmp_path / "a.weights.h5")
    found = [score(model)]
    scale.adapt(np.array([[-4.0], [4]]))
    found.append(score(model))
    model.load_weights(tmp_path / "a.weights.h5")
    found.append(score(model))
    head.activation = ops.square
    found.append(score(model))
    own = Scaled()
    own(np.ones((1, 1)))
    found.append(score(own))
    own.factor = 3.0
    assert_allclose([*found, score(own)], [-2, -1, -2, 4, -4, -12], 1e-5)


@pytest.mark.parametrize(
    ("arrange", "order"),
    [
        (lambda ids: ops.roll(ids, 1, axis=1), [3, 0, 1, 2]),
        (lambda ids: ops.take(ids, [2, 0, 3, 1], axis=1) * 1, [2, 0, 3, 1]),
        (lambda ids: ops.concatenate([ids[:, 2:], ids[:, :2]], axis=1), [2, 3, 0, 1]),
    ],
)
def test_rearranged_ids_keep_their_own_scores(arrange, order):
    ids, embedding = keras.Input((4,), dtype="int32"), layers.Embedding(9, 1)
    model = linear(ids, layers.Flatten()(embedding(arrange(ids))), [1, 10, 100, 1000])
    embedding.set_weights([np.arange(9.0)[:, None]])
    scores = gx.integrated_gradients(model, [[5, 6, 7, 8]]).attributions[0]
    assert_allclose(scores[order], np.array([5, 6, 7, 8])[order] * [1, 10, 100, 1000], 1e-5)


def test_folded_sentences_and_a_tied_embedding_are_scored_by_id():
    class Tied(keras.Model):
        def __init__(self):
            super().__init__()
            self.words = layers.Embedding(6, 3)

        def call(self, ids):
            sentences = ops.sum(self.words(ops.reshape(ids, (-1, 2))), axis=1)
            text = ops.sum(ops.reshape(sentences, (-1, 2, 3)), axis=1)
            return ops.matmul(text, ops.transpose(self.words.embeddings))

    model, ids = Tied(), np.array([[[1, 2], [3, 4]], [[5, 5], [0, 1]]])
    model(ids)
    table = model.words.embeddings.numpy()
    assert_allclose(
        gx.integrated_gradients(model, ids, 2).attributions, table[ids] @ table[2], atol=1e-7
    )


class Own(keras.Model):
    """`function(self, inputs)`, with an embedding in which an id stands for itself."""

    def __init__(self, function):
        super().__init__()
        self.function, self.words, self.built = function, layers.Embedding(9, 1), True
        self.words.build()
        self.words.set_weights([np.arange(9.0)[:, None]])
        self.each_step = layers.TimeDistributed(self.words)
        self.each_step.build((None, None, 1))

    def call(self, inputs):
        return self.function(self, inputs)


def total(x):
    return ops.sum(ops.reshape(x, (ops.shape(x)[0], -1)), axis=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda own, ids: total(tf.function(lambda x: own.words(x))(ids)),
        lambda own, ids: ops.sum(ops.reshape(own.words(ids), (ids.shape[0], -1)), axis=1),
        lambda own, ids: sum(own.words(ids[:, i]) for i in range(ids.shape[1])),
        lambda own, ids: total(own.each_step(ids[..., None])),
        lambda own, ids: total(own.words(ids)[..., 0] * ops.cast(ids > 0, "float32")),
    ],
    ids=["tf.function", "static batch", "static length", "TimeDistributed", "mask by hand"],
)
def test_ids_are_found_in_code_as_users_write_it(function):
    model = Own(function)
    for ids in ([[3, 4], [5, 0]], [[1, 2, 8]]):
        assert_allclose(gx.integrated_gradients(model, ids).attributions, ids, atol=1e-5)


def test_integers_beside_ids_are_a_mask_whatever_their_name():
    model = Own(lambda own, x: total(own.words(x["ids"])[..., 0] * ops.cast(x["valid"], "float32")))
    result = gx.integrated_gradients(model, {"ids": [[3, 4]], "valid": [[1, 0]]})
    assert result.fixed == ["valid"]
    assert_allclose(result.attributions["ids"], [[3, 0]], atol=1e-5)


def test_bytes_are_followed_through_a_resize():
    model, image = Own(lambda _, x: total(tf.image.resize(x, (1, 1)))), np.uint8([[[4], [8]]] * 2)
    assert_allclose(gx.integrated_gradients(model, image[None]).attributions[0], image / 4, 1e-5)


def test_masked_steps_get_nothing_and_a_baseline_may_not_unmask_them():
    keras.utils.set_random_seed(0)
    steps = [keras.Input((None, 2), name="steps"), layers.Masking(-1), layers.LSTM(3)]
    model, x = keras.Sequential([*steps, layers.Dense(1)]), np.array([[[1, 2], [3, 1], [-1, -1.0]]])
    padded, plain = (gx.integrated_gradients(model, own) for own in (x, x[:, :2]))
    assert_allclose(padded.attributions, np.pad(plain.attributions, [(0, 0), (0, 1), (0, 0)]), 1e-4)
    with pytest.raises(ValueError, match=r"baseline of \['steps'\].*padding"):
        gx.integrated_gradients(model, x, baseline=np.full((3, 2), 5))


def test_an_input_that_only_selects_is_listed_and_its_baseline_is_not_ignored():
    inputs = [keras.Input((2,), name="x"), keras.Input((1,), dtype="int32", name="which")]
    model = keras.Model(inputs, ops.take_along_axis(inputs[0] + np.float32([1, 2]), inputs[1], 1))
    given = [np.ones((1, 2)), np.ones((1, 1), int)]
    assert gx.integrated_gradients(model, given).fixed == ["which"]
    with pytest.raises(ValueError, match=r"baseline of \['which'\]"):
        gx.integrated_gradients(model, given, baseline=[0, 0])


def test_mixed_precision_gives_the_scores_of_float32():
    def build(dtype):
        keras.utils.set_random_seed(0)
        stack = [layers.Conv2D(2, 3, dtype=dtype), layers.GlobalAveragePooling2D(dtype=dtype)]
        return keras.Sequential(
            [keras.Input((64, 64, 1)), *stack, layers.Dense(2, "softmax", dtype=dtype)]
        )

    x, mixed = RNG.random((1, 64, 64, 1)), build("mixed_float16")
    mixed.dtype_policy = "mixed_float16"
    found, expected = (gx.integrated_gradients(model, x, 0) for model in (mixed, build("float32")))
    assert_allclose(found.attributions, expected.attributions, 1e-4)
    assert (found.converged[0], mixed.layers[0].compute_dtype) == (True, "float16")


@pytest.mark.parametrize("mode", ["multi_hot", "tf_idf"])
def test_a_bag_of_ngrams_is_scored_word_by_word(mode):
    idf = {"idf_weights": [1.0] * 3} if mode == "tf_idf" else {}
    split = layers.TextVectorization(
        vocabulary=["good", "bad", "not good"], ngrams=2, output_mode=mode, **idf
    )
    text = keras.Input((), dtype="string")
    result = gx.integrated_gradients(
        linear(text, split(text), [0, 1, -2, -6]), ["Not good!", "bad"]
    )
    assert result.tokens.tolist() == [["[UNK]", "good"], ["bad", ""]]
    assert_allclose(result.attributions, [[-3, -2], [-2, 0]], atol=1e-5)


def test_a_vectorizer_joined_to_a_trained_model_needs_no_input_layer():
    embedding = layers.Embedding(4, 1)
    trained = keras.Sequential([keras.Input((None,)), embedding, layers.GlobalAveragePooling1D()])
    model = keras.Sequential([layers.TextVectorization(vocabulary=["good", "bad"]), trained])
    for texts in (["good bad"], ["bad good"]):
        result = gx.integrated_gradients(model, texts)
        assert result.tokens.tolist() == [texts[0].split()]
    assert_allclose(result.attributions[0], embedding.embeddings.numpy()[[3, 2], 0] / 2, 1e-5)


def test_a_quantised_model_is_read_in_its_real_weights():
    ids, embedding = keras.Input((2,), dtype="int32"), layers.Embedding(3, 1)
    model = keras.Model(ids, layers.GlobalAveragePooling1D()(embedding(ids)))
    embedding.set_weights([np.array([[0.0], [2], [-6]])])
    model.quantize("int8")
    assert_allclose(gx.integrated_gradients(model, [[1, 2]]).attributions, [[1, -3]], 1e-3)
    dense = linear(x := keras.Input((2,)), x, [0.5, -0.25])
    dense.quantize("int8")
    assert_allclose(gx.weight_paths(dense).effects, [[0.5], [-0.25]], atol=0.003)


def test_a_jump_is_cornered_and_gives_one_warning():
    x = keras.Input((2,))
    model = keras.Model(x, ops.sign(ops.matmul(x, np.ones((2, 1), "f")) - 1.3) + x[:, :1])
    with pytest.warns(UserWarning, match="2 of 3 examples") as caught:
        result = gx.integrated_gradients(model, [[1, 1], [0.1, 0.1], [2, 3]])
    assert (len(caught), result.converged.tolist()) == (1, [False, True, False])
    assert result.steps.max() < 64


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda: layers.SimpleRNN(2, stateful=True), "stateful"),
        (lambda: layers.Lambda(lambda x: x - ops.mean(x, axis=0)), "mix the rows"),
        (lambda: layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x))), "random numbers"),
        (lambda: layers.Lambda(lambda x: x / ops.sum(x, 1, keepdims=True)), "baseline .* is NaN"),
    ],
)
def test_what_cannot_be_explained_is_refused(layer, message):
    model = keras.Sequential([keras.Input((3, 2), batch_size=2), layer()])
    with pytest.raises(ValueError, match=message):
        gx.integrated_gradients(model, RNG.random((2, 3, 2)))
