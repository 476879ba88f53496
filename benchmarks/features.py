"""Every public step, from a file to an export, at a usual size and at ten times that.

Arguments choose between the parts: python, commands.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import memory_mb, run, show, timed

USUAL = {"text-graph": 250, "text-attention": 250, "table": 10_000, "node": 3_000}


def write_files(kind, size, folder):
    import pandas as pd

    import kerasgx as gx

    rng = np.random.default_rng(0)
    if kind.startswith("text"):
        data = gx.datasets.load("chabsa")
        table = pd.DataFrame({"text": data.texts, "label": data.labels})
        table = table.iloc[np.resize(rng.permutation(len(table)), size)]
        if size > len(data):
            table["text"] = [f"{text[:20]}{i}" for i, text in enumerate(table.text)]
    else:
        table = pd.DataFrame(rng.normal(size=(size, 16)).round(3)).add_prefix("x")
        table["kind"], table["label"] = rng.choice(list("abcdef"), size), table.x0 * table.x1 > 0
    if kind == "node":
        table["id"] = range(size)
        pd.DataFrame(rng.integers(size, size=(2 * size, 2))).to_csv(
            Path(folder, "edges.csv"), header=False, index=False
        )
    table.to_csv(Path(folder, "rows.csv"), index=False)
    return {}


def steps(kind, folder):
    """Seconds by step. What is timed twice is shown warm."""
    os.chdir(folder)
    seconds = {}

    def step(name, work, repeats=0):
        _, seconds[name], result = timed(work, repeats)
        return result

    import kerasgx as gx
    from kerasgx.runs import preparing

    files = preparing.Files(Path("rows.csv"))
    prepare = {
        "table": lambda: preparing.prepare_table(files, "label", []),
        "node": lambda: preparing.prepare_nodes(files, Path("edges.csv"), "id", "label", [], False),
    }
    data = step(
        "read the file", prepare.get(kind, lambda: preparing.prepare_texts(files, "text", "label"))
    )
    step("import TensorFlow", lambda: gx.models)
    if kind == "node":
        classifier, given, inputs = gx.models.NodeClassifier, (data.train,), data.train
        nodes = list(inputs.node_ids)
        some, one = (
            {"inputs": inputs, "node": nodes[: len(nodes) // 100]},
            {"inputs": inputs, "node": nodes[0]},
        )
    else:
        name = kind.title().replace("-", "")
        classifier, given, inputs = (
            getattr(gx.models, f"{name}Classifier"),
            data.train,
            data.test[0],
        )
        some, one = {"inputs": inputs}, {"inputs": inputs[:1]}
    language = {"language": "ja"} if kind.startswith("text") else {}
    options = {"architecture": "gat"} if kind == "node" else language
    model = step("from_data, with parsing", lambda: classifier.from_data(*given, **options))
    step("first epoch", lambda: model.fit(*given, epochs=1, verbose=0))
    history = step("another epoch", lambda: model.fit(*given, epochs=1, verbose=0))
    step("first predict", lambda: model.predict(inputs))
    step("predict", lambda: model.predict(inputs), 1)
    step("first explain", lambda: gx.explain(model, **one))
    whys = step("explain", lambda: gx.explain(model, **some))
    step("deletion curves", lambda: gx.attribution.deletion_curve(model, whys), 1)
    step("overview", lambda: gx.overview(whys))

    def afresh(call):
        if language:
            model.reader.parser.forget()
        return call()

    if kind != "node":
        step("predict one", lambda: afresh(lambda: model.predict(one["inputs"])), 15)
    step("explain one", lambda: afresh(lambda: gx.explain(model, **one)), 15)
    step("draw one", lambda: whys[0].draw().to_svg(), 1)
    step("write_run", lambda: gx.runs.write_run("run", model, data.train, data.test, history))
    step("save", lambda: model.save("model.keras"))
    step("load", lambda: gx.runs.load_model("model.keras"))
    seconds["peak MB so far"] = memory_mb()
    step("export", lambda: gx.serving.export(model, "export"))
    return seconds


def command(folder, *arguments):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "kerasgx", *arguments], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return {"seconds": time.perf_counter() - start, "peak_mb": usage.ru_maxrss / 1024}


def python_table():
    columns = {}
    for kind, usual in USUAL.items():
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                run("benchmarks.features:write_files", kind, size, folder)
                columns[f"{kind} {size:,}"] = run("benchmarks.features:steps", kind, folder)
    names = next(iter(columns.values()))
    rows = {
        name.replace("peak_mb", "peak MB"): {key: own.get(name, "") for key, own in columns.items()}
        for name in names
    }
    show("Seconds", rows)


def command_table():
    with tempfile.TemporaryDirectory() as folder:
        rows = {name: command(folder, name) for name in ("--help", "demo")}
        for kind, sizes in (
            ("table", (1, 10_000, 1_000_000)),
            ("text-attention", (1, 10_000, 200_000)),
        ):
            run("benchmarks.features:write_files", kind, USUAL[kind], folder)
            rows[f"train {kind}, {USUAL[kind]:,} rows"] = command(
                folder, "train", kind, "rows.csv", "--out", kind
            )
            for size in sizes:
                run("benchmarks.features:write_files", kind, size, folder)
                rows[f"predict {kind}, {size:,} rows"] = command(
                    folder, "predict", kind, "rows.csv"
                )
            rows[f"explain {kind}, a report of 1,000"] = command(
                folder, "explain", kind, "rows.csv"
            )
        rows["draw table"] = command(folder, "draw", "table", "--out", "weights.svg")
        rows["export table"] = command(folder, "export", "table", "export")
    show("kerasgx", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("python", "commands"):
        {"python": python_table, "commands": command_table}[part]()
