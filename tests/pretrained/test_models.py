"""Models with a pretrained encoder. `tests/models/test_contract.py` has what all models share."""

import io
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from tiny_encoders import reference, write_encoder

import kerasgx as gx
from kerasgx import cli
from kerasgx.attribution.explaining import subject_of
from kerasgx.feeds.feed import Batching
from kerasgx.models import encoder_choice
from kerasgx.serving.inspection import InSession
from kerasgx.serving.transports import ServingError
from kerasgx.training.tuning_adam import TuningAdam

RNG = np.random.default_rng(0)
FLAGS = RNG.integers(2, size=90)
TEXTS = [f"the {['bad', 'good'][flag]} film {i}" for i, flag in enumerate(FLAGS)]


@pytest.fixture(scope="module")
def trained(encoder):
    keras.utils.set_random_seed(0)
    model = gx.models.TextClassifier.from_data(TEXTS, FLAGS, "xx", encoder=encoder)
    model.fit(TEXTS, FLAGS, verbose=0)
    return model


def test_few_texts_are_all_learned_from_and_folds_calibrate(trained):
    assert list(trained.history.history) == ["accuracy", "loss"]
    assert trained.calibration.rule()["held_out"] == len(TEXTS)
    assert trained.predict_labels(["good", "so bad"]).tolist() == [1, 0]
    assert trained.encoder_name == "tiny-bert"


def test_scores_are_an_integral_from_the_empty_text_with_one_for_each_word(trained):
    texts = ["The  GOOD-ish film,\n猫でした!", "hi " * 1100 + "bad", " "]
    whys = gx.explain(trained, texts, 1)
    assert whys[0].tokens == ["The", "GOOD", "-", "ish", "film", ",", "猫", "でした", "!"]
    assert [len(why.scores) for why in whys[1:]] == [1101, 0]
    *ends, start = logit(trained.predict([*texts, ""])[:, 1].astype(float))
    assert_allclose([why.scores.sum() for why in whys], np.array(ends) - start, 0.011, 1e-3)
    assert [np.abs(why.scores).argmax() for why in whys[:2]] == [1, 1100]

    # The same integral by differences, which takes no gradient.
    [gated] = subject_of(trained).batches(texts[:1])
    alphas, step = (np.arange(100) + 0.5)[:, None, None] / 100, 0.004 * np.eye(9)
    above, below = (
        gated.explained(np.float32(alphas + x).reshape(-1, 9), np.zeros(900, "int32"))[:, 1]
        for x in (step, -step)
    )
    assert_allclose(whys[0].scores, (above - below).reshape(100, 9).mean(0) / 0.008, 0.02, 0.02)


def test_a_closed_gate_deletes_its_word(encoder):
    model = gx.models.TextClassifier.from_data(TEXTS, FLAGS, "xx", encoder=encoder, ngrams=False)
    encoded = model.encoder(next(model.schema.batches(model.schema.read(["good film"])))[1])
    swapped = model.encoder(next(model.schema.batches(model.schema.read(["bad film"])))[1])
    vectors = [
        model.network.vectors(model.encoder.gated(one, np.float32([gates])))[0]
        for one, gates in ((encoded, [1, 1]), (encoded, [0, 1]), (swapped, [0, 1]))
    ]
    assert_allclose(vectors[0], reference(Path(encoder), [2, 5, 7, 3])[0].mean(0), atol=1e-5)
    assert_allclose(vectors[1], vectors[2], atol=1e-6)


def test_a_saved_model_needs_no_encoder_and_keeps_what_it_learned(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "private" / "mine")
    model = gx.models.TextClassifier.from_data(TEXTS, FLAGS, "xx", encoder=folder)
    model.fit(TEXTS, FLAGS, epochs=0, verbose=0)
    model.save(tmp_path / "a.keras")
    shutil.rmtree(folder)
    loaded = keras.models.load_model(tmp_path / "a.keras")
    assert "private" not in json.dumps(loaded.get_config())
    assert_allclose(loaded.predict(TEXTS), model.predict(TEXTS), atol=1e-6)
    loaded.fit(TEXTS, FLAGS, epochs=1, verbose=0)
    assert (loaded.shares.numpy() <= model.shares.numpy() + 1e-6).all()
    loaded.fit(["hi yes", "lo no"] * 4, [1, 0] * 4, verbose=0)
    assert (loaded.predict_labels(TEXTS) == FLAGS).all()


