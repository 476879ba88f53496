"""An epoch of LinkPredictor's default network, beside the same network and loss in PyG."""

import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

EPOCHS = 30


def model_and_graph(name):
    import kerasgx as gx

    if name == "Cora":
        graph = gx.datasets.load("cora").replace(directed=False)
        return gx.models.LinkPredictor.from_data(graph, own_vectors=False), graph
    path = Path(os.environ["KERASGX_DATA"], "lastfm/user_artist.dat")
    users, artists, _ = np.loadtxt(path, int, unpack=True)
    graph = gx.Graph(None, np.stack([users - 1, users.max() + artists - 1], axis=1))
    return gx.models.LinkPredictor.from_data(graph), graph


def save_for_peer(name, path):
    from kerasgx.graphs.features import dense

    model, graph = model_and_graph(name)
    features = dense(model.schema.scaling(model.schema.features_of(graph)))
    np.savez(path, features=features, edges=model.feed(graph).pairs)
    Path(f"{path}.json").write_text(json.dumps(asdict(model.settings)))
    return {}


def ours(name):
    model, graph = model_and_graph(name)
    model.jit_compile = True  # As in a long job, whose epochs are what is measured.
    return lambda: model.fit(graph, epochs=EPOCHS, validation_split=0, verbose=0)


def measure(name, path, form):
    if form is None:
        train = ours(name)
    else:
        from benchmarks.peers.pyg_links import trainer

        train = trainer(path, EPOCHS, form)
    first, seconds, _ = timed(train)
    return {"epoch_ms": 1000 * seconds / EPOCHS, "compile_s": max(0, first - seconds)}


if __name__ == "__main__":
    forms = {"kerasgx": None, "PyG": "edges", "PyG, sparse adjacency": "sparse"}
    with tempfile.TemporaryDirectory() as folder:
        for name in ("Cora", "Last.fm"):
            run("benchmarks.links:save_for_peer", name, path := f"{folder}/{name}.npz")
            rows = {
                label: run("benchmarks.links:measure", name, path, x, environment=x and "torch")
                for label, x in forms.items()
            }
            for row in rows.values():
                row["epoch_x"] = row["epoch_ms"] / rows["kerasgx"]["epoch_ms"]
            show(name, rows)
