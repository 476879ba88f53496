"""Reading published encoders: right, or refused by name."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import keras
import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub import constants
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from tiny_encoders import LENGTH, reference, write_encoder

import kerasgx as gx

TEXTS = ["a good film!", "", "the bad 猫, [SEP]"]
# From transformers 5.27.
E5_STATES = [
    [-0.5265, 0.23215, 0.21339],
    [-0.73654, 0.86238, 0.15958],
    [-0.77738, 0.69269, -0.0451],
]
SST = [[0.00019023, 0.9998098]]


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_states_and_heads_equal_the_formula(kind, tmp_path):
    folder = write_encoder(tmp_path / "model", kind, ["z", "a", "m"], num_layers=2)
    encoder = gx.pretrained.load_encoder(folder)
    ids, mask = encoder.tokenize(TEXTS)
    assert (ids == 3).sum(axis=1).tolist() == [1, 1, 1]
    states = encoder.layer(ids, mask=mask).numpy()
    model = gx.models.TextClassifier.from_pretrained(folder)
    assert model.class_names == ["z", "a", "m"]
    for row, real, found, predicted in zip(ids, mask, states, model.predict(TEXTS), strict=True):
        expected, logits = reference(folder, row[real])
        assert_allclose(found[real], expected, atol=1e-4)
        assert not found[~real].any()
        assert_allclose(predicted, softmax(logits), atol=1e-5)


def test_bfloat16_comes_near_and_is_explained_in_float32(tmp_path):
    folder = write_encoder(tmp_path / "model", labels="ab")
    model = gx.models.TextClassifier.from_pretrained(folder, dtype="mixed_bfloat16")
    exact = softmax(reference(folder, [2, 5, 7, 3])[1])
    assert 1e-5 < np.abs(model.predict("good film") - exact).max() < 0.02
    assert_allclose(gx.explain(model, "good film").predictions, exact, atol=1e-5)


def test_real_models_give_what_transformers_gives():
    text = "The film wasn't good,  but I loved İt! 😀"
    encoder = gx.pretrained.load_encoder("intfloat/e5-small-v2")
    states = encoder.layer(encoder.tokenize(text)[0]).numpy()
    assert_allclose(states[0, [0, 3, 7], :3], E5_STATES, atol=1e-4)
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    assert_allclose(gx.models.TextClassifier.from_pretrained(name).predict(text), SST, atol=1e-6)


def test_every_window_of_a_long_text_counts_alike(tmp_path):
    folder = write_encoder(
        tmp_path / "model", labels="ab", problem_type="multi_label_classification"
    )
    model, size = gx.models.TextClassifier.from_pretrained(folder), LENGTH - 2
    good, bad = (reference(folder, [2, *[piece] * size, 3])[1] for piece in (5, 6))
    text = "good " * size * 99 + "bad " * size
    assert_allclose(model.predict([text, "hi"])[0], expit(0.99 * good + 0.01 * bad), atol=1e-5)


def test_a_lone_output_is_a_regression(tmp_path):
    folder = write_encoder(tmp_path / "model", labels=["stars"])
    with pytest.raises(ValueError, match="Use `TextRegressor`"):
        gx.models.TextClassifier.from_pretrained(folder)
    found = gx.models.TextRegressor.from_pretrained(folder).predict("good")
    assert_allclose(found, reference(folder, [2, 5, 3])[1], atol=1e-5)


def test_the_layer_trains_with_right_gradients_in_a_model_that_is_saved(encoder, tmp_path):
    layer, ids = gx.pretrained.load_encoder(encoder).layer, np.array([[2, 5, 7, 3], [2, 3, 0, 0]])
    gradients = []
    for training in (False, True):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(layer(ids, mask=ids > 0, training=training) ** 3)
        gradients.append(tape.gradient(total, layer.trainable_weights))
    for plain, quick in zip(*gradients, strict=True):
        assert_allclose(quick, plain, 1e-3, 1e-4)
    inputs = keras.Input((None,), dtype="int32")
    model = keras.Model(inputs, layer(inputs, mask=inputs > 0))
    model.save(tmp_path / "own.keras")
    assert_allclose(keras.models.load_model(tmp_path / "own.keras")(ids), layer(ids, mask=ids > 0))
    with pytest.raises(ValueError, match=f"at most {LENGTH} ids"):
        layer(np.zeros((1, LENGTH + 1), int))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mpnet"}, "model_type is 'mpnet'"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"auto_map": {"AutoModel": "code.Model"}}, "auto_map"),
        ({"hidden_act": "swish"}, "activation is 'swish'"),
        ({"num_hidden_layers": 2}, "lack encoder.layer.1"),
        ({"intermediate_size": 7}, "sizes in its config"),
        ({"vocab_size": 9}, "more pieces"),
    ],
)
def test_another_kind_of_model_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(ValueError, match=f"odd' is not supported.*{message}"):
        gx.pretrained.load_encoder(write_encoder(tmp_path / "odd", **changes))


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_named(file, tmp_path):
    path = write_encoder(tmp_path / "model") / file
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match="is damaged"):
        gx.pretrained.load_encoder(path.parent)


def test_pickles_other_tokenizers_and_missing_heads_are_refused(encoder, tmp_path):
    folder = write_encoder(tmp_path / "model", "distilbert")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"no model\.safetensors.*pickles"):
        gx.pretrained.load_encoder(folder)
    options = {"tokenizer_class": "BertJapaneseTokenizer"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    with pytest.raises(ValueError, match="BertJapaneseTokenizer"):
        gx.pretrained.load_encoder(folder)
    with pytest.raises(ValueError, match="no folder"):
        gx.pretrained.load_encoder(str(tmp_path / "absent"))
    with pytest.raises(ValueError, match="no head"):
        gx.models.TextClassifier.from_pretrained(encoder)


def test_a_download_is_announced_and_a_failed_one_says_how_to_go_on(hub, capsys):
    gx.pretrained.load_encoder("us/tiny")
    assert "Downloading us/tiny (0 MB), once" in capsys.readouterr().err
    hub.is_down = True
    assert gx.pretrained.load_encoder("us/tiny").layer.num_layers == 1
    assert "Downloading" not in capsys.readouterr().err
    with pytest.raises(OSError, match=r"(?s)'us/other'.*--encoder none"):
        gx.models.TextClassifier.from_data(["a", "b"], [0, 1], encoder="us/other")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A model hub on loopback, with an empty cache."""
    folder = write_encoder(tmp_path / "served", "distilbert")

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path.rpartition("/")[2]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(403 if http.is_down else 200 if content else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{path.stem}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as http:
        http.is_down, address = False, f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        yield http
        http.shutdown()
