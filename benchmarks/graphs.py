"""GAT through `fit` and `predict`, beside PyG and Spektral: same architecture, same dropout.

Arguments choose among the parts: cold, citation, large, molecules. With none, all run.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import memory_mb, run, show, timed

CITATION = ("cora", "citeseer", "pubmed")
COLD_EPOCHS, COLD_MOLECULE_EPOCHS = 100, 20


def load(name):
    import kerasgx as gx

    if name in CITATION:
        return gx.datasets.load(name).replace(validation_mask=None)
    rng, nodes = np.random.default_rng(0), 100_000
    edges = rng.integers(nodes, size=(int(name), 2))
    features, labels = rng.standard_normal((nodes, 64), "float32"), rng.integers(8, size=nodes)
    return gx.Graph(features, edges, labels, train_mask=np.arange(nodes) < nodes // 10)


def save_for_peers(name, path):
    import kerasgx as gx
    from kerasgx.graphs.batching import join_edges
    from kerasgx.graphs.feature_scaling import FeatureScaling
    from kerasgx.graphs.features import dense

    if name == "molecules":
        graphs = gx.datasets.load("mutagenicity")
        np.savez(
            path,
            features=np.concatenate([graph.features for graph in graphs]),
            edges=np.concatenate([graph.edges for graph in graphs]),
            sizes=[(graph.num_nodes, len(graph.edges)) for graph in graphs],
            labels=[graph.label == "mutagen" for graph in graphs],
        )
        return {}
    graph = load(name)
    np.savez(
        path,
        features=dense(FeatureScaling.fitted(graph.features, "auto")(graph.features)),
        edges=join_edges([graph], self_loops=True).pairs,
        labels=np.where(graph.labelled, graph.labels, 0).astype(int),
        train=np.flatnonzero(graph.train_mask),
    )
    return {}


def as_in_a_long_job(model, is_cold):
    """Warm figures are of compiled steps. A cold run gets the default, which may not compile."""
    if not is_cold:
        model.jit_compile = True


def train_nodes(name, epochs, all_nodes=False):
    import kerasgx as gx

    graph = load(name)
    if all_nodes:
        graph = graph.replace(train_mask=None, test_mask=None)
    model = gx.models.NodeClassifier.from_data(graph, "gat")
    as_in_a_long_job(model, epochs == COLD_EPOCHS)
    return (
        lambda: model.fit(graph, epochs=epochs, validation_split=0, verbose=0),
        lambda: model.predict(graph),
    )


def train_all_nodes(name, epochs):
    """With a label on every node, so that a step cannot leave any part of the graph out."""
    return train_nodes(name, epochs, all_nodes=True)


def train_molecules(name, epochs, architecture="sage"):
    import kerasgx as gx

    graphs = gx.datasets.load("mutagenicity")
    model = gx.models.GraphClassifier.from_data(graphs, architecture=architecture)
    as_in_a_long_job(model, epochs == COLD_MOLECULE_EPOCHS)
    return (
        lambda: model.fit(graphs, epochs=epochs, validation_split=0, verbose=0),
        lambda: model.predict(graphs),
    )


def train_molecules_gat(name, epochs):
    return train_molecules(name, epochs, "gat")


def measure(contender, data, epochs, cold):
    """`contender` names a function that gives (train for `epochs`, predict)."""
    module, function = contender.split(":")
    train, predict = getattr(__import__(module, fromlist=[function]), function)(data, epochs)
    if cold:
        train()
        predict()
        return {}
    before = memory_mb("VmRSS")
    first, seconds, _ = timed(train, repeats=3)
    first_predict, predict_seconds, _ = timed(predict, repeats=max(3, epochs))
    return {
        "epoch_ms": 1000 * seconds / epochs,
        "predict_ms": 1000 * predict_seconds,
        "added_mb": memory_mb() - before,
        "compile_s": max(0, first - seconds + first_predict - predict_seconds),
    }


def compare(name, title, ours, peers, epochs, cold_epochs, folder, rounds=1):
    path = str(Path(folder, f"{name}.npz"))
    if peers:
        run("benchmarks.graphs:save_for_peers", name, path)
    contenders = {"kerasgx": (f"benchmarks.graphs:{ours}", name, None)} | {
        label: (f"benchmarks.peers.{function}", path, environment)
        for label, (function, environment) in peers.items()
    }
    if name in CITATION:
        contenders["kerasgx, all nodes labelled"] = (
            "benchmarks.graphs:train_all_nodes",
            name,
            None,
        )
    runs, rows = {label: [] for label in contenders}, {}
    for label, (function, data, environment) in [*contenders.items()] * rounds:
        arguments = ("benchmarks.graphs:measure", function, data)
        runs[label].append(run(*arguments, epochs, False, environment=environment))
    for label, (function, data, environment) in contenders.items():
        arguments = ("benchmarks.graphs:measure", function, data)
        rows[label] = {key: np.median([one[key] for one in runs[label]]) for key in runs[label][0]}
        if cold_epochs and "," not in label:
            start = time.perf_counter()
            run(*arguments, cold_epochs, True, environment=environment)
            rows[label][f"cold_{cold_epochs}_epochs_s"] = time.perf_counter() - start
        for column in ("epoch_ms", "predict_ms", "peak_mb"):
            rows[label][f"{column.split('_')[0]}_x"] = rows[label][column] / rows["kerasgx"][column]
    show(title, rows)


def main(parts):
    pyg = {"PyG": ("pyg:train_nodes", "torch")}
    if "cold" in parts:
        cold_starts()
    with tempfile.TemporaryDirectory() as folder:
        if "citation" in parts:
            peers = pyg | {
                "PyG, sparse features": ("pyg:train_nodes_sparse", "torch"),
                "Spektral": ("spektral_gat:train_nodes", "spektral"),
            }
            for name in CITATION:
                compare(name, name, "train_nodes", peers, 20, None, folder)
        if "large" in parts:
            for edges, peers in ((1_000_000, pyg), (10_000_000, {})):
                title = f"100,000 nodes, {edges:,} edges, 64 dense features"
                compare(str(edges), title, "train_nodes", peers, 3, None, folder)
        if "molecules" in parts:
            for title, function in (("GAT", "train_molecules_gat"), ("SAGE", "train_molecules")):
                peers = {"PyG": (f"pyg:{function}", "torch")}
                compare(
                    "molecules",
                    f"Mutagenicity, {title}",
                    function,
                    peers,
                    4,
                    COLD_MOLECULE_EPOCHS,
                    folder,
                    5,
                )


def cold_starts(rounds=7):
    """Whole processes, from their start to their end, in turns."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "cora.npz"))
        run("benchmarks.graphs:save_for_peers", "cora", path)
        contenders = {
            "kerasgx": ("benchmarks.graphs:train_nodes", "cora", None),
            "Spektral": ("benchmarks.peers.spektral_gat:train_nodes", path, "spektral"),
        }
        seconds = {label: [] for label in contenders}
        for label, (function, data, environment) in [*contenders.items()] * rounds:
            start = time.perf_counter()
            arguments = ("benchmarks.graphs:measure", function, data, COLD_EPOCHS, True)
            run(*arguments, environment=environment)
            seconds[label].append(time.perf_counter() - start)
    rows = {k: {"Median (s)": np.median(x), "Fastest (s)": min(x)} for k, x in seconds.items()}
    show(f"{COLD_EPOCHS} epochs of GAT on Cora, from a cold start", rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["cold", "citation", "large", "molecules"])
