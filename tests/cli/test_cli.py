import csv
import io
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx import cli
from kerasgx.runs import questions

KERASGX = [sys.executable, "-m", "kerasgx"]


@pytest.fixture
def command(capsys):
    """Runs in this process, and returns (status, standard output, standard error)."""

    def run(*arguments):
        return cli.run([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """As a user runs it: (folder, the finished process)."""
    folder = tmp_path_factory.mktemp("demo")
    return folder, subprocess.run(
        [*KERASGX, "demo", "--out", folder], capture_output=True, text=True, check=True
    )


def table_of(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def test_help_has_examples_and_imports_nothing_heavy(run_python):
    printed = run_python("""
import sys
from kerasgx import cli
for command in ["", "demo", "predict", "explain", "draw", "export", *(
    f"train {kind}" for kind in ["text-graph", "text-attention", "table", "node", "graph"]
)]:
    assert cli.run([*command.split(), "--help"]) == 0
assert not {"tensorflow", "keras", "spacy", "numpy"} & sys.modules.keys()
""")
    assert printed.count("Examples:") == 11


def test_the_demo_trains_three_models_quietly(demo):
    folder, done = demo
    for run, least in ((folder, 0.8), (folder / "table", 0.85), (folder / "graph", 0.8)):
        assert {"model.keras", "metrics.json", "report.html"} < {
            file.name for file in run.iterdir()
        }
        metrics = json.loads((run / "metrics.json").read_bytes())
        assert metrics["test_accuracy"] > least
        assert f"{metrics['test_accuracy']:.1%}" in done.stdout
    assert "model-labelled" in (folder / "report.html").read_text("utf-8")
    assert all(
        line.startswith(("Preparing", "Trained for", "Testing", "Parsing"))
        for line in done.stderr.splitlines()
    )


def test_predictions_keep_every_row_in_order(demo, command, tmp_path, monkeypatch):
    monkeypatch.setattr(questions, "_CHUNK_ROWS", 2)
    rows = [
        ["=A1", "最高でした"],
        ["-3", ""],
        ["@x", "a", "too many"],
        ["+1+1", "=最悪だった"],
        ["x", "NA"],
    ]
    with (tmp_path / "new.csv").open("w", encoding="cp932", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *rows])
    status, out, err = command("predict", demo[0], tmp_path / "new.csv")
    table = table_of(out)
    added = ["prediction", "probability", "probability_negative", "probability_positive"]
    assert (status, list(table)) == (0, ["id", "text", *added])
    assert table.id.tolist() == ["'=A1", "-3", "'@x", "'+1+1", "x"]
    assert table.prediction[[0, 2, 3]].tolist() == ["positive", "", "negative"]
    expected = (
        gx.runs.load_model(demo[0]).predict(["最高でした", "", "=最悪だった", "NA"]).max(axis=1)
    )
    assert_allclose(table.probability.drop(2).astype(float), expected, atol=1e-4)
    assert "1 row with no text (line 3)" in err
    assert "is a quote missing? (line 4)" in err


def test_a_table_with_gaps_and_its_columns_in_another_order(demo, command, tmp_path):
    wine = pd.read_csv(demo[0] / "data/wine.csv")[::40]
    changed = wine.iloc[:, ::-1].astype(object)
    changed.iloc[1, 1], changed.iloc[2, 1] = None, "lots"
    changed.to_excel(tmp_path / "new.xlsx", index=False)
    _, _, err = command(
        "predict", demo[0] / "table", tmp_path / "new.xlsx", "--out", tmp_path / "out.csv"
    )
    found = pd.read_csv(tmp_path / "out.csv", encoding="utf-8-sig").prediction
    assert found[[0, 3, 4]].tolist() == wine.cultivar.iloc[[0, 3, 4]].tolist()
    assert found.notna().all()
    [note] = [line for line in err.splitlines() if "'proline'" in line]
    assert all(part in note for part in ("such as 'lots' (line 4)", "left empty", "(line 3)"))


@pytest.mark.parametrize(
    ("run", "file"), [(".", "reviews_test"), ("table", "wine"), ("graph", "members")]
)
def test_explanations_as_json_and_as_a_page(demo, command, run, file):
    arguments = demo[0] / run, demo[0] / f"data/{file}.csv"
    found = [
        json.loads(line)
        for line in command("explain", *arguments, "--json", "--limit", 3)[1].splitlines()
    ]
    assert [why["line"] for why in found] == [2, 3, 4]
    assert [why["label"] for why in found] == table_of(
        command("predict", *arguments)[1]
    ).prediction[:3].tolist()
    for why in found:
        assert sum(part["score"] for part in why["scores"]) == pytest.approx(
            why["delta"], 0.011, 2e-4
        )
    options = "--limit", 2, "--report-language", "en"
    assert "Only the first 2 rows" in command("explain", *arguments, *options)[1]


def test_draw_and_export(demo, command, tmp_path):
    assert command("draw", demo[0] / "table/model.keras", "--out", tmp_path / "w.svg")[0] == 0
    assert ">proline<" in (tmp_path / "w.svg").read_text()
    assert command("export", demo[0] / "table", tmp_path / "wine")[:2] == (
        0,
        f"{tmp_path}/wine/1\n",
    )


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run(command, tmp_path):
    rng = np.random.default_rng(0)
    lines = [
        f"{word}\t{' '.join(rng.choice(list('abcdef'), 4))} {word}\n"
        for word in ["up", "down"] * 15
    ]
    (tmp_path / "a.tsv").write_text("".join(lines) + "rare\tone\nrare\ttwo\n")
    outputs = []
    for run in ("one", "two"):
        options = "--text", 2, "--label", 1, "--epochs", 2, "--seed", 3, "--out", tmp_path / run
        assert command("train", "text-attention", tmp_path / "a.tsv", *options)[0] == 0
        outputs.append(command("predict", tmp_path / run, tmp_path / "a.tsv")[1])
    assert outputs[0] == outputs[1]
    assert table_of(outputs[0]).prediction[:30].tolist() == ["up", "down"] * 15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "train table data/wine.csv --label kind --out x",
            "no column 'kind'. Its columns are 'alcohol', ",
        ),
        (
            "train table data/wine.csv --label alcohol --task classification --out x",
            "too many to be classes",
        ),
        ("train table data/wine.csv --label cultivar --out run.json/x", "Choose another --out"),
        ("train table data/wine.csv", "Missing option '--out'"),
        ("train text-graph absent.csv --out x", "absent.csv does not exist"),
        ("train text-graph data/reviews.csv --encoding klingon --out x", "no encoding"),
        (
            "train node data/members.csv --edges data/wine.csv --id member --label club --out x",
            "joins two",
        ),
        ("predict data data/wine.csv", "not a run folder"),
        ("predict . data/wine.csv", "no column 'text'"),
        ("draw run.json --out x.svg", "not a whole .keras file"),
        ("draw graph --out x.svg", "subclassed"),
    ],
)
def test_a_mistake_gives_a_line_or_two(demo, command, monkeypatch, arguments, message):
    monkeypatch.chdir(demo[0])
    status, out, err = command(*arguments.split())
    assert (status > 0, out) == (True, "")
    assert message in err
    assert len(err.splitlines()) <= 2


