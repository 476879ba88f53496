import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_a_file_is_audited_and_explained_with_its_similar_rows(command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"note": "=1+1", "x": rng.normal(size=200).round(3)})
    table["x"] += np.sign(table["x"])
    table["label"] = np.where(table["x"] > 0, "high", "low")
    table.loc[20, "label"] = "low" if table["x"][20] > 0 else "HIGH "
    table.loc[5, "label"] = ""
    table.to_csv("a.csv", index=False)
    command("train table a.csv --label label --architecture mlp --epochs 2 --out run")

    assert "Doubtful labels: 1 of 199" in command("audit run a.csv --out found.csv").err
    found = pd.read_csv("found.csv")
    assert found["line"].iloc[[0, -1]].tolist() == [22, 7] and len(found) == 200
    assert found["doubtful"][:2].tolist() == ["yes", "no"] and found["note"][0] == "'=1+1"
    assert found["suggested"][0] == ("high" if table["x"][20] > 0 else "low")

    table[30:31].to_csv("new.csv", index=False)
    closest = json.loads(command("explain run new.csv --json --similar a.csv").out)["similar"][0]
    assert (closest["line"], closest["label"]) == (32, table["label"][30])
    table.drop(columns="label").to_csv("new.csv", index=False)
    assert "'label'" in command("audit run new.csv", 1).err


@pytest.mark.parametrize("fault", [lambda *_: {}["key"], lambda *_: int("x")])
def test_an_internal_error_is_called_ours(command, monkeypatch, fault):
    Path("a.csv").touch()
    monkeypatch.setattr("kerasgx.runs.questions.open_questions", fault)
    said = command("predict . a.csv", 70).err
    assert "a bug in kerasgx" in said and "kerasgx/cli/commands.py, line" in said
