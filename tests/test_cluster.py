"""Bulk work on a Dask cluster of two worker processes, bound to loopback."""

import os
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx import cli, cluster

TEXTS = [f"{'猫と' * (i % 5)}犬{i}を見た" for i in range(40)] + [""]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", **options) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def model():
    labels = np.arange(len(TEXTS)) % 2
    return gx.models.TextGraphClassifier.from_data(
        TEXTS, labels, "ja", graph="static", features=["words"], units=8
    )


def test_results_come_in_order_and_each_worker_loads_the_model_once(client, model):
    def loaded():
        return [id(one) for one in cluster._loaded.values()]

    assert_allclose(model.predict(TEXTS, client=client), model.predict(TEXTS), atol=1e-6)
    before = client.run(loaded)
    targets = [i % 2 for i in range(len(TEXTS))]
    for far, near in zip(
        gx.explain(model, TEXTS, targets, client=client),
        gx.explain(model, TEXTS, targets),
        strict=True,
    ):
        assert (far.text, far.label) == (near.text, near.label)
        assert_allclose(far.scores, near.scores, atol=1e-6)
    assert all(len(ids) <= 1 for ids in client.run(loaded).values())
    assert all(client.run(loaded)[worker] == ids for worker, ids in before.items() if ids)
    assert model.predict([], client=client).shape == (0, 2)


@pytest.mark.parametrize("kind", ["Node", "Graph"])
@pytest.mark.slow
def test_graphs_and_regressions_are_shared_out_too(client, kind):
    rng = np.random.default_rng(0)
    graphs = [
        gx.Graph(rng.normal(size=(n, 2)), [(0, 1), (2, 1)], rng.normal(size=n), label=n / 3)
        for n in (3, 4, 5)
    ]
    model = getattr(gx.models, f"{kind}Regressor").from_data(graphs, units=4, num_layers=1)
    model.jit_compile = False
    for far, near in zip(model.predict(graphs, client=client), model.predict(graphs), strict=True):
        assert_allclose(far, near, atol=1e-5)
    asked = {"inputs": graphs[1], "node": [1]} if kind == "Node" else {"inputs": graphs[:1]}
    [far], [near] = gx.explain(model, **asked, client=client), gx.explain(model, **asked)
    assert_allclose([*far.scores, far.prediction], [*near.scores, near.prediction], atol=1e-5)


def test_texts_are_parsed_on_the_workers(client):
    texts = [f"遠くで{i}匹の猫が鳴く" for i in range(9)]
    graphs = gx.text.to_graphs(texts, "ja", "static", client=client)
    assert [graph.tokens[2] for graph in graphs] == list("012345678")


def test_the_command_line_takes_a_scheduler(client, tmp_path, capsys):
    table = pd.DataFrame({"x": np.arange(30.0)})
    model = gx.models.TableClassifier.from_data(table, table.x > 9)
    model.save(tmp_path / "model.keras")
    (tmp_path / "run.json").write_text('{"format_version": 1, "kind": "table"}')
    table.to_csv(tmp_path / "rows.csv", index=False)
    command = ["predict", str(tmp_path), str(tmp_path / "rows.csv")]
    assert cli.run(command) == 0
    here = capsys.readouterr().out
    assert cli.run([*command, "--scheduler", client.scheduler.address]) == 0
    assert capsys.readouterr().out == here


def test_losing_a_worker_loses_no_row(client, model, tmp_path):
    def predict_or_die(marker, model, texts):
        if TEXTS[20] in texts and not marker.exists():
            marker.touch()
            os._exit(1)
        return model.predict(texts)

    parts = cluster.with_model(client, model, partial(predict_or_die, tmp_path / "died"), TEXTS)
    assert (tmp_path / "died").exists()
    assert_allclose(np.concatenate(parts), model.predict(TEXTS), atol=1e-6)
