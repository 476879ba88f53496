"""`kerasgx serve` beside a plain FastAPI handler around `model.predict`, under 32 clients.

Every request has one instance that no other has, so that no cache answers it. With the argument
`memory`, ours alone gets 100,000 requests.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, memory_mb, run, show
from benchmarks.table_data import load as load_table

CLIENTS, SECONDS = 32, 15
MODELS = ("table", "text", "text with an encoder")


def train(name, folder):
    """Saves a briefly trained model, and instances for it."""
    import kerasgx as gx

    if name == "table":
        x, test, y, _ = load_table("adult")
        model = gx.models.TableClassifier.from_data(x, y)
        instances = json.loads(test.to_json(orient="records"))
    else:
        data = gx.datasets.load("chabsa" if name == "text" else "rt-polarity")
        (x, y), instances = [part[::10] for part in data.train], list(data.test[0])
        encoder = None if name == "text" else "sentence-transformers/all-MiniLM-L6-v2"
        model = gx.models.TextClassifier.from_data(x, y, encoder=encoder)
    model.fit(x, y, epochs=1, calibrate=False, verbose=0)
    model.save(Path(folder, "model.keras"))
    Path(folder, "instances.json").write_text(json.dumps(instances))
    return {}


def plain_server(folder, port, kind):
    """What a user would write. A handler that is a coroutine runs without a pool of threads."""
    import fastapi
    import uvicorn

    import kerasgx as gx

    model, app = gx.runs.load_model(folder), fastapi.FastAPI()

    def predict(body: dict):
        return {"predictions": model.predict(body["instances"]).tolist()}

    async def in_the_loop(body: dict):
        return predict(body)

    app.post("/predict")(predict if kind == "def" else in_the_loop)
    uvicorn.run(app, port=int(port), log_level="error")


@contextmanager
def serving(folder, contender):
    """Yields the port and the process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    ours = ["kerasgx", "serve", folder, "--port", str(port)]
    line = (
        ours
        if contender == "kerasgx"
        else ["benchmarks.server", "plain", folder, str(port), contender]
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *line], cwd=ROOT, **quiet) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield port, process
        finally:
            process.kill()


async def client(port, route, instances, until):
    """(seconds, answer) for each request, on one connection that stays open."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    found = []
    while time.perf_counter() < until and (instance := next(instances, None)) is not None:
        body, start = json.dumps({"instances": [instance]}).encode(), time.perf_counter()
        head = f"POST /{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        header = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", header)[1]))
        assert header.startswith(b"HTTP/1.1 200"), answer
        found.append((time.perf_counter() - start, answer))
    writer.close()
    return found


def ask(port, instances, seconds=np.inf, clients=CLIENTS, explainers=0):
    async def together():
        until = time.perf_counter() + seconds
        routes = ["predict"] * clients + ["explain"] * explainers
        return await asyncio.gather(*(client(port, x, instances, until) for x in routes))

    return [one for own in asyncio.run(together())[:clients] for one in own]


def endless(instances):
    for number, one in zip(count(), cycle(instances)):
        yield f"{one} {number}" if isinstance(one, str) else one


def probabilities(answer):
    [one] = json.loads(answer)["predictions"]
    return one if isinstance(one, list) else [x for k, x in one.items() if "probability_" in k]


def measured(port, process, instances):
    checked = [probabilities(x) for _, x in ask(port, iter(instances[:50]), clients=1)]
    stream, row = endless(instances), {}
    ask(port, stream, 3)
    start = time.perf_counter()
    seconds = [own for own, _ in ask(port, stream, SECONDS)]
    row["Requests a second"] = len(seconds) / (time.perf_counter() - start)
    row["Median (ms)"], row["p99 (ms)"] = 1000 * np.percentile(seconds, [50, 99])
    row["Alone (ms)"] = 1000 * np.median([own for own, _ in ask(port, stream, 2, clients=1)])
    return row | {"Memory (MB)": memory_mb("VmRSS", process.pid)}, np.array(checked)


def compare(name, folder, instances):
    rows, answers = {}, {}
    for contender in ("kerasgx", "def", "async def"):
        label = contender if contender == "kerasgx" else f"FastAPI, `{contender}`"
        with serving(folder, contender) as (port, process):
            rows[label], answers[label] = measured(port, process, instances)
            if contender == "kerasgx":
                busy = ask(port, endless(instances), 5, explainers=8)
                rows[label]["p99 beside 8 explainers (ms)"] = 1000 * np.percentile(
                    [x for x, _ in busy], 99
                )
        ours = rows["kerasgx"]["Requests a second"]
        rows[label]["Ours is (times)"] = ours / rows[label]["Requests a second"]
        assert np.allclose(answers[label], answers["kerasgx"], atol=1e-5)
    show(name.capitalize(), rows)


def growth(folder, instances):
    row, stream = {}, endless(instances)
    with serving(folder, "kerasgx") as (port, process):
        for done in range(10_000, 100_001, 10_000):
            ask(port, islice(stream, 10_000))
            if done in (10_000, 50_000, 100_000):
                row[f"After {done:,} requests (MB)"] = memory_mb("VmRSS", process.pid)
    return row


def main(of_memory):
    rows = {}
    for name in MODELS[:2] if of_memory else MODELS:
        with tempfile.TemporaryDirectory() as folder:
            run("benchmarks.server:train", name, folder)
            instances = json.loads(Path(folder, "instances.json").read_text())
            if of_memory:
                rows[name] = growth(folder, instances)
            else:
                compare(name, folder, instances)
    if rows:
        show("Memory", rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["plain"]:
        plain_server(*sys.argv[2:])
    else:
        main("memory" in sys.argv)
