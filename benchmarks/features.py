"""Every public step, from a file to an export, at a usual size and at ten times that.

Arguments choose between the parts: python, commands.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import memory_mb, run, show, timed

USUAL = {"text-graph": 250, "text-attention": 250, "table": 10_000, "node": 3_000, "graph": 400}
STREAMED = {"text-graph": None, "text-attention": 1_000_000, "table": 1_000_000, "node": None}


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


def read(kind, size):
    """The arguments of `fit` and of `evaluate`."""
    import kerasgx as gx
    from kerasgx.runs import preparing, preparing_graphs, reading

    files = reading.Files(Path("rows.csv"))
    if kind == "graph":
        graphs = gx.datasets.load("mutagenicity")[:size]
        return (graphs[size // 5 :],), (graphs[: size // 5],)
    if kind == "node":
        graph = preparing_graphs.prepare_nodes(files, Path("edges.csv"), "id").train
        return graph, graph
    if kind == "table":
        data = preparing.prepare_table(files)
    else:
        data = preparing.prepare_texts(files, "text")
    return data.train, data.test


def steps(kind, size, folder):
    """Seconds by step. What is timed twice is shown warm."""
    os.chdir(folder)
    seconds = {}

    def step(name, work, repeats=0):
        _, seconds[name], result = timed(work, repeats)
        return result

    import kerasgx as gx

    given, test = step("read the file", lambda: read(kind, size))
    step("import TensorFlow", lambda: gx.models)
    classifier = getattr(gx.models, f"{kind.title().replace('-', '')}Classifier")
    inputs, is_text = test[0], kind.startswith("text")
    if kind == "node":
        nodes = list(inputs.node_ids)
        some = {"inputs": inputs, "node": nodes[: len(nodes) // 100]}
        one, options = {"inputs": inputs, "node": nodes[0]}, {"architecture": "gat"}
    else:
        some = {"inputs": inputs[: len(inputs) // 10] if kind == "graph" else inputs}
        one, options = {"inputs": inputs[:1]}, {"language": "ja"} if is_text else {}
    model = step("from_data, with parsing", lambda: classifier.from_data(*given, **options))
    schema = model.schema
    if is_text or kind == "table":
        step("batching", lambda: list(schema.batches(schema.read(schema.examples(given[0])[0]))))
    step("first epoch", lambda: model.fit(*given, epochs=1, verbose=0))
    history = step("another epoch", lambda: model.fit(*given, epochs=1, verbose=0))
    step("first predict", lambda: model.predict(inputs))
    step("predict", lambda: model.predict(inputs), 1)
    step("evaluate", lambda: model.evaluate(*test), 1)
    step("first explain", lambda: gx.explain(model, **one))
    whys = step("explain", lambda: gx.explain(model, **some))
    step("deletion curves", lambda: gx.attribution.deletion_curve(model, whys), 1)
    step("overview", lambda: gx.overview(whys))

    def afresh(call):
        if is_text:
            model.schema.parser.forget()
        return call()

    if kind != "node":
        step("predict one", lambda: afresh(lambda: model.predict(one["inputs"])), 15)
    step("explain one", lambda: afresh(lambda: gx.explain(model, **one)), 15)
    step("draw one", lambda: whys[0].draw().to_svg(), 3)
    sets = (given[0], test[0]) if len(given) == 1 else (given, test)
    step("write_run", lambda: gx.runs.write_run("run", model, *sets, history))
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
                columns[f"{kind} {size:,}"] = run("benchmarks.features:steps", kind, size, folder)
    names = next(iter(columns.values()))
    rows = {
        name.replace("peak_mb", "peak MB"): {key: own.get(name, "") for key, own in columns.items()}
        for name in names
    }
    show("Seconds", rows)


def command_table():
    """A cell is seconds, and peak MB in brackets."""
    rows = defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        show("kerasgx", {name: command(folder, name) for name in ("--help", "demo")})

        def measure(row, kind, *arguments):
            rows[row][kind] = "{seconds:.1f} ({peak_mb:,.0f})".format(**command(folder, *arguments))

        for kind, many in STREAMED.items():
            edges = ["--edges", "edges.csv"] * (kind == "node")
            sizes = {"one": 1, "usual": USUAL[kind], "ten times": 10 * USUAL[kind]}
            for name in ("ten times", "usual"):
                run("benchmarks.features:write_files", kind, sizes[name], folder)
                options = "--out", kind, "--epochs", "5", *edges
                measure(f"train 5 epochs, {name}", kind, "train", kind, "rows.csv", *options)
            for name, size in (sizes | ({"a stream": many} if many else {})).items():
                run("benchmarks.features:write_files", kind, size, folder)
                asked = kind, "rows.csv", *edges
                measure(f"predict, {name}", kind, "predict", *asked)
                if name != "a stream":
                    measure(f"explain --json, {name}", kind, "explain", *asked, "--json")
                if name == "usual":
                    measure("explain, a report", kind, "explain", *asked)
            measure("export", kind, "export", kind, "export")
        measure("draw", "table", "draw", "table", "--out", "weights.svg")
    show("Seconds (peak MB)", dict(sorted(rows.items())))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("python", "commands"):
        {"python": python_table, "commands": command_table}[part]()
