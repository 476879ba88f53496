import json

from typer.testing import CliRunner

from kerasgx.cli import app


def test_help_imports_nothing_heavy(run_python):
    printed = run_python("""
import sys
from kerasgx.cli import app
app(["--help"], standalone_mode=False)
assert not {"tensorflow", "keras", "spacy", "numpy"} & sys.modules.keys()
""")
    assert "demo" in printed


def test_demo(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path)], catch_exceptions=False)
    names = {file.name for file in tmp_path.iterdir()}
    assert names == {"model.keras", "metrics.json", "report.html", "tree.svg"}
    metrics = json.loads((tmp_path / "metrics.json").read_bytes())
    assert metrics["test_accuracy"] > max(0.8, metrics["baseline_accuracy"])
    assert f"{metrics['test_accuracy']:.1%}" in result.stdout
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "model-labelled" in page
    assert "Learning curves" in page


def test_an_unusable_folder_is_named_before_training(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path / "file" / "run")])
    assert result.exit_code == 2
    assert "--out" in result.stderr
