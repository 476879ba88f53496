"""Ways in which training could be confidently wrong, or could leak."""

import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import spacy
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import kerasgx as gx
from kerasgx.encoders.ngram_scores import common_ngrams
from kerasgx.training.labelled import split_for_training

ENGLISH = spacy.blank("en")


def leaning_texts(count, seed, noise=0.3):
    """Each of ten words leans a little towards the text's class."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    sides = (labels[:, None] + (rng.random((count, 10)) < noise)) % 2
    return [" ".join(f"w{2 * rng.integers(150) + side}" for side in row) for row in sides], labels


def accuracy_and_confidence(model, texts, labels):
    probabilities = model.predict(texts)
    return np.mean(probabilities.argmax(axis=1) == labels), probabilities.max(axis=1).mean()


def test_labels_of_another_task_are_refused_with_what_to_use():
    table = pd.DataFrame({"x": np.arange(40)})
    graphs = [gx.Graph([[1]], [], label=0.37 * k) for k in range(40)]
    with pytest.raises(ValueError, match="TableRegressor"):
        gx.models.TableClassifier.from_data(table, table.x * 1234 + 50_000)
    with pytest.raises(ValueError, match="GraphRegressor"):
        gx.models.GraphClassifier.from_data(graphs)
    with pytest.raises(ValueError, match=r"pass lists, such as \['profit', 'sales'\]"):
        gx.models.TableClassifier.from_data(table, ["sales,profit", "profit,sales"] * 20)


def test_minus_one_is_a_value_among_other_negative_numbers():
    graph = gx.Graph(np.ones((30, 1)), [], np.arange(30) / 2 - 2).split(0.2, 0.3)
    assert graph.labelled.all()
    assert (graph.test_mask.sum(), graph.validation_mask.sum()) == (9, 6)


def test_checkpoints_are_whole_and_more_training_keeps_what_was_learned(tmp_path):
    keras.utils.set_random_seed(0)
    train, test = leaning_texts(1500, 0), leaning_texts(2000, 1)
    model = gx.models.TextAttentionClassifier.from_data(*train, ENGLISH, units=8)
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "on_the_way.keras")
    model.fit(*train, epochs=2, callbacks=[saver], verbose=0)
    accuracy, confidence = accuracy_and_confidence(model, *test)
    assert accuracy > 0.8
    assert confidence == pytest.approx(accuracy, abs=0.05)

    loaded = keras.models.load_model(tmp_path / "on_the_way.keras")
    saved = accuracy_and_confidence(loaded, *test)
    assert_allclose(saved, (accuracy, confidence), atol=0.02)
    loaded.fit(*leaning_texts(30, 2), verbose=0)
    assert_allclose(accuracy_and_confidence(loaded, *test), saved, atol=0.025)
    # The held-out texts were learned at the end, and must not flatter the next calibration.
    model.fit(*train, epochs=1, verbose=0)
    assert_allclose(accuracy_and_confidence(model, *test), (accuracy, confidence), atol=0.04)


def test_64_examples_give_no_confident_guesses():
    keras.utils.set_random_seed(0)
    train = leaning_texts(64, 0, noise=0.45)
    model = gx.models.TextGraphClassifier.from_data(
        *train, ENGLISH, graph="static", learning_rate=0.02
    )
    model.fit(*train, epochs=20, patience=None, verbose=0)
    assert model.history.history["accuracy"][-1] > 0.9
    accuracy, confidence = accuracy_and_confidence(model, *leaning_texts(1000, 1, noise=0.45))
    assert confidence < accuracy + 0.07


def test_three_percent_of_fraud_is_not_all_missed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(8000, 3)))
    labels = np.where(rng.random(8000) < expit(1.2 * table[0] - 4.1), "fraud", "ok")
    keras.utils.set_random_seed(0)
    model = gx.models.TableClassifier.from_data(table[:3000], labels[:3000])
    model.fit(table[:3000], labels[:3000], verbose=0)
    rows, is_fraud = table[3000:], labels[3000:] == "fraud"
    assert model.predict(rows)[:, 0].mean() == pytest.approx(is_fraud.mean(), abs=0.01)
    flagged = model.predict_labels(rows) == "fraud"
    assert flagged[is_fraud].mean() > 0.1
    assert is_fraud[flagged].mean() > 0.1
    # An explanation is about the decision, although that is not the most probable class.
    whys = gx.explain(model, rows[flagged])
    assert {why.label for why in whys} == {"fraud"}
    assert min(why.probability for why in whys) < 0.5


def test_copies_stay_on_one_side_but_common_cases_need_not():
    rng = np.random.default_rng(0)
    table, labels = pd.DataFrame(rng.normal(size=(200, 2))), np.tile(rng.integers(2, size=200), 3)
    graphs = [gx.Graph([row], []) for row in table.to_numpy()]
    texts = [
        spelling.format(i) for spelling in ("text {}", "Text {}", " TEXT  {}") for i in range(200)
    ]
    for preset, x in (
        (gx.models.TableClassifier, pd.concat([table] * 3)),
        (gx.models.GraphClassifier, graphs * 3),
        (gx.models.TextAttentionClassifier, texts),
    ):
        split = split_for_training(preset.from_data(x, labels), (x, labels, None))
        assert len(split.validation) == 60
        assert set(split.validation.rows % 200).isdisjoint(split.training.rows % 200)
    common = pd.DataFrame({"sex": rng.choice(list("fm"), 600), "class": rng.integers(3, size=600)})
    model = gx.models.TableClassifier.from_data(common, labels)
    split = split_for_training(model, (common, labels, None))
    assert [len(common.iloc[part.rows].drop_duplicates()) for part in split[:2]] == [6, 6]


def test_no_test_label_reaches_calibration():
    rng = np.random.default_rng(0)
    graph = gx.Graph(rng.normal(size=(90, 3)), [(0, 1)], rng.normal(size=90)).split(0.2, 0.3)
    found = []
    for labels in (graph.labels, np.where(graph.test_mask, 1e6, graph.labels)):
        keras.utils.set_random_seed(0)
        model = gx.models.NodeRegressor.from_data(changed := graph.replace(labels=labels))
        model.jit_compile = False
        model.fit(changed, epochs=3, verbose=0)
        found.append(model.predict_interval(graph))
    assert_array_equal(*found)


def contents(folder):
    """The bytes of every file below a folder, with archives unpacked."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if path.suffix == ".keras":
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())
        else:
            yield path.read_bytes()


