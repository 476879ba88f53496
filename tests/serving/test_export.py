import shlex
from collections import OrderedDict

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.serving import Client, export, exporting
from kerasgx.serving.inspection import InSession


def around(function):
    layer = keras.layers.Lambda(function, output_shape=(2,))
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), layer])


def test_versions_count_up_and_a_crash_leaves_none(tmp_path, monkeypatch):
    base, model = tmp_path / "my $models", around(tf.tanh)
    assert [export(model, base).name for _ in range(2)] == ["1", "2"]
    (base / "10").mkdir()
    command = next(
        line for line in (base / "1/README.txt").read_text().splitlines() if "docker" in line
    )
    assert f"{base}:/models/mymodels:ro" in shlex.split(command)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(exporting, "write_companions", lambda *_: 1 / 0)
        export(model, base)
    assert export(model, base).name == "11"
    assert sorted(child.name for child in base.iterdir()) == ["1", "10", "11", "2"]


@pytest.mark.filterwarnings("ignore:The export has no `explain`")
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: tf.ensure_shape(tf.py_function(tf.tanh, [x], "float32"), x.shape),
            "runs Python",
        ),
        (tf.function(lambda x: 2 * x, jit_compile=True), "needs XLA"),
        (lambda x: x + tf.random.normal(tf.shape(x)), "differ from the model's"),
    ],
    ids=["python", "xla", "random"],
)
def test_what_cannot_be_served_is_refused(tmp_path, function, message):
    with pytest.raises(ValueError, match=message):
        export(around(function), tmp_path)
    assert not list(tmp_path.iterdir())


def test_column_names_that_cannot_name_a_tensor_are_numbered(tmp_path):
    table = pd.DataFrame({"年齢": [1.0, 2.0], "target": ["a", "b"]})
    model = gx.models.TableClassifier.from_data(table, [True, False], min_examples=1)
    client = Client(InSession(export(model, tmp_path)))
    assert_allclose(client.predict(table), model.predict(table), atol=1e-6)
    assert "column_0, column_1" in (tmp_path / "1/README.txt").read_text()


def test_a_text_vectorization_goes_into_the_export(tmp_path):
    layers = [
        keras.layers.TextVectorization(vocabulary=["good", "bad"]),
        keras.layers.Embedding(4, 3),
        keras.layers.GlobalMaxPooling1D(),
    ]
    model = keras.Sequential([keras.Input((1,), dtype="string", name="text"), *layers])
    texts = np.array([["good bad"]], object)
    served = InSession(export(model, tmp_path)).call("serving_default", {"text": texts})
    assert_allclose(served["outputs"], model(tf.constant(texts)), atol=1e-6)


def test_a_baseline_and_an_output_are_built_into_the_export(tmp_path):
    inputs = [keras.Input((1,), name="amount"), keras.Input((1,), dtype="string", name="country")]
    encode = keras.layers.StringLookup(vocabulary=["US", "NG"], output_mode="one_hot")
    head = keras.layers.Dense(1, use_bias=False)
    score = head(keras.layers.concatenate([inputs[0], encode(inputs[1])]))
    head.set_weights([np.array([[1.0], [0], [0], [10]])])
    model = keras.Model(inputs, OrderedDict(score=score, box=-score))
    folder = export(model, tmp_path, baseline={"country": "US", "amount": -1}, output="score")
    request = {"amount": np.ones((1, 1), "float32"), "country": np.array([["NG"]], object)}
    session = InSession(folder)
    assert [session.call("serving_default", request)[key] for key in ("score", "box")] == [11, -11]
    answer = session.call("explain", request | {"target": [-1], "max_steps": [8]})
    found = [
        answer[key].item() for key in ("amount_scores", "country_scores", "delta", "converged")
    ]
    assert_allclose(found, [2, 10, 12, True], 1e-5)
    with pytest.raises(ValueError, match="may name only the model's inputs"):
        export(model, tmp_path, baseline={"county": "US"}, output="score")
