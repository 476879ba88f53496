"""Regression, multi-label and unbalanced jobs, from a file to answers."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.runs.inputs.preparing import prepare_table
from kerasgx.runs.inputs.reading import Files
from kerasgx.serving.inspection import InSession

RNG = np.random.default_rng(0)


def answers(command, line):
    return pd.read_csv(io.StringIO(command(f"predict {line}").out), keep_default_na=False)


def explained(command, line):
    return [json.loads(row) for row in command(f"explain {line} --json").out.splitlines()]


@pytest.mark.parametrize(
    ("name", "cells", "task", "names"),
    [
        ("y", [f"${x:,}" for x in range(900, 90_000, 997)], "regression", ["y"]),
        ("y", [f"{x / 7:.2f}".replace(".", ",") for x in range(90)], "regression", ["y"]),
        ("y", [*(str(0.37 * k) for k in range(89)), "NA"], "regression", ["y"]),
        ("age", list(range(18, 48)) * 12, "regression", ["age"]),
        ("stars", [1, 2, 3, 4, 5] * 9, "classification", list("12345")),
        ("intent", list(range(30)) * 5, "classification", sorted(map(str, range(30)))),
        (
            "y",
            ["Tokyo, Japan", "Osaka, Japan"] * 9,
            "classification",
            ["Osaka, Japan", "Tokyo, Japan"],
        ),
        ("y", ["sales,profit", "profit,sales"] * 9, "multilabel", ["profit", "sales"]),
        ("y", ["a|b", "B; a", "a", "", "b", "b, c", "c"] * 4, "multilabel", ["a", "b", "c"]),
        ("y", ["8,20", "8", "20", "3", "3,8"] * 9, "multilabel", ["3", "8", "20"]),
        ("y", ["a,b", "a", "b"] * 9 + ["aa,bb"], "multilabel", ["a", "aa", "b", "bb"]),
    ],
)
def test_the_labels_decide_the_task(tmp_path, name, cells, task, names):
    table = pd.DataFrame({"x": RNG.random(len(cells)), name: cells})
    table.to_csv(tmp_path / "a.csv", index=False)
    found = prepare_table(Files(tmp_path / "a.csv", [name])).task
    assert (found.name, list(found.names)) == (task, names)


def test_cells_that_may_be_numbers_or_labels_need_the_option(tmp_path):
    rows = [f"{RNG.random()};{cell}\n" for cell in ["8,20", "8", "20", "3", "3,8"] * 9]
    (tmp_path / "a.csv").write_text("x;label\n" + "".join(rows))
    with pytest.raises(ValueError, match="--task regression or --task multilabel"):
        prepare_table(Files(tmp_path / "a.csv"))
    data = prepare_table(Files(tmp_path / "a.csv", task="regression"))
    assert set(data.train[1]) == {8.2, 8, 20, 3, 3.8}


def test_copies_of_a_row_are_not_tested_on(tmp_path):
    table = pd.DataFrame({"x": RNG.random(200), "kind": "a", "label": RNG.integers(2, size=200)})
    pd.concat([table, table, table.assign(kind=" a")]).to_csv(tmp_path / "a.csv", index=False)
    table[:50].to_csv(tmp_path / "b.csv", index=False)
    for test in (None, tmp_path / "b.csv"):
        data = prepare_table(Files(tmp_path / "a.csv", test=test))
        assert set(data.train[0].x).isdisjoint(data.test[0].x)
        assert len(data.train[1]) == (450 if test else 480)


def test_two_targets_with_gaps(command):
    table = pd.DataFrame({"size": RNG.uniform(20, 99, 400), "city": RNG.choice(["A", "B"], 400)})
    table["price"] = (3000 * table["size"] + RNG.normal(0, 5000, 400)).round()
    table["rent"] = np.where(RNG.random(400) < 0.3, np.nan, (table.city == "A") + RNG.random(400))
    table.to_csv("a.csv", index=False)
    out, err = command("train table a.csv --label price --label rent --epochs 30 --out run")
    assert "regression of 'price', 'rent'" in err
    assert "The 90% intervals hold" in out
    found, model = answers(command, "run a.csv"), gx.runs.load_model("run")
    assert_allclose(found[["prediction_price", "prediction_rent"]], model.predict(table), 1e-5)
    assert found.price.between(found.lower_price, found.upper_price).mean() > 0.8
    [why] = explained(command, "run a.csv --limit 1")
    for one in (why, *why["others"]):
        assert one["prediction"] == pytest.approx(found[f"prediction_{one['label']}"][0], 1e-5)
        total = sum(part["score"] for part in one["scores"])
        assert total == pytest.approx(one["prediction"] - one["baseline"], 0.011)
    assert "true value" in command("explain run a.csv --limit 3").out
    assert "this is a regression" in command("predict run a.csv --threshold 0.5", 1).err


def test_a_rare_class_is_shown_and_can_be_weighted_or_given_a_threshold(command):
    amount = RNG.normal(size=1500)
    labels = np.where(amount + RNG.normal(size=1500) > 2.6, "Fraud", "ok")
    pd.DataFrame({"amount": amount, "label": labels}).to_csv("a.csv", index=False)
    assert "Rarest class 'Fraud'" in command("train table a.csv --epochs 20 --out run").out
    plain = answers(command, "run a.csv")
    for option in ("0.05", "fraud=0.05"):
        found = answers(command, f"run a.csv --threshold {option}")
        clear = found[(found.probability_Fraud - 0.05).abs() > 1e-4]
        assert ((clear.prediction == "Fraud") == (clear.probability_Fraud > 0.05)).all()
    assert "has no 'theft'" in command("predict run a.csv --threshold theft=0.1", 1).err
    command("train table a.csv --epochs 20 --class-weight fraud=30 --out weighted")
    weighted = answers(command, "weighted a.csv")
    assert weighted.probability_Fraud.mean() > 4 * plain.probability_Fraud.mean()


def test_texts_with_several_labels(command):
    flags = RNG.integers(2, size=(150, 2))
    texts = [f"item {i} {'sold ' * a}{'earned' * b}" for i, (a, b) in enumerate(flags)]
    labels = [",".join(["sales"] * a + ["profit"] * b) for a, b in flags]
    pd.DataFrame({"text": texts, "label": labels}).to_csv("a.csv", index=False)
    assert "micro F1" in command("train text-attention a.csv --epochs 2 --out run").out
    found = answers(command, "run a.csv")
    assert found.prediction.tolist() == ["|".join(sorted(x.split(","))) for x in labels]
    both = explained(command, "run a.csv --limit 20")[labels.index("sales,profit")]
    strongest = {
        why["label"]: max(why["scores"], key=lambda part: part["score"])["token"]
        for why in (both, *both["others"])
    }
    assert strongest == {"sales": "sold", "profit": "earned"}
    assert explained(command, "run a.csv --limit 1 --target Sales")[0]["label"] == "sales"


@pytest.mark.slow
def test_nodes_and_whole_graphs_are_regressed(command):
    nodes = pd.DataFrame({"id": [f"n{i}" for i in range(240)], "x": RNG.normal(size=240)})
    nodes["molecule"], nodes["value"] = np.arange(240) // 3, 5 * nodes.x
    nodes["total"] = nodes.groupby("molecule").x.transform("sum").where(nodes.index % 3 == 1)
    nodes.to_csv("nodes.csv", index=False)
    pd.DataFrame({"a": nodes.id[::3].array, "b": nodes.id[1::3].array}).to_csv("e.csv", index=False)
    shared = "nodes.csv --edges e.csv --epochs 60"
    command(f"train node {shared} --label value --ignore total --ignore molecule --out nodes")
    assert np.corrcoef(answers(command, "nodes nodes.csv").prediction, nodes.value)[0, 1] > 0.95
    command(f"train graph {shared} --graph molecule --label total --ignore value --out graphs")
    found = answers(command, "graphs nodes.csv --edges e.csv")
    assert list(found) == ["molecule", "total", "prediction", "lower", "upper"]
    assert np.corrcoef(found.prediction, nodes.total.dropna())[0, 1] > 0.9
    assert "Graph 1" in command("explain graphs nodes.csv --edges e.csv --limit 2").out
    pd.DataFrame({"a": ["n0"], "b": ["n3"]}).to_csv("e.csv", index=False)
    assert "two different graphs" in command("predict graphs nodes.csv --edges e.csv", 1).err


def test_a_messy_table_from_file_to_workbook_and_export(command, monkeypatch):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2025") + pd.to_timedelta(rng.integers(300, size=400), "D")
    clean = pd.DataFrame(
        {
            "Tag": days,
            "Betrag": rng.uniform(1000, 20_000, 400).round(2),
            "Stadt": rng.choice(["Köln", "Bonn"], 400),
            "Kunde": rng.integers(80, size=400),
        }
    )
    written = clean.assign(
        Tag=days.strftime("%d.%m.%Y"),
        Betrag=[f"{x:_.2f} €".replace(".", ",").replace("_", ".") for x in clean.Betrag],
        label=np.where((clean.Betrag > 10_000) & (clean.Stadt == "Köln"), "ja", "nein"),
    )
    written.to_csv("a.csv.gz", sep=";", index=False, encoding="cp1252")
    notes = command("train table a.csv.gz --group Kunde --epochs 20 --out run").err
    assert "Betrag  number      decimal comma, in €" in notes
    assert "Kunde   identifier  not used" in notes
    metrics = json.loads(Path("run/metrics.json").read_bytes())
    assert (metrics["test_accuracy"] > 0.9, metrics["baseline"]) == (True, "gradient-boosted trees")

    model = gx.runs.load_model("run")
    expected = model.predict(clean)[:, 0]
    np.testing.assert_array_equal(model.predict(written)[:, 0], expected)
    clean.to_parquet("b.parquet")
    command("predict run b.parquet --out b.xlsx")
    assert_allclose(pd.read_excel("b.xlsx").probability_ja, expected, atol=1e-4)
    english = clean.assign(Tag=days.strftime("%m/%d/%Y"), Stadt=clean.Stadt.str.upper())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(english.to_csv().encode())))
    found = answers(command, "run - --type tag=date-mdy")
    assert_allclose(found.probability_ja, expected, atol=1e-4)

    session = InSession(gx.serving.export(model, "served"))
    client = gx.serving.Client(session)
    assert_allclose(client.predict(written)[:, 0], expected, atol=1e-5)
    served, own = client.explain(written.iloc[0]), gx.explain(model, clean.iloc[0])
    assert served.names == own.names
    assert_allclose(served.scores, own.scores, atol=1e-4)
    request = {
        "Tag": (days - pd.Timestamp("1970")).total_seconds().to_numpy(),
        "Betrag": clean.Betrag.to_numpy(),
        "Stadt": english.Stadt.to_numpy(object),
    }
    raw = session.call("serving_default", request)["probabilities"]
    assert_allclose(raw[:, 0], expected, atol=1e-5)

    pd.concat([written] * 30).assign(Stadt=[f"x{i}" for i in range(12_000)]).to_csv("c.csv")
    assert command("predict run c.csv").err.count("'Stadt'") == 1
    written.assign(Betrag="5 kg").to_csv("c.csv")
    assert "'Betrag' must hold numbers" in command("predict run c.csv", 1).err


def test_a_folder_that_is_no_run_is_not_replaced(command):
    Path("mine").mkdir()
    Path("mine/report.html").write_text("my own")
    pd.DataFrame({"x": np.arange(40) % 7, "label": list("ab") * 20}).to_csv("a.csv")
    assert "is not a run folder" in command("train table a.csv --out mine", 1).err
    assert [file.read_text() for file in Path("mine").iterdir()] == ["my own"]