@pytest.mark.filterwarnings("ignore:Column 'mail' has cells")
def test_what_one_example_alone_has_cannot_be_read_or_guessed(tmp_path):
    secrets = ["kenji@example.org", "4539148803436467", "齋"]
    private = " ".join(secrets * 2)
    texts, labels = leaning_texts(40, 0)
    # A second copy of a text does not make it common.
    texts, labels = [*texts, private, private.upper()], [*labels, 0, 0]
    table = pd.DataFrame({"mail": [secrets[0], *["none"] * 41], "x": np.arange(42)})
    text_model = gx.models.TextAttentionClassifier.from_data(texts, labels, ENGLISH, units=8)
    table_model = gx.models.TableClassifier.from_data(table, labels)
    for model, x in ((text_model, texts), (table_model, table)):
        model.fit(x, labels, epochs=1, calibrate=False, verbose=0)
        model.save(tmp_path / f"{model.name}.keras")
        gx.serving.export(model, tmp_path / model.name)
    spellings = [secret.encode(way) for secret in secrets for way in ("utf-8", "unicode_escape")]
    # Any three bytes turn up among the weights by chance.
    assert not [x for x in spellings if len(x) > 3 and any(x in one for one in contents(tmp_path))]
    assert not text_model.schema.vocabulary.kanji
    guessed, public = (
        common_ngrams([tf.constant([text.split() for text in some])], unspaced=False, min_texts=1)
        for some in ([private], texts[:40])
    )
    telling = np.setdiff1d(guessed, public)
    assert len(telling) > 50
    assert not np.isin(telling, text_model.encoder.ngrams.keys.numpy()).any()


def test_a_regression_is_measured_and_summed_up_in_its_own_unit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 5)), columns=list("abcde"))
    prices = (3e5 + 4e4 * table.a - 1e3 * table.b + rng.normal(0, 500, 1500)).rename("price")
    keras.utils.set_random_seed(0)
    model = gx.models.TableRegressor.from_data(table, prices, units=(), learning_rate=0.02)
    model.fit(table, prices, epochs=30, verbose=0)
    rows, centred = table[:40], (table - table.mean())[:40]
    whys = gx.explain(model, rows)
    assert_allclose([why.scores for why in whys], centred * [4e4, -1e3, 0, 0, 0], 0.01, 500)
    assert whys[0].baseline == pytest.approx(prices.mean(), abs=300)
    assert_allclose(
        gx.weight_paths(model).effects.price / table.std(), [4e4, -1e3, 0, 0, 0], 0.01, 300
    )
    # Without the one column that supports it most, a prediction falls back by that column's score.
    supporting = [np.max(why.scores * np.sign(why.delta)) for why in whys]
    assert_allclose(gx.attribution.comprehensiveness(model, whys, 0.2), supporting, 1e-3, 1)
    top = gx.overview(whys, top=1)
    assert top[["class", "name"]].to_numpy().tolist() == [
        ["higher price", "a"],
        ["lower price", "a"],
    ]
    assert top["mean"][0] > 0 > top["mean"][1]
    assert f"from a baseline of {whys[0].baseline:,.0f}" in whys[0].to_html()
