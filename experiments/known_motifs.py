"""Do edge scores find the motif that decides the label? Beside GNNExplainer, after `make peers`."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import keras
import networkx as nx
import numpy as np
import pandas as pd

import kerasgx as gx

OUT, PEER = Path("out/known_motifs"), Path(".venv-torch/bin/python")
SEEDS, MOLECULES = [0, 1, 2], 100
ATOMS = np.array("C O Cl H N F Br S P I Na K Li Ca".split())  # noqa: SIM905


def ba_shapes(seed):
    """80 houses on a Barabási-Albert graph (Ying et al., 2019). A label is a place in a house."""
    rng = np.random.default_rng(seed)
    network = nx.disjoint_union_all(
        [nx.barabasi_albert_graph(300, 5, seed)] + 80 * [nx.house_graph()]
    )
    houses = np.array([edge for edge in network.to_directed().edges if edge[0] >= 300])
    network.add_edges_from(zip(range(302, 700, 5), rng.integers(300, size=80), strict=True))
    network.add_edges_from(rng.choice(700, 2, replace=False) for _ in range(20))
    labels = ["base"] * 300 + ["bottom", "bottom", "middle", "middle", "top"] * 80
    graph = gx.Graph(np.ones((700, 10)), list(network.edges), labels, directed=False)
    graph = graph.split(0.1, 0.2, seed)
    options = {
        "num_layers": 3,
        "units": 20,
        "dropout": 0,
        "weight_decay": 0,
        "jumping_knowledge": True,
    }
    model = gx.models.NodeClassifier.from_data(graph, "gcn", **options)
    model.fit(graph, epochs=3000, patience=500, verbose=0)
    nodes = 300 + np.flatnonzero(graph.test_mask[300:])
    motifs = [houses[houses[:, 0] // 5 == node // 5] for node in nodes]
    return model, model.evaluate(graph)[1], {"inputs": graph, "node": nodes}, motifs


def mutagenicity(seed, **options):
    graphs, marks = gx.datasets.load("mutagenicity"), gx.datasets.mutagen_edges()
    test, train = np.split(np.random.default_rng(seed).permutation(len(graphs)), [len(graphs) // 5])
    model = gx.models.GraphClassifier.from_data([graphs[i] for i in train], **options)
    model.fit([graphs[i] for i in train], verbose=0)
    rows = [i for i in test if len(marks[i]) and graphs[i].label == "mutagen"][:MOLECULES]
    inputs = {"inputs": [graphs[i] for i in rows], "target": "mutagen"}
    return model, model.evaluate([graphs[i] for i in test])[1], inputs, [marks[i] for i in rows]


def mutagenicity_gcn(seed):
    """The kind of model that explainers are usually compared on."""
    return mutagenicity(seed, architecture="gcn", num_layers=3, pooling="max")


def gnn_explainer(model, explanations):
    """The same weights in PyG."""
    examples = [
        {
            "features": why.graph.features.tolist(),
            "edges": why.graph.edges.tolist(),
            "node": why.node,
            "target": model.class_names.index(why.label),
            "probability": why.probability,
            "scored": why.edges.tolist(),
        }
        for why in explanations
    ]
    network = model.network
    layers = [*network.stack.hidden, *(network.stack.head or [network.hidden, network.head])]
    weights = [
        {weight.name: weight.numpy().tolist() for weight in layer.weights} for layer in layers
    ]
    # The peer has no calibration, so that goes into the last layer.
    rule, last = model.calibration.rule(), weights[-1]
    last["kernel"] = (rule["shares"] * last["kernel"]).tolist()
    last["bias"] = (rule["shares"] * last["bias"] + rule["shift"]).tolist()
    job = json.dumps(
        {
            "layers": weights,
            "pooling": model.get_config()["settings"].get("pooling"),
            "examples": examples,
        }
    ).encode()
    masks = subprocess.check_output([PEER, "-m", "benchmarks.peers.gnn_explainer"], input=job)
    pairs = zip(explanations, json.loads(masks), strict=True)
    return [replace(why, scores=np.array(mask)) for why, mask in pairs]


def auc(explanations, motifs, magnitude):
    rationales = [why.within(motif) for why, motif in zip(explanations, motifs, strict=True)]
    return gx.attribution.rationale_agreement(explanations, rationales, magnitude)["auc"]


rows = []
for task in (ba_shapes, mutagenicity, mutagenicity_gcn):
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        model, accuracy, inputs, motifs = task(seed)
        methods = ("integrated_gradients", "occlusion", "gradient_x_input", "random")
        found = {method: gx.explain(model, **inputs, method=method) for method in methods}
        first = found["integrated_gradients"][0]
        atoms = ATOMS[first.graph.features.argmax(axis=1)] if task is not ba_shapes else None
        first.draw(OUT / f"{task.__name__}_{seed}.png", atoms)
        if PEER.exists():
            found["GNNExplainer"] = gnn_explainer(model, found["integrated_gradients"])
        for method, explanations in found.items():
            # The two directions of a bond, or of a link, are one edge to a reader.
            merged = [why.undirected() for why in explanations]
            rows.append({"data": task.__name__, "method": method, "accuracy": accuracy})
            rows[-1]["auc_signed"] = auc(merged, motifs, magnitude=False)
            rows[-1]["auc_by_size"] = auc(merged, motifs, magnitude=True)
            rows[-1]["auc_by_size_unmerged"] = auc(explanations, motifs, magnitude=True)
            print(rows[-1], flush=True)

table = pd.DataFrame(rows)
table.to_csv(OUT / "results.csv", index=False)
print(table.groupby(["data", "method"]).agg(["mean", "std"]).round(3).to_string())
