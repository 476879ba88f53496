"""A task or a kind of input is one file, here this one, and a line in one list."""

import json
import sys
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd

import kerasgx as gx
from kerasgx import cli, kinds, tasks
from kerasgx.serving.inspection import InSession
from kerasgx.tables.schema import TableSchema


@dataclass(frozen=True)
class Counts(tasks.Regression):
    name = "counts"

    def columns(self, predictions, rule, threshold=None):
        return {"count": predictions[:, 0].round().astype(int).astype(str).tolist()}


class Readings(TableSchema):
    kind = "readings"


@keras.saving.register_keras_serializable("tests")
class ReadingsClassifier(gx.models.TableClassifier):
    schema_class = Readings


def test_a_new_task_trains_reports_predicts_audits_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(tasks.TASKS, Counts.name, Counts)
    pd.DataFrame({"x": np.arange(60), "y": np.arange(60) // 10}).to_csv("a.csv", index=False)
    for line in (
        "train table a.csv --label y --task counts --architecture mlp --epochs 1 --out run",
        "predict run a.csv --out b.csv",
        "audit run a.csv --out c.csv",
        "export run served",
    ):
        assert cli.run(line.split()) == 0, capsys.readouterr().err
    assert json.loads((tmp_path / "run/metrics.json").read_text())["task"] == "counts"
    assert list(pd.read_csv("b.csv")) == ["x", "y", "count"]


def test_a_new_kind_is_explained_reported_audited_and_served(tmp_path, monkeypatch):
    monkeypatch.setitem(kinds.KINDS, "readings", kinds.KINDS["table"] | {"schema": "new:Readings"})
    monkeypatch.setitem(sys.modules, "new", sys.modules[__name__])
    monkeypatch.delitem(kinds.KINDS, "table")
    wine = gx.datasets.load("wine")
    model = ReadingsClassifier.from_data(*wine.train, architecture="mlp")
    assert gx.runs.write_run(tmp_path / "run", model, wine.train, wine.test)["test_size"] == 36
    assert len(gx.audit(model, *wine.train)) == 142
    client = gx.serving.Client(InSession(gx.serving.export(model, tmp_path / "served")))
    row = wine.test[0].iloc[0]
    np.testing.assert_allclose(client.explain(row).scores, gx.explain(model, row).scores, atol=1e-3)
