"""Serving what `kerasgx train` wrote, in the server's own process."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx import cli
from kerasgx.runs.folder import with_columns
from kerasgx.runs.inputs.link_files import LinkOptions, prepare_links
from kerasgx.runs.inputs.preparing_graphs import prepare_nodes
from kerasgx.runs.inputs.reading import Files
from kerasgx.server import sources
from kerasgx.server.app import Access, create_app
from kerasgx.serving import ServingError
from kerasgx.serving.inspection import InSession

pytestmark = pytest.mark.xdist_group("served runs")
RNG = np.random.default_rng(0)


@pytest.fixture
def serve(monkeypatch):
    """Signatures are traced only if a test calls them."""
    monkeypatch.setattr(sources, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(sources.Served, "warm_up", lambda *_, **__: None)

    def client(path):
        source = sources.Source(path)
        source.start()
        return TestClient(create_app(source, Access()), "http://localhost")

    return client


def ask(client, instances, route="predict"):
    response = client.post(f"/{route}", json={"instances": instances})
    assert response.status_code == 200, response.text
    return response.json().popitem()[1]


def as_run(folder, model, data):
    """A run folder without the report, which takes most of the time."""
    settings = {"format_version": 2, "kind": model.schema.kind} | data.settings
    for weight in model.trainable_weights:
        weight.assign(RNG.normal(0, 0.3, weight.shape))
    model.jit_compile = False
    with_columns(model, settings).save(folder / "model.keras")
    for name, text in (data.files | {"run.json": json.dumps(settings)}).items():
        (folder / name).write_text(text)


def test_a_retrained_model_is_picked_up_and_no_request_is_dropped(serve, tmp_path):
    table, path = pd.DataFrame({"size": [1.0, 2.0, 3.0]}), tmp_path / "model.keras"
    gx.models.TableClassifier.from_data(table, ["a", "b", "b"], architecture="mlp").save(path)
    other = gx.models.TableRegressor.from_data(table, [10.5, 20, 30], architecture="mlp")
    with serve(tmp_path) as client, ThreadPoolExecutor(1) as pool:

        def until_replaced():
            deadline = time.monotonic() + 60
            while "lower" not in (found := ask(client, [{"size": 2}])[0]):
                assert time.monotonic() < deadline
            return found

        asking = pool.submit(until_replaced)
        path.write_bytes(b"cut short")
        time.sleep(0.3)
        other.save(path)
        expected = pytest.approx(other.predict({"size": 2})[0])
        assert asking.result() == {"prediction": expected, "lower": None, "upper": None}


def test_several_labels_are_each_explained(serve, tmp_path):
    table = pd.DataFrame({"share": ["10%", "20%", "30%"]})
    model = gx.models.TableClassifier.from_data(table, [["a", "b"]] * 3, architecture="mlp")
    model.save(tmp_path / "model.keras")
    client = serve(tmp_path)
    assert client.get("/model").json()["sample"] == {"share": "20%"}
    written, number = ask(client, [{"share": "25%"}, {"share": 0.25}])
    assert written == number
    [why] = ask(client, [{"share": "25%"}], "explain")
    assert {why["label"], why["others"][0]["label"]} == set(written["prediction"]) == {"a", "b"}


@pytest.mark.slow
def test_a_node_model_from_files_takes_their_columns(serve, tmp_path):
    nodes = pd.DataFrame({"name": range(1, 31), "age": [None, *RNG.integers(20, 60, 29)]})
    nodes = nodes.assign(plan=RNG.choice(["free", "gold"], 30), label=["a", "b"] * 15)
    edges = pd.DataFrame({"source": range(1, 30), "target": range(2, 31)})
    edges = edges.assign(weight=RNG.integers(1, 9, 29), kind=RNG.choice(["call", "mail"], 29))
    for name, table in (("nodes.csv", nodes), ("edges.csv", edges)):
        table.to_csv(tmp_path / name, index=False)
    data = prepare_nodes(Files(tmp_path / "nodes.csv"), tmp_path / "edges.csv", "name")
    model = gx.models.NodeClassifier.from_data(*data.train, "residual", num_layers=1, units=4)
    as_run(tmp_path, model, data)
    expected = model.predict(*data.train)

    folder = gx.serving.export(gx.runs.load_model(tmp_path / "model.keras"), tmp_path / "models")
    rows = {"nodes": nodes, "edges": edges}
    graph = {name: json.loads(table.to_json(orient="records")) for name, table in rows.items()}
    client = serve(tmp_path / "models")
    [answer] = ask(client, [graph])
    assert_allclose([node["probability_b"] for node in answer["nodes"]], expected[:, 1], atol=1e-5)
    assert ask(
        client, json.loads((folder / "sample_instances.json").read_bytes())["instances"], "explain"
    )

    both = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    request = {
        "age": nodes["age"].to_numpy(float)[None],
        "plan": nodes["plan"].to_numpy()[None],
        "edge_weight": both["weight"].to_numpy(float)[None],
        "edge_kind": both["kind"].to_numpy()[None],
        "sources": np.int32([both["source"] - 1]),
        "targets": np.int32([both["target"] - 1]),
        "num_nodes": np.int32([30]),
        "num_edges": np.int32([58]),
    }
    session = InSession(folder)
    assert_allclose(session.call("serving_default", request)["probabilities"][0], expected, 0, 1e-5)
    with pytest.raises(ServingError, match="list each both ways"):
        session.call("serving_default", request | {"num_edges": np.int32([29])})


def test_pairs_are_scored_in_training_s_graph_or_in_their_own(serve, tmp_path):
    links = pd.DataFrame({"user": RNG.integers(1, 9, 60), "item": RNG.integers(1, 15, 60)})
    links.to_csv(tmp_path / "links.csv", index=False)
    data = prepare_links(Files(tmp_path / "links.csv"), LinkOptions())
    as_run(tmp_path, gx.models.LinkPredictor.from_data(*data.train, **data.options), data)
    (tmp_path / "pairs.csv").write_text("user,item\n1,2\n2,1\n")
    assert not cli.run(
        ["predict", *(str(tmp_path / x) for x in ("", "pairs.csv")), "--out", f"{tmp_path}/a.csv"]
    )
    own = {"edges": links.to_dict("records"), "pair": ["2", "1"]}
    found = ask(serve(tmp_path), [{"pair": [1, 2]}, {"user": 2, "item": 1.0}, own])
    expected = pd.read_csv(tmp_path / "a.csv")["probability"][[0, 1, 1]]
    assert_allclose([one["probability"] for one in found], expected, atol=1e-4)


def test_molecules_are_sent_as_smiles(serve, tmp_path):
    smiles = ["CCO", "c1ccccc1N"]
    model = gx.models.GraphRegressor.from_data(smiles, [1.5, 2.5])
    model.jit_compile = False
    model.save(tmp_path / "model.keras")
    client = serve(tmp_path / "model.keras")
    found = ask(client, [smiles[0], {"smiles": smiles[1]}])
    assert_allclose([one["prediction"] for one in found], model.predict(smiles), atol=1e-5)
    assert (
        client.post("/predict", json={"instances": ["C", "C(("]}).json()["field"] == "instances[1]"
    )


def test_what_cannot_be_served_is_refused(serve, tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save(tmp_path / "own.keras")
    with pytest.raises(ValueError, match="knows how to read raw input"):
        serve(tmp_path / "own.keras")
    with pytest.raises(FileNotFoundError, match=r"model\.keras does not exist"):
        serve(tmp_path)