def test_a_model_file_that_was_cut_short_is_named(demo, command, tmp_path):
    shutil.copytree(demo[0] / "table", tmp_path / "run")
    model = tmp_path / "run/model.keras"
    model.write_bytes(model.read_bytes()[:-100])
    status, _, err = command("predict", tmp_path / "run", demo[0] / "data/wine.csv")
    assert (status, "cut short" in err) == (1, True)


def test_ctrl_c_leaves_the_earlier_run_and_training_goes_on(demo, command, tmp_path):
    run = shutil.copytree(demo[0] / "table", tmp_path / "run")
    earlier = {file: file.read_bytes() for file in run.iterdir()}
    arguments = ["train", "table", demo[0] / "data/wine.csv", "--label", "cultivar", "--out", run]
    arguments += ["--architecture", "mlp"]
    # A job that a shell runs in the background inherits an order to ignore Ctrl-C.
    listening = ["env", "--default-signal=INT", *KERASGX, *arguments]
    with subprocess.Popen(listening, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(run.glob(".checkpoint-*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert all(file.read_bytes() == content for file, content in earlier.items())
    assert "Going on from where" in command(*arguments)[2]
    assert (run / "metrics.json").read_bytes() == earlier[run / "metrics.json"]
    assert not list(run.glob(".*"))


@pytest.mark.parametrize(
    "arguments",
    [
        "predict run wine.csv --out run/answers.xlsx",
        "train table wine.csv --label cultivar --epochs 1 --architecture mlp --out run",
        "draw run --out run/weights.svg",
        "export run run",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_a_full_disk_loses_nothing(demo, tmp_path, arguments):
    """A limit on file size makes a write fail as a full disk does."""
    run = shutil.copytree(demo[0] / "table", tmp_path / "run")
    shutil.copy(demo[0] / "data/wine.csv", tmp_path)
    earlier = {file: file.read_bytes() for file in run.iterdir()}
    limited = ["prlimit", "--fsize=8000", *KERASGX, *arguments.split()]
    done = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, f"Error: File too large: {run}")
    assert {file: file.read_bytes() for file in run.iterdir()} == earlier


@pytest.mark.parametrize("name", ["predict", "explain"])
def test_an_output_never_replaces_its_input(demo, command, tmp_path, name):
    file = Path(shutil.copy(demo[0] / "data/wine.csv", tmp_path))
    status, _, err = command(name, demo[0] / "table", file, "--out", tmp_path / "." / file.name)
    assert (status, "which is an input" in err) == (1, True)
    assert file.read_bytes() == (demo[0] / "data/wine.csv").read_bytes()
