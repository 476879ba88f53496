"""Does a model's confidence match its accuracy, also from 64 examples?"""

from pathlib import Path

import keras
import numpy as np
import pandas as pd

import kerasgx as gx
from kerasgx.tasks.calibration import calibration_error

OUT = Path("out/calibration")
SEEDS = [3, 4, 5, 6, 7]
FEW = 64


def few_texts(name, preset, rng):
    data = gx.datasets.load(name)
    rows = rng.permutation(len(data.train[0]))[:FEW]
    train = [np.array(part, object)[rows] for part in data.train]
    model = preset.from_data(*train, data.language)
    model.fit(*train, verbose=0)
    return model.class_names, model.predict(data.test[0]), data.test[1]


def citations(name, architecture, rng):
    graph = gx.datasets.load(name)
    model = gx.models.NodeClassifier.from_data(graph, architecture)
    model.fit(graph, verbose=0)
    return model.class_names, model.predict(graph)[graph.test_mask], graph.labels[graph.test_mask]


CASES = {
    "chABSA, 64 texts, graph": (few_texts, "chabsa", gx.models.TextGraphClassifier),
    "chABSA, 64 texts, attention": (few_texts, "chabsa", gx.models.TextAttentionClassifier),
    "rt-polarity, 64 texts, attention": (
        few_texts,
        "rt-polarity",
        gx.models.TextAttentionClassifier,
    ),
    "Cora, GAT": (citations, "cora", "gat"),
    "Citeseer, GCN": (citations, "citeseer", "gcn"),
    "Pubmed, GCN": (citations, "pubmed", "gcn"),
}

results = []
for case, (run, *arguments) in CASES.items():
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        names, probabilities, truth = run(*arguments, np.random.default_rng(seed))
        is_right = np.array(names, object)[probabilities.argmax(axis=1)] == np.array(truth, object)
        confidence = probabilities.max(axis=1)
        results.append({"case": case, "accuracy": is_right.mean(), "confidence": confidence.mean()})
        results[-1]["calibration_error"] = calibration_error(confidence, is_right)
        print(results[-1], flush=True)

table = pd.DataFrame(results)
OUT.mkdir(parents=True, exist_ok=True)
table.to_csv(OUT / "results.csv", index=False)
print(table.groupby("case", sort=False).agg(["mean", "std", "max"]).round(3).to_string())
