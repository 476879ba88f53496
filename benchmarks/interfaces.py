"""Each job through each interface: for one example, a usual number, and ten times that.

The argument is the kind of data. A cell is seconds, and in brackets the process's peak MB.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import requests

from benchmarks.harness import memory_mb, reset_peak_memory, run, show, timed
from benchmarks.server import serving

USUAL = {"text": 100, "table": 10_000, "molecule": 400, "node": 3_000, "link": 3_000}
# One in so many examples is explained, and of rows and molecules one in ten.
ONE_IN = {"text": 50, "node": 100, "link": 1_000}
# After three epochs the choice would be chance, and could fall on the network that ignores edges.
TRAINED_WITH = {"node": ("--architecture", "residual")}
MOST_A_REQUEST = {"predict": 1_000, "explain": 100}


def rows_of(kind, size):
    """The rows of a user's file, and for nodes those of its edges."""
    rng, data = np.random.default_rng(0), Path(os.environ["KERASGX_DATA"])
    if kind == "text":
        table = pd.read_csv(data / "banking77/train.csv").rename(columns={"category": "label"})
        table = table[table.label.isin(table.label.value_counts().index[:7])]
        return table.sample(size, random_state=0), None
    if kind == "molecule":
        table = pd.read_csv(data / "moleculenet/Lipophilicity.csv", nrows=size)
        return pd.DataFrame({"smiles": table.smiles, "label": table.exp}), None
    if kind == "link":
        users = rng.integers(max(1, size // 10), size=size)
        items = (users + rng.geometric(0.05, size)) % max(1, size // 20)
        return pd.DataFrame({"user": users, "item": items}).astype(str).radd(["u", "i"]), None
    table = pd.DataFrame(rng.normal(size=(size, 16)).round(3)).add_prefix("x")
    table = table.assign(kind=rng.choice(list("abcdef"), size), label=table.x0 * table.x1)
    if kind == "table":
        return table, None
    edges = pd.DataFrame(rng.integers(size, size=(2 * size, 2)), columns=["source", "target"])
    edges["amount"] = rng.exponential(size=len(edges)).round(2)
    return table.assign(id=range(size), label=table.label > 0), edges


def cell(seconds, peak_mb):
    return f"{seconds:.{3 if seconds < 1 else 1}f} ({peak_mb:,.0f})"


def command(folder, *arguments):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "kerasgx", *arguments], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return cell(time.perf_counter() - start, usage.ru_maxrss / 1024)


def in_python(kind, folder, explained):
    """Warm calls of the model, and of its export in a session as TF Serving runs it."""
    import kerasgx as gx
    from kerasgx.runs.answers import whole_file
    from kerasgx.runs.questions import Asked, open_questions
    from kerasgx.serving.inspection import InSession

    os.chdir(folder)
    edges = Path("edges.csv") if kind == "node" else None
    questions = open_questions(Asked(Path("run"), Path("rows.csv"), edges=edges))
    model, feed = questions.model, questions.model.feed(whole_file(questions).inputs)
    everything, some = (feed.asking(np.arange(count)) for count in (len(feed), explained))
    given = [everything[key] for key in ("inputs", "pair") if key in everything]
    client, whys = gx.serving.Client(InSession(Path("export/1"))), gx.explain(model, **some)
    jobs = {
        "Python: predict": partial(model.predict, *given),
        "Python: explain": partial(gx.explain, model, **some),
        "Python: similar examples": partial(gx.with_similar, model, whys, given[0]),
        "Export: predict": partial(client.predict, *given),
        "Export: explain": partial(client.explain, **some),
    }
    cells = {}
    for name, job in jobs.items():
        reset_peak_memory()
        cells[name] = cell(timed(job, 1)[1], memory_mb())
    return cells


def instances_of(kind, rows, edges, explained):
    """Those to predict, and those to explain."""
    if kind == "node":
        tables = {"nodes": rows.drop(columns="label"), "edges": edges}
        graph = {name: json.loads(x.to_json(orient="records")) for name, x in tables.items()}
        # Each instance carries the whole graph, so one node stands for all.
        return [graph], [graph | {"node": 0}]
    if kind == "link":
        instances = [{"pair": pair} for pair in rows.to_numpy().tolist()]
    elif kind == "table":
        instances = json.loads(rows.drop(columns="label").to_json(orient="records"))
    else:
        instances = rows.iloc[:, 0].tolist()
    return instances, instances[:explained]


def posted(port, route, instances):
    for start in range(0, len(instances), step := MOST_A_REQUEST[route]):
        body = {"instances": instances[start : start + step]}
        answer = requests.post(f"http://127.0.0.1:{port}/{route}", json=body, timeout=600)
        assert answer.ok, answer.text


def main(kind):
    sizes, table = (1, USUAL[kind], 10 * USUAL[kind]), defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        with_edges = ["--edges", "edges.csv"] if kind == "node" else []
        # The smaller sizes are then asked of the largest model, which knows all their names.
        for size in sizes[::-1]:
            rows, edges = rows_of(kind, sizes[-1])
            rows, explained = rows[:size], max(1, size // ONE_IN.get(kind, 10))
            rows.to_csv(Path(folder, "rows.csv"), index=False)
            if kind == "node":
                edges = rows_of(kind, size)[1]
                edges.to_csv(Path(folder, "edges.csv"), index=False)
            kerasgx, asked, own = partial(command, folder), ["rows.csv", *with_edges], {}
            if size > 1:
                out = "run" if size == sizes[-1] else "other"
                options = ["--epochs", "3", "--out", out, *TRAINED_WITH.get(kind, ())]
                own["Command: train"] = kerasgx("train", kind, *asked, *options)
                own["Command: export"] = kerasgx("export", out, "export" if out == "run" else "x")
            if size > 1 and kind != "link":
                own["Command: audit"] = kerasgx("audit", "run", *asked)
            own["Command: predict"] = kerasgx("predict", "run", *asked)
            limit = "--json", "--limit", str(explained)
            own["Command: explain"] = kerasgx("explain", "run", *asked, *limit)
            own |= run("benchmarks.interfaces:in_python", kind, folder, explained)
            del own["peak_mb"]
            with serving(str(Path(folder, "run")), "kerasgx") as (port, process):
                instances = instances_of(kind, rows, edges, explained)
                for route, some in zip(MOST_A_REQUEST, instances, strict=True):
                    seconds = timed(partial(posted, port, route, some), 1)[1]
                    own[f"Server: {route}"] = cell(seconds, memory_mb(pid=process.pid))
            for name, value in own.items():
                table[name] = {f"{size:,}": value} | table[name]
    columns = dict.fromkeys((f"{size:,}" for size in sizes), "")
    show(f"{kind.capitalize()}: seconds (peak MB)", {k: columns | x for k, x in table.items()})


if __name__ == "__main__":
    main(sys.argv[1])
