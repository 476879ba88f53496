"""Every node classifier on Cora, Citeseer and Pubmed (public splits), beside published figures."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras
import pandas as pd

import kerasgx as gx

OUT = Path("out/citation_zoo")
SEEDS = range(5)
GRAPHS = ["cora", "citeseer", "pubmed"]
MODELS = ["gcn", "sage", "gat", "gatv2", "appnp", "default", "gcnii"]
PUBLISHED = {
    "gcn": [81.5, 70.3, 79.0],
    "gat": [83.0, 72.5, 79.0],
    "appnp": [84.3, 72.0, 80.0],
    "gcnii": [85.5, 73.4, 80.3],
}

# Where the papers change their settings by graph. GCNII's has 256 units on these two; 64 take
# about a sixth of the time.
PUBMED_GAT = {
    "output_heads": 8,
    "learning_rate": 0.01,
    "weight_decay": 1e-3,
    "later_weight_decay": 1e-3,
}
# Not the paper's 5e-4: chosen on the validation nodes.
CITESEER_GAT = {"weight_decay": 1e-3, "later_weight_decay": 1e-3}
OPTIONS = {
    ("citeseer", "gat"): CITESEER_GAT,
    ("citeseer", "gatv2"): CITESEER_GAT,
    ("citeseer", "default"): {"consistency": 1.5},  # Chosen on the validation nodes too.
    ("pubmed", "gat"): PUBMED_GAT,
    ("pubmed", "gatv2"): PUBMED_GAT,
    ("citeseer", "gcnii"): {"num_layers": 32, "identity_strength": 0.6, "dropout": 0.7},
    ("pubmed", "gcnii"): {
        "num_layers": 16,
        "identity_strength": 0.4,
        "dropout": 0.5,
        "later_weight_decay": 5e-4,
    },
}


def train(name, architecture, seed):
    """(test accuracy in percent, history)."""
    keras.utils.set_random_seed(seed)
    graph, options = gx.datasets.load(name), OPTIONS.get((name, architecture), {})
    chosen = None if architecture == "default" else architecture
    model = gx.models.NodeClassifier.from_data(graph, chosen, **options)
    history = model.fit(graph, verbose=0).history
    accuracy = 100 * model.evaluate(graph)[1]
    print(
        f"{name} {architecture} seed {seed}: {accuracy:.1f}, {len(history['loss'])} epochs",
        flush=True,
    )
    return accuracy, history


def summarise(results):
    OUT.mkdir(parents=True, exist_ok=True)
    for name in GRAPHS:
        curves = {model: results[name, model, SEEDS[0]][1] for model in MODELS}
        gx.drawing.learning_curves(curves).savefig(OUT / f"{name}.png")
    accuracy = pd.Series({run: result[0] for run, result in results.items()})
    table = accuracy.groupby(level=[0, 1], sort=False).agg(["mean", "std"])
    table["published"] = pd.DataFrame(PUBLISHED, GRAPHS).stack()
    table.round(2).to_csv(OUT / "results.csv")
    print(table.round(1).to_string())


if __name__ == "__main__":
    runs = [(name, model, seed) for name in GRAPHS for model in MODELS for seed in SEEDS]
    # A process each: TensorFlow never frees what XLA has compiled.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        summarise(dict(zip(runs, pool.map(train, *zip(*runs, strict=True)), strict=True)))
