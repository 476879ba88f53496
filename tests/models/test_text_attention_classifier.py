import keras
import keras_self_attention
import numpy as np
import pytest
import spacy
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import kerasgx as gx
from kerasgx.encoders.windows import Windows
from kerasgx.models import TextAttentionClassifier

TEXTS = [f"{a} {word} {b}" for word in ("red", "green", "blue") for a in "abcd" for b in "efgh"]
LABELS = np.repeat([30, 10, 20], 16)
TEXT = "部屋は狭いが、朝食は最高だった。"


@pytest.fixture(scope="module")
def model(reviews):
    keras.utils.set_random_seed(0)
    model = TextAttentionClassifier.from_data(*reviews.train, "ja", window=16)
    model.fit(*reviews.train, verbose=0)
    return model


def test_the_default_beats_tfidf_on_the_reviews(model, reviews):
    texts, labels = reviews.test
    baseline = np.mean(gx.runs.text_baseline(*reviews.train, texts, "ja") == labels)
    assert model.evaluate(texts, labels)[1] > max(0.8, baseline)


def test_batch_company_changes_nothing(model):
    texts = [TEXT * 5, "", "猫", " \n", "とても残念でした。"]
    alone = np.concatenate([model.predict(text) for text in texts])
    assert_allclose(model.predict(texts), alone, atol=1e-6)


def test_every_token_of_a_long_text_counts(model):
    why = gx.explain(model, TEXT * 30 + "最悪")
    assert why.converged
    assert why.scores.all()
    assert why.probability == pytest.approx(model.predict(why.text).max(), abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*mask")
def test_the_classic_recipe_is_the_stock_stack():
    model = TextAttentionClassifier.from_data(TEXTS, LABELS, spacy.blank("en"), recipe="classic")
    history = model.fit(TEXTS, LABELS, verbose=0)
    assert (history.params["steps"], history.epoch, model.network.settings.window) == (5, [0], 691)
    assert type(model.optimizer) is keras.optimizers.Adam
    assert model.network.attention.count_params() == 19_265
    assert model.network.bilstm.count_params() == 1_871_136
    stock = [
        keras.layers.Embedding(len(model.schema.vocabulary.words) + 1, 300),
        keras_self_attention.SeqSelfAttention(),
        keras.layers.Bidirectional(keras.layers.LSTM(356)),
        keras.layers.Dense(3, "softmax"),
    ]
    stack = keras.Sequential([keras.Input((3,)), *stock])
    assert model.encoder.count_params() + model.network.count_params() == stack.count_params()
    for layer, own in zip(
        stock,
        (
            model.encoder.embedding,
            model.network.attention,
            model.network.bilstm,
            model.network.head,
        ),
        strict=True,
    ):
        layer.set_weights(own.get_weights())
    ids = [
        [model.schema.vocabulary.words.index(word) + 1 for word in text.split()] for text in TEXTS
    ]
    assert_allclose(model.predict(TEXTS), stack(np.array(ids)), atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"order": "attention-first", "pooling": "max"}, {"residual": False, "dtype": "mixed_float16"}],
)
def test_the_network_learns_by_itself(options):
    keras.utils.set_random_seed(0)
    model = TextAttentionClassifier.from_data(
        TEXTS, LABELS, spacy.blank("en"), ngrams=False, learning_rate=0.02, **options
    )
    model.fit(TEXTS, LABELS, epochs=12, batch_size=8, verbose=0)
    assert model.predict(["a blue", "red e", "green"]).argmax(axis=1).tolist() == [1, 2, 0]


def test_the_attention_model_gives_all_three_in_one_pass(model):
    opened, texts = model.attention_model(), [TEXT * 2, TEXT]
    assert {id(w) for w in opened.weights} == {id(w) for w in model.weights}
    probabilities, outputs, scores = opened.predict(texts)
    assert_allclose(probabilities, model.predict(texts), atol=1e-6)
    assert (outputs.shape, scores.shape) == ((2, 22, 64), (2, 22, 22))
    assert_allclose(scores.sum(axis=2), [[1] * 22, [1] * 11 + [0] * 11], atol=1e-5)
    assert not scores[0, :11, 11:].any()  # Two pieces.
    assert_allclose(gx.attention_maps(model, texts[0]).layers[0][0], scores[0], atol=1e-6)
    for method, expected in (("attention", scores.sum(1)), ("attention_output", outputs.max(2))):
        for why, row in zip(gx.explain(model, texts, method=method), expected, strict=True):
            assert_allclose(why.scores, row[: len(why.tokens)], atol=1e-5)
    with pytest.raises(ValueError, match="fewer or shorter"):
        opened.predict([TEXT * 2000])


def test_the_ngram_part_is_a_linear_svm_on_naive_bayes_weights():
    def ngrams(text):
        words = text.split()
        runs = [f"<{w}>"[i : i + n] for w in words for n in (3, 4) for i in range(len(w) + 3 - n)]
        return [
            *map("w{}".format, words),
            *map("p{} {}".format, words, words[1:], strict=False),
            *runs,
        ]

    model = TextAttentionClassifier.from_data(TEXTS, LABELS, spacy.blank("en"))
    model.fit(TEXTS, LABELS, epochs=0, validation_split=0, verbose=0)
    counter = CountVectorizer(analyzer=ngrams, binary=True)
    x = counter.fit_transform(TEXTS).toarray()
    sides = [[x[(c == LABELS) == side].sum(0) + 1 for side in (True, False)] for c in (10, 20, 30)]
    scale = np.abs([np.log(a / a.sum() / (b / b.sum())) for a, b in sides]).max(axis=0)
    svm = LinearSVC().fit(normalize(x * scale), LABELS)
    texts = ["red red greenish e", "a blue unheard", "zzz"]
    expected = svm.decision_function(normalize(counter.transform(texts).toarray() * scale))
    model.shares.assign([0.0, 1.0])
    assert_allclose(model.predict(texts), softmax(expected, axis=1), atol=5e-3)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), st.integers(1, 12))
def test_windows_cover_each_token_once(lengths, size):
    real = np.arange(max(1, *lengths)) < np.array(lengths)[:, None]
    x = np.random.default_rng(0).normal(size=(*real.shape, 2)) * real[..., None]
    windows = Windows(tf.constant(real), size)
    assert windows.real.shape[1] <= size
    assert len(windows.texts) == sum(max(1, -(-length // size)) for length in lengths)
    assert_array_equal(windows.join(windows.cut(tf.constant(x))), x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "old"}, "`recipe` must be one of"),
        ({"pooling": "last"}, "needs order='attention-first'"),
        ({"lstm_units": 5}, "twice `lstm_units`"),
        ({"features": ["vectors"]}, "must include 'words'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        TextAttentionClassifier.from_data(TEXTS, LABELS, spacy.blank("en"), **options)
