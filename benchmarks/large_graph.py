"""Sampled training and layer-by-layer prediction on 2,000,000 nodes and 20,000,000 edges."""

import tempfile

import numpy as np

from benchmarks.harness import run, show, timed

NODES, EDGES, FEATURES, CLASSES = 2_000_000, 20_000_000, 64, 8


def write(folder):
    """Four in five edges join nodes of one class, and a node's own features say little."""
    rng, labels = np.random.default_rng(0), np.arange(NODES) % CLASSES
    features = rng.standard_normal((NODES, FEATURES), "float32")
    features[np.arange(NODES), labels] += 1
    edges = rng.integers(NODES, size=(EDGES, 2), dtype=np.int32)
    alike = rng.random(EDGES) < 0.8
    edges[alike, 0] += edges[alike, 1] % CLASSES - edges[alike, 0] % CLASSES
    np.save(f"{folder}/features.npy", features)
    np.save(f"{folder}/edges.npy", edges)
    return {}


def measure(folder):
    import kerasgx as gx

    def load():
        features, edges = (
            np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in ("features", "edges")
        )
        return gx.Graph(features, edges, labels, train_mask=np.arange(NODES) < NODES // 20)

    labels = np.arange(NODES) % CLASSES
    loading, _, graph = timed(load, repeats=0)
    sizing, _, model = timed(lambda: gx.models.NodeClassifier.from_data(graph, "sage"), repeats=0)
    epoch, _, _ = timed(lambda: model.fit(graph, fanout=10, epochs=1, verbose=0), repeats=0)
    predicting, _, probabilities = timed(lambda: model.predict(graph), repeats=0)
    return {
        "graph_s": loading,
        "from_data_s": sizing,
        "epoch_s": epoch,
        "predict_s": predicting,
        "explain_node_ms": 1000 * timed(lambda: gx.explain(model, graph, node=7))[1],
        "accuracy": np.mean((probabilities.argmax(axis=1) == labels)[NODES // 20 :]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run("benchmarks.large_graph:write", folder)
        show(
            "GraphSAGE on 2,000,000 nodes, 100,000 of them labelled",
            {"kerasgx": run("benchmarks.large_graph:measure", folder)},
        )
