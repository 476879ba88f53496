"""Feature and edge scores for 100 Cora nodes of a two-layer GAT, beside PyG with Captum."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

NODES = 100


def ours(path):
    import keras
    import scipy.sparse

    import kerasgx as gx
    from kerasgx.graphs.features import dense

    keras.utils.set_random_seed(0)
    graph = gx.datasets.load("cora")
    model = gx.models.NodeClassifier.from_data(graph, "gat")
    model.fit(graph, epochs=200, calibrate=False, verbose=0)  # The peer gets the network alone.
    nodes = np.flatnonzero(graph.test_mask)[:NODES]
    first, seconds, explanations = timed(lambda: gx.explain(model, graph, node=nodes))
    alone = timed(lambda: [gx.explain(model, graph, node=node) for node in nodes], repeats=0)[0]
    layers = enumerate(model.network.attention_layers)
    np.savez(
        path,
        x=dense(model.schema.scaling(graph.features)),
        edges=graph.edges,
        nodes=nodes,
        probabilities=model.predict(graph),
        **{f"{weight.name}{i}": weight.numpy() for i, layer in layers for weight in layer.weights},
    )
    # The same neighbourhoods, in a graph of 100 copies.
    edges = np.concatenate([graph.edges + copy * graph.num_nodes for copy in range(100)])
    large = gx.Graph(scipy.sparse.vstack([graph.features] * 100), edges)
    return {
        "seconds": seconds,
        "first_call_s": first,
        "one_at_a_time_s": alone,
        "in_100_coras_s": timed(lambda: gx.explain(model, large, node=nodes))[1],
        "within_1%": sum(why.converged for why in explanations),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "shared.npz"))
        rows = {"kerasgx": run("benchmarks.explain_nodes:ours", path)}
        for name, cut in (("PyG with Captum", False), ("The same, on k_hop_subgraph", True)):
            rows[name] = run(
                "benchmarks.peers.captum_nodes:explain", path, cut, environment="torch"
            )
    for row in rows.values():
        row["times_ours"] = row["seconds"] / rows["kerasgx"]["seconds"]
    show(f"Explaining {NODES} Cora nodes", rows)
