"""`kerasgx serve --backend`, before the server that the other tests have."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.server.app import Access, create_app
from kerasgx.server.sources import Source

GRAPH = {"features": np.eye(3, 4).tolist(), "edges": [[1, 0], [2, 0]]}
ROW = {"Age": 1e9, "kind": "a"}


def client_of(source, **access):
    source.start()
    return TestClient(create_app(source, Access(**access)), "http://localhost")


@pytest.fixture(scope="module")
def gateway(double):
    return cache(lambda name: client_of(Source(None, double.grpc, name)))


def probabilities(answers):
    return [[x for key, x in one.items() if key.startswith("probability_")] for one in answers]


@pytest.mark.parametrize("name", ["dependency", "attention", "table", "graphs"])
def test_raw_instances_get_the_model_s_answers(gateway, zoo, name):
    model, inputs = zoo[name]
    instances = inputs
    if name == "table":
        instances = json.loads(inputs.to_json(orient="records"))
    elif name == "graphs":
        instances = [{"features": x.features.tolist(), "edges": x.edges.tolist()} for x in inputs]
    answers = gateway(name).post("/predict", json={"instances": instances}).json()["predictions"]
    assert_allclose(probabilities(answers), model.predict(inputs), atol=1e-5)
    assert [one["prediction"] for one in answers] == model.predict_labels(inputs).tolist()
    body = {"instances": instances, "target": model.class_names[1]}
    served = gateway(name).post("/explain", json=body).json()["explanations"]
    own = gx.explain(model, inputs, model.class_names[1], max_steps=256)
    for found, why in zip(served, own, strict=True):
        assert found.keys() - {"notes"} == why.to_dict().keys()
        assert_allclose([one["score"] for one in found["scores"]], why.scores, 1e-4, 1e-4)


def test_a_graph_is_answered_for_one_node_or_for_all(gateway, zoo):
    named = GRAPH | {"ids": ["a", "b", "c"], "edges": [["b", "a"], ["c", "a"]], "node": "a"}
    every, one = (
        gateway("nodes").post("/predict", json={"instances": [GRAPH, named]}).json().popitem()[1]
    )
    expected = zoo["nodes"][0].predict(gx.Graph(**GRAPH))
    assert_allclose(probabilities([*every["nodes"], one]), expected[[0, 1, 2, 0]], atol=1e-5)
    [why] = gateway("nodes").post("/explain", json={"instances": [named]}).json()["explanations"]
    assert (why["node"], [edge["source"] for edge in why["scores"]]) == ("a", ["b", "c"])


def test_cells_are_read_as_in_a_file_and_odd_ones_are_noted(gateway):
    rows = [ROW, {"age ": "1,000,000,000", "kind": " A", "other": [1]}, ROW | {"kind": "new"}]
    body = {"instances": rows, "threshold": {"2": 0}}
    plain, written, odd = gateway("table").post("/predict", json=body).json()["predictions"]
    assert plain == written
    assert (plain["prediction"], "notes" in plain) == (2, False)
    assert odd["notes"][0].startswith("kind: with a value that training had too seldom or never")


@pytest.mark.parametrize(
    ("name", "route", "body", "field"),
    [
        ("table", "predict", {"instances": [ROW, ROW, {"Age": 1}]}, "instances[2].kind"),
        ("table", "predict", {"instances": [ROW, ROW | {"Age": "old"}]}, "instances[1].Age"),
        ("table", "predict", {"instances": [ROW | {"Age": 10**400}]}, "instances[0].Age"),
        ("table", "predict", {"instances": [[1, "a"]]}, "instances[0]"),
        ("table", "predict", {"instances": [ROW] * 1001}, "instances"),
        ("table", "predict", {"instances": ROW}, "instances"),
        ("table", "predict", {"instances": [ROW], "treshold": 1}, "treshold"),
        ("table", "predict", {"instances": [ROW], "threshold": 7}, "threshold"),
        ("table", "explain", {"instances": [ROW], "target": "none"}, "target"),
        ("table", "explain", {"instances": [ROW], "max_steps": 257}, "max_steps"),
        ("attention", "predict", {"instances": ["猫", None]}, "instances[1]"),
        ("attention", "predict", {"instances": ["猫", "猫と" * 60]}, "instances[1]"),
        ("attention", "explain", {"instances": ["猫" * 30_001]}, "instances[0]"),
        ("graphs", "predict", {"instances": ["CCO"]}, "instances[0]"),
        (
            "graphs",
            "predict",
            {"instances": [GRAPH | {"edges": [[0, 3]]}]},
            "instances[0].edges[0]",
        ),
        (
            "graphs",
            "predict",
            {"instances": [GRAPH | {"features": [[1]] * 3}]},
            "instances[0].features",
        ),
        (
            "graphs",
            "predict",
            {"instances": [{"features": [["1"]]}]},
            "instances[0].features[0][0]",
        ),
        ("nodes", "explain", {"instances": [GRAPH]}, "instances[0].node"),
        ("nodes", "predict", {"instances": [GRAPH | {"node": 3}]}, "instances[0].node"),
    ],
)
def test_a_mistake_is_named_by_its_field(gateway, name, route, body, field):
    response = gateway(name).post(f"/{route}", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)


CELLS = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(max_size=3)
KEYS = st.sampled_from([*ROW, *GRAPH, "nodes", "ids", "id", "node", "edge_weights", "source"])
VALUES = st.recursive(CELLS, lambda x: st.lists(x, max_size=3) | st.dictionaries(KEYS, x))


@settings(max_examples=100)
@given(st.sampled_from(["table", "nodes", "attention"]), VALUES, st.dictionaries(KEYS, VALUES))
def test_any_json_is_answered_or_refused(gateway, name, value, changes):
    for instance in (value, (ROW if name == "table" else GRAPH) | changes):
        body = json.dumps({"instances": [instance]})
        assert gateway(name).post("/predict", content=body).status_code in (200, 422)


def test_limits_tokens_and_other_hosts(double, gateway):
    body, source = {"instances": [ROW]}, Source(None, f"{double.rest}/v1/models/table")
    client, key = (
        client_of(source, token="secret", max_bytes=100),
        {"Authorization": "Bearer secret"},
    )
    for headers in ({}, {"Authorization": "Bearer secre"}):
        assert client.post("/predict", json=body, headers=headers).status_code == 401
        assert client.get("/model", headers=headers).status_code == 401
        assert "Age" not in client.get("/openapi.json", headers=headers).text
    assert "Age" in client.get("/openapi.json", headers=key).text
    assert client.get("/health").json() == {"status": "ok"}

    def status(content):
        return client.post("/predict", content=content, headers=key).status_code

    assert status(json.dumps(body).encode("utf-8-sig")) == 200
    assert status('{"instances": ["猫"]}'.encode("cp932")) == status(b"[]") == status(b"") == 400
    assert status(b" " * 101) == status(iter([b" " * 60] * 2)) == 413
    assert gateway("table").get("/model", headers={"Host": "example.test"}).status_code == 403


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "not found"), ("full-table", "queue is full")]
)
def test_a_backend_that_cannot_answer_gives_503(double, name, cause):
    client = client_of(Source(None, double.rest, name))
    response = client.post("/predict", json={"instances": [ROW]})
    assert response.status_code == client.get("/health").status_code == 503
    assert cause in response.json()["error"]


@pytest.fixture(scope="module")
def command(double, exports, tmp_path_factory):
    """The real command, in a process where TensorFlow cannot be imported."""
    folder = tmp_path_factory.mktemp("blocked")
    (folder / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    line = [sys.executable, "-m", "kerasgx", "serve", exports / "dependency", "--port", "0"]
    with subprocess.Popen(
        [*line, "--backend", double.rest],
        env=os.environ | {"PYTHONPATH": str(folder), "KERASGX_TOKEN": "secret"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0), "It logs nothing of its callers."


def test_concurrent_callers_each_get_their_own_answer(command, zoo):
    model, texts = zoo["dependency"]
    asked = [*texts, 7, "猫と" * 60] * 6
    with (
        httpx.Client(headers={"Authorization": "Bearer secret"}, trust_env=False) as client,
        ThreadPoolExecutor(16) as pool,
    ):
        responses = pool.map(
            lambda x: client.post(f"{command}/predict", json={"instances": [x]}), asked
        )
    for text, response in zip(asked, responses, strict=True):
        assert response.status_code == (200 if text in texts else 422)
        if text in texts:
            assert_allclose(
                probabilities(response.json()["predictions"]), model.predict(text), 0, 1e-5
            )


def test_the_page_explains_what_is_typed(command, zoo, browser_page):
    page, typed = browser_page(command), "残念 <img src=x onerror=alert(1)>"
    page.fill("#token", "secret")
    page.click("#sign-in button")
    page.fill("textarea", typed)
    page.click("#explain")
    why = gx.explain(zoo["dependency"][0], typed, max_steps=256)
    assert page.inner_text("#result h2") == f"{why.label}: probability {why.probability:.1%}"
    assert page.inner_text(".kerasgx-text") == typed
    page.fill("textarea", "猫と" * 60)
    page.click("#explain")
    assert "at most 100 tokens" in page.inner_text("#error:not(:empty)")
    page.click("text=the API")
    page.wait_for_selector(".opblock-summary-path:has-text('/explain')")
