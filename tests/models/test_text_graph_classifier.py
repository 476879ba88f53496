import keras
import numpy as np
import pandas as pd
import pytest
import spacy
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx.models import TextGraphClassifier

TEXTS = [f"{a} {word} {b}" for word in ("red", "green", "blue") for a in "abcd" for b in "efgh"]
LABELS = np.repeat([30, 10, 20], 16)


def small_model(language=None, **options):
    language = language or spacy.blank("en")
    return TextGraphClassifier.from_data(TEXTS, LABELS, language, graph="static", **options)


def test_the_default_model_beats_tfidf_on_the_reviews(review_model, reviews):
    texts, labels = reviews.test
    predicted = np.array(review_model.class_names)[review_model.predict(texts).argmax(axis=1)]
    accuracy = np.mean(predicted == labels)
    assert accuracy > max(
        0.8, np.mean(gx.runs.text_baseline(*reviews.train, texts, "ja") == labels)
    )
    assert review_model.evaluate(texts, labels, verbose=0)[1] == pytest.approx(accuracy)


def test_batch_company_and_order_change_nothing(review_model):
    texts = ["部屋は狭いが、朝食は最高だった。" * 4, "", "猫", " \n", "とても残念でした。"]
    alone = np.concatenate([review_model.predict(text) for text in texts])
    assert_allclose(alone.sum(axis=1), 1, atol=1e-6)
    for batch_size in (2, 2, 5):
        assert_allclose(review_model.predict(texts, batch_size=batch_size), alone, atol=1e-6)
    assert review_model.predict([]).shape == (0, 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lstm": True, "pooling": "attention", "attention": "gatv2"},
        {"residual": False, "self_loops": True, "pooling": "max", "dtype": "mixed_float16"},
    ],
)
@pytest.mark.slow
def test_learns_three_classes_without_pretrained_vectors(options):
    keras.utils.set_random_seed(0)
    model = small_model(learning_rate=0.02, **options)
    model.fit(pd.Series(TEXTS, index=range(100, 148)), LABELS, epochs=12, batch_size=8, verbose=0)
    assert model.class_names == [10, 20, 30]
    texts = ["z blue", "red", "z z green z z z z"]
    assert model.predict(texts).argmax(axis=1).tolist() == [1, 2, 0]
    assert_allclose(model.predict(texts)[1], model.predict(["red"])[0], atol=2e-3)
    assert all(why.converged for why in gx.explain(model, texts))


def test_stops_early_and_keeps_the_best_weights():
    model, misleading = small_model(), (TEXTS, LABELS[::-1] % 30 + 10)
    history = model.fit(
        TEXTS, LABELS, validation_data=misleading, patience=2, calibrate=False, verbose=0
    ).history
    assert len(history["val_loss"]) == np.argmin(history["val_loss"]) + 3 < 40
    assert model.evaluate(*misleading, verbose=0)[0] == pytest.approx(min(history["val_loss"]))


def test_the_same_seed_gives_the_same_model():
    def train():
        keras.utils.set_random_seed(3)
        model = small_model(num_layers=1)
        model.fit(TEXTS, LABELS, epochs=2, batch_size=8, verbose=0)
        return model.predict(TEXTS)

    assert_array_equal(train(), train())


def test_a_class_of_two_trains_and_class_weights_go_by_name():
    texts, labels = [f"same {i}" for i in range(22)], ["many"] * 20 + ["few"] * 2
    model = TextGraphClassifier.from_data(
        texts, labels, spacy.blank("en"), graph="static", num_layers=0, learning_rate=0.05
    )
    model.fit(texts, labels, class_weight={"few": 1000}, patience=None, epochs=10, verbose=0)
    assert model.class_names[model.predict("same").argmax()] == "few"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"], "1 for 2 examples"),
        (["a", "a"], "at least two classes"),
        (["a", float("nan")], "nan at position 1"),
        (["a", 1], "all strings or all numbers"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        TextGraphClassifier.from_data(["猫", "犬"], labels, "ja")


def test_unknown_classes_and_arguments_are_named(review_model):
    with pytest.raises(ValueError, match=r"among the model's classes.*neutral"):
        review_model.evaluate(["猫"], ["neutral"])
    with pytest.raises(ValueError, match="num_layer"):
        small_model(num_layer=2)


def test_a_customised_pipeline_must_be_handed_back(tmp_path):
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case("redblue", [{"ORTH": "red"}, {"ORTH": "blue"}])
    small_model(nlp).save(tmp_path / "custom.keras")
    loaded = keras.models.load_model(tmp_path / "custom.keras")
    with pytest.raises(ValueError, match="use_parser"):
        loaded.predict(["redblue"])
    loaded.use_parser(nlp)
    assert loaded.schema.read(["redblue"])[0].tokens == ["red", "blue"]


def test_an_unchanged_pipeline_is_found_again(tmp_path, english):
    model = TextGraphClassifier.from_data(TEXTS, LABELS, spacy.load("en_core_web_md"))
    model.save(tmp_path / "model.keras")
    texts = ["The cat saw a crimson dog."]
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert_array_equal(loaded.predict(texts), model.predict(texts))


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    model, path = small_model(), tmp_path / "model.keras"
    path.write_text("earlier")
    monkeypatch.setattr(model.encoder.embedding, "save_own_variables", lambda store: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade kerasgx"):
        TextGraphClassifier.from_config(small_model().get_config() | {"format_version": 99})


def test_adversarial_training_does_not_smother_a_weak_signal():
    """Each word leans only a little, so a full step from the start would outweigh them all."""
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 2
    sides = (labels[:, None] + (rng.random((800, 20)) < 0.4)) % 2
    texts = [" ".join(f"w{side}x{rng.integers(10)}" for side in row) for row in sides]
    keras.utils.set_random_seed(0)
    model = TextGraphClassifier.from_data(
        texts[:600], labels[:600], spacy.blank("en"), graph="static", adversarial=0.9
    )
    model.fit(texts[:600], labels[:600], epochs=10, verbose=0)
    assert model.evaluate(texts[600:], labels[600:])[1] > 0.7  # The best possible is 0.81.


def test_each_word_gets_its_own_pretrained_vector(review_model):
    words = ["猫", "最高", "Tokyo", "not a word at all", ""]
    nlp, embedding = review_model.schema.parser.nlp, review_model.encoder.embedding
    table = np.asarray(nlp.vocab.vectors.data)
    centred = np.array([nlp.vocab.get_vector(word) for word in words[:3]]) - table.mean(axis=0)
    expected = 3 * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    learned = [(w, np.zeros(w.shape, "float32")) for w in (embedding.words, embedding.kanji)]
    with keras.StatelessScope(learned):
        [found] = embedding(tf.constant([words])).numpy()
    assert_allclose(found, np.pad(expected, [(0, 2), (0, 0)]) @ embedding.kernel.numpy(), atol=1e-3)
