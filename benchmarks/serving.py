"""Each signature's latency in a session, as the server runs it; and the stock stack's export."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show

SECONDS = 2


def latencies(call, requests):
    """Median and 99th percentile in ms, over at least one pass through `requests`."""
    call(requests[0])
    times, end = [], time.perf_counter() + SECONDS
    while time.perf_counter() < end or not times:
        for request in requests:
            start = time.perf_counter()
            call(request)
            times.append(1000 * (time.perf_counter() - start))
    return np.percentile(times, [50, 99]).tolist()


def trained(name):
    """(model, test inputs)."""
    import kerasgx as gx

    if name in ("nodes", "graphs"):
        data = gx.datasets.load("cora" if name == "nodes" else "mutagenicity")
        model = (
            gx.models.NodeClassifier.from_data(data, "gat")
            if name == "nodes"
            else gx.models.GraphClassifier.from_data(data)
        )
        model.fit(data, epochs=50 if name == "nodes" else 5, verbose=0)
        return model, data if name == "nodes" else data[:64]
    data = gx.datasets.load("car" if name == "table" else "chabsa")
    kind = {"table": "Table", "text graph": "TextGraph", "text attention": "TextAttention"}[name]
    model = getattr(gx.models, f"{kind}Classifier").from_data(
        *data.train, *["ja"] * (name != "table")
    )
    model.fit(*data.train, epochs=3, verbose=0)
    return model, data.test[0][:64]


def requests_for(model, inputs, size, node=None):
    examples, _ = model.schema.examples_to_explain(inputs, node)
    return [request for _, request in model.schema.requests(model.schema.read(examples), size)]


def signatures(name):
    import keras

    import kerasgx as gx
    from kerasgx.serving.inspection import InSession

    keras.utils.set_random_seed(0)
    model, inputs = trained(name)
    found = {}
    with tempfile.TemporaryDirectory() as base:
        folder = gx.serving.export(model, base)
        session = InSession(folder)
        for size in (1, 32):
            asked = requests_for(model, inputs, size, range(64) if name == "nodes" else None)
            plain = [{key: x for key, x in request.items() if key != "node"} for request in asked]
            rows = [np.zeros(len(next(iter(request.values()))), np.int32) for request in asked]
            steps = [
                r | {"target": n - 1, "max_steps": n + 512}
                for r, n in zip(asked, rows, strict=True)
            ]
            has_attention = name not in ("table", "graphs")
            for signature, requests in (
                ("serving_default", plain),
                ("explain", steps),
                ("attention", asked),
            )[: 2 + has_attention]:
                found[f"{signature} {size}"] = latencies(partial(session.call, signature), requests)
    return found


def articles(contender):
    """Untrained weights, on real articles cut at 691 tokens."""
    import keras

    import kerasgx as gx
    from benchmarks.sequence_epoch import LENGTH, classic, stock_stack
    from kerasgx.serving.inspection import InSession

    model, texts, _, ids = classic()
    found, chosen = {}, slice(None, 20 * 64, 20)
    with tempfile.TemporaryDirectory() as base:
        if contender == "kerasgx":
            folder = gx.serving.export(model, base)
            requests = {size: requests_for(model, texts[chosen], size) for size in (1, 32)}
        else:
            stack, folder = stock_stack(len(model.schema.vocabulary.words) + 1), Path(base)
            stack.export(base, verbose=False)
            padded = keras.utils.pad_sequences(ids[chosen], LENGTH)
            requests = {
                size: [{stack.inputs[0].name: x} for x in np.split(padded, 64 // size)]
                for size in (1, 32)
            }
        call = partial(InSession(folder).call, "serving_default")
        for size, own in requests.items():
            found[f"batch_{size}_median_ms"], found[f"batch_{size}_p99_ms"] = latencies(call, own)
    return found


if __name__ == "__main__":
    rows = {}
    for name in ("text graph", "text attention", "table", "nodes", "graphs"):
        found = run("benchmarks.serving:signatures", name)
        del found["peak_mb"]
        for key, (median, slowest) in found.items():
            signature, size = key.split()
            row = rows.setdefault(f"{name}: {signature}", {})
            row |= {f"batch_{size}_median_ms": median, f"batch_{size}_p99_ms": slowest}
            row[f"batch_{size}_times_predict"] = median / found[f"serving_default {size}"][0]
    show("Exported signatures", rows)
    names = ("kerasgx", "Keras's export, padded to 691")
    show(
        "The classic recipe, exported",
        {name: run("benchmarks.serving:articles", name) for name in names},
    )
