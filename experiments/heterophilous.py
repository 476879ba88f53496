"""The default NodeClassifier on two graphs whose neighbours differ (Platonov et al., 2023)."""

import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import kerasgx as gx

OUT = Path("out/heterophilous")
DATA = Path(os.environ["KERASGX_DATA"], "heterophilous")
SEEDS = range(5)
GRAPH_FILES = ["chameleon_filtered", "minesweeper"]


def train(name, split):
    """The test AUC of two classes, or else the accuracy. A split's number is also its seed."""
    data = np.load(DATA / f"{name}.npz")
    graph = gx.Graph(
        data["node_features"],
        data["edges"],
        data["node_labels"],
        directed=False,
        train_mask=data["train_masks"][split],
        validation_mask=data["val_masks"][split],
        test_mask=data["test_masks"][split],
    )
    keras.utils.set_random_seed(split)
    model = gx.models.NodeClassifier.from_data(graph)
    model.fit(graph, verbose=0)
    truth, found = data["node_labels"][graph.test_mask], model.predict(graph)[graph.test_mask]
    is_binary = found.shape[1] == 2
    score = roc_auc_score(truth, found[:, 1]) if is_binary else np.mean(found.argmax(1) == truth)
    chosen = f"{model.architecture.name} {model.architecture.num_layers}"
    print(f"{name} split {split}: {100 * score:.1f}, {chosen}", flush=True)
    return {"graph": name, "split": split, "chosen": chosen, "score": 100 * score}


if __name__ == "__main__":
    runs = [(name, split) for name in GRAPH_FILES for split in SEEDS]
    # A process each: TensorFlow never frees what XLA has compiled.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(train, *zip(*runs, strict=True)))
    OUT.mkdir(parents=True, exist_ok=True)
    table.to_csv(OUT / "results.csv", index=False)
    print(table.groupby("graph").score.agg(["mean", "std"]).round(1).to_string())