def test_tuning_that_does_harm_is_undone_and_useless_ngrams_get_no_say(encoder):
    keras.utils.set_random_seed(0)
    # Only the encoder knows that these letters are alike: no n-gram of them occurs twice.
    texts = [f"{text.split()[1]}{i}x{i}" for i, text in enumerate(TEXTS)]
    options = {"encoder": encoder, "learning_rate": 3.0, "min_examples": 60}
    model = gx.models.TextClassifier.from_data([f"the {x}" for x in texts], FLAGS, "xx", **options)
    before = model.network.reader.get_weights()
    model.fit([f"the {x}" for x in texts], FLAGS, epochs=2, verbose=0)
    assert model.history.epoch == [0, 1]
    for found, expected in zip(model.network.reader.get_weights(), before, strict=True):
        assert_allclose(found, expected)
    assert model.shares.numpy()[1] == 0


def test_an_option_of_the_other_network_is_refused():
    with pytest.raises(ValueError, match=r"\['units'\].*encoder=None"):
        gx.models.TextClassifier.from_data(TEXTS, FLAGS, units=8)


def test_a_stopped_tuning_goes_on_to_the_same_weights(encoder, tmp_path, monkeypatch):
    def stop(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def weights(*callbacks, **options):
        keras.utils.set_random_seed(0)
        model = gx.models.TextClassifier.from_data(
            TEXTS, FLAGS, "xx", encoder=encoder, ngrams=False
        )
        model.fit(
            TEXTS, FLAGS, epochs=3, calibrate=False, callbacks=callbacks, verbose=0, **options
        )
        return np.concatenate([weight.numpy().ravel() for weight in model.trainable_weights])

    monkeypatch.setattr("kerasgx.training.checkpoint._WORK_PER_SAVE", 0)
    with pytest.raises(KeyboardInterrupt):
        weights(keras.callbacks.LambdaCallback(on_epoch_begin=stop), checkpoint=tmp_path / "a")
    assert_allclose(weights(checkpoint=tmp_path / "a"), weights(), atol=1e-7)


def test_validation_chooses_between_encoders(encoder, tmp_path):
    blind = write_encoder(tmp_path / "blind", "distilbert")
    (blind / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n")
    task = gx.tasks.Classification.find(FLAGS)
    assert encoder_choice.best_encoder((blind, encoder), TEXTS, task, FLAGS).name == encoder


def test_training_draws_windows_from_all_of_a_long_text(trained):
    feed = trained.feed(["hi " * 3000 + "good", "bad"])
    batches = feed.training_batches(np.arange(2), Batching(None, True, None, RNG))
    drawn = [batch["pieces"] for _ in range(30) for _, batch in batches]
    assert len(drawn) == 30 * len(batches)
    assert max(pieces.shape[1] for pieces in drawn) <= 1024
    assert any((pieces == 5).any() for pieces in drawn)


def test_the_optimizer_is_adam_at_a_rate_that_rises_and_falls():
    variable, optimizer = keras.Variable(np.zeros(1, "float32")), TuningAdam(0.5)
    optimizer.build([variable])
    for _ in range(2):
        optimizer.plan(20)
        path = [variable.numpy()[0]]
        for _ in range(21):
            optimizer.apply([keras.ops.ones(1)], [variable])
            path.append(variable.numpy()[0])
        # With a constant gradient, each of Adam's steps is as long as its rate.
        shares = [0.5, 1, *np.arange(18, 0, -1) / 18, 1]
        assert_allclose(-np.diff(path), 0.5 * np.array(shares), atol=1e-4)


@pytest.mark.slow
def test_the_tree_model_takes_its_words_from_an_encoder(encoder, tmp_path):
    keras.utils.set_random_seed(0)
    texts, labels = ["猫が満足でした。", "部屋は bad film だ"] * 4, [1, 0] * 4
    options = {"encoder": encoder, "features": ["words"], "min_examples": 9, "units": 8}
    model = gx.models.TextGraphClassifier.from_data(texts, labels, **options, learning_rate=0.05)
    model.fit(texts, labels, epochs=12, validation_split=0, verbose=0)
    assert model.predict_labels(texts[:2]).tolist() == [1, 0]
    why = gx.explain(model, texts[0])
    assert why.converged
    assert "nsubj" in why.draw().to_svg()
    assert gx.attention_maps(model, texts[0]).tokens == why.tokens

    session = InSession(gx.serving.export(model, tmp_path))
    assert_allclose(gx.serving.Client(session).explain(texts[0]).scores, why.scores, 1e-3, 1e-4)
    with pytest.raises(ServingError, match="at most"):
        session.call("describe", {"row": np.zeros(10**6, np.int32)})
    request = model.schema.request(model.schema.read(texts[:2]))
    for name, value in (("pieces", 9999), ("piece_words", 99), ("num_pieces", 99)):
        with pytest.raises(ServingError, match=f"{name} must"):
            session.call("serving_default", request | {name: np.full_like(request[name], value)})


def test_each_text_column_has_its_own_meaning_with_no_other_column_and_no_encoder():
    pros, cons = (np.where(side == FLAGS, "the battery", "the screen") for side in (1, 0))
    table = pd.DataFrame({"pros": [f"{x} {i}" for i, x in enumerate(pros)], "columns": cons})
    model = gx.models.TableClassifier.from_data(table, FLAGS, text=list(table), encoder=None)
    model.jit_compile = False
    model.fit(table, FLAGS, epochs=2, verbose=0)
    why = gx.explain(model, {"columns": "battery", "pros": "battery"}, 1)
    assert why.names == ["pros: battery", "columns: battery"]
    assert why.scores[0] > 0.3 > -0.3 > why.scores[1]
    assert why.parts["pros"].strongest == why.parts["columns"].strongest == abs(why.scores).max()
    with pytest.raises(ValueError, match=r"lacks the columns \['pros'\]"):
        model.predict(table[["columns"]])


def test_a_messy_table_with_texts_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prices = RNG.uniform(1, 9, len(TEXTS))
    table = pd.DataFrame({"本文": TEXTS, "price": prices, "y": prices + 4 * FLAGS})
    table.loc[3, "本文"], table.loc[4, "本文"] = None, "a " * 60_000
    table.to_csv("a.csv", index=False, sep=";", decimal=",", encoding="cp932")
    assert (
        cli.run(
            [
                "train",
                "table",
                "a.csv",
                "--label",
                "y",
                "--text",
                "本文",
                "--encoder",
                "none",
                "--out",
                "run",
            ]
        )
        == 0
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    assert metrics["test_r2"] > 0.9
    assert "TF-IDF" in metrics["baseline"]
    assert "more than 100,000 characters" in capsys.readouterr().err

    assert cli.run(["predict", "run", "a.csv"]) == 0
    answers = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert answers.prediction.isna().tolist() == [row == 4 for row in range(len(table))]
    assert cli.run(["explain", "run", "a.csv", "--json", "--limit", "1"]) == 0
    why = json.loads(capsys.readouterr().out)
    assert [one["column"] for one in why["scores"]] == ["price", *["本文"] * 4]
    assert TEXTS[0][why["scores"][2]["start"] : why["scores"][2]["end"]] in ("good", "bad")
    total = sum(one["score"] for one in why["scores"])
    assert_allclose(why["baseline"] + total, answers.prediction[0], atol=0.06)


def test_train_text_takes_chinese(tiny_defaults, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [
        f"这家酒店的房间{['很脏', '干净'][flag]}，第{i}次。" for i, flag in enumerate(FLAGS[:40])
    ]
    pd.DataFrame({"text": texts, "label": FLAGS[:40]}).to_csv("a.csv", index=False)
    assert cli.run(["train", "text", "a.csv", "--epochs", "1", "--out", "run"]) == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_bytes())
    assert metrics["test_accuracy"] == metrics["baseline_accuracy"] == 1
    assert "pretrained encoder tiny-bert" in (tmp_path / "run/report.html").read_text("utf-8")
