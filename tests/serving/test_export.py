import json
import shlex
from collections import OrderedDict

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.serving import Client, ServingError, export, exporting
from kerasgx.serving.inspection import InSession


def around(function):
    layer = keras.layers.Lambda(function, output_shape=(2,))
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), layer])


def test_versions_count_up_and_a_crash_leaves_none(tmp_path, monkeypatch):
    base, model = tmp_path / "my $models", around(tf.tanh)
    assert [export(model, base).name for _ in range(2)] == ["1", "2"]
    (base / "10").mkdir()
    command = next(
        line for line in (base / "1/README.txt").read_text().splitlines() if "docker run" in line
    )
    assert f"{base}:/models/mymodels:ro" in shlex.split(command)
    assert {"127.0.0.1:8500:8500", "127.0.0.1:8501:8501"} < set(command.split())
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


@pytest.mark.parametrize("name", ["年齢", "self", "class"])
def test_column_names_that_cannot_name_a_tensor_are_numbered(tmp_path, name):
    table = pd.DataFrame({name: [1.0, 2.0], "kind": ["a", "b"]})
    model = gx.models.TableClassifier.from_data(table, [True, False], min_examples=1)
    client = Client(InSession(export(model, tmp_path)))
    assert_allclose(client.predict(table), model.predict(table), atol=1e-6)
    assert f"column_0, float64 (any): Column '{name}'" in (tmp_path / "1/README.txt").read_text()


def test_a_column_may_have_a_name_that_an_export_uses_itself(tmp_path):
    names = [
        "row",
        "node",
        "pair",
        "pairs",
        "error",
        "numbers",
        "sources",
        "unknown",
    ]
    table = pd.DataFrame({name: ["a", "b"] for name in names} | {"length": [1.5, 2.5]})
    model = gx.models.TableClassifier.from_data(table, [0, 1], architecture="mlp", min_examples=1)
    session, request = InSession(export(model, tmp_path)), {k: table[k].to_numpy() for k in table}
    answer = session.call("serving_default", request)
    assert_allclose(answer["probabilities"], model.predict(table), atol=1e-6)
    with pytest.raises(ServingError, match="length must be of the type float64"):
        session.call("serving_default", request | {"length": np.array([1, 2])})


def test_outputs_keep_their_names_and_a_large_example_does_not_become_the_warm_up(tmp_path):
    x = keras.Input((4,), name="x")
    model = keras.Model(x, [keras.layers.Dense(1, name=name)(x) for name in ("price", "age")])
    example = np.random.default_rng(0).random((1500, 4), "float32")
    with pytest.warns(UserWarning, match="no `explain`"):
        folder = export(model, tmp_path, example=example)
    session = InSession(folder)
    answer = session.call("serving_default", {"x": example[:3]})
    assert_allclose([answer["price"], answer["age"]], model(example[:3]), atol=1e-6)
    assert len(json.loads((folder / "sample_request.json").read_bytes())["instances"]) == 8
    with pytest.raises(ServingError, match=r"x must have the shape \(any, 4\)"):
        session.call("serving_default", {"x": example[:3, :1].copy()})


@pytest.mark.parametrize("form", ["edges", "adjacency", "disjoint"])
def test_a_model_of_one_whole_graph_is_exported(tmp_path, form):
    rng, x = np.random.default_rng(0), keras.Input((4,), name="x")
    edges = keras.Input((2,), dtype="int32", name="edges")
    given = {"x": rng.random((5, 4), "float32"), "edges": np.int32([[0, 1], [3, 4], [4, 3]])}
    if form == "adjacency":
        inputs = [x, keras.Input((None,), name="a")]
        h = keras.layers.Dense(2)(keras.ops.matmul(inputs[1], x))
        given = {"x": given["x"], "a": rng.random((5, 5), "float32")}
    else:
        inputs, h = [x, edges], gx.layers.GraphAttention(2)(x, edges=edges)
    if form == "disjoint":
        inputs.append(keras.Input((), dtype="int32", name="ids"))
        h, given["ids"] = (
            gx.layers.GraphPooling()(
                h, graph_ids=inputs[2], num_graphs=keras.ops.max(inputs[2]) + 1
            ),
            np.int32([0, 0, 0, 1, 1]),
        )
    model, arrays = keras.Model(inputs, h), list(given.values())
    with pytest.warns(UserWarning, match="not separate examples"):
        folder = export(model, tmp_path, example=None if form == "adjacency" else arrays)
    answer = InSession(folder).call("serving_default", given)
    assert_allclose(answer["outputs"], model(arrays), atol=1e-6)
    assert "inputs" in json.loads((folder / "sample_request.json").read_bytes())
    assert not (folder / "batching.config").exists()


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
    answer = session.call(
        "explain", request | {"target": np.int32([-1]), "max_steps": np.int32([8])}
    )
    found = [
        answer[key].item() for key in ("amount_scores", "country_scores", "delta", "converged")
    ]
    assert_allclose(found, [2, 10, 12, True], 1e-5)
    with pytest.raises(ValueError, match="may name only the model's inputs"):
        export(model, tmp_path, baseline={"county": "US"}, output="score")
