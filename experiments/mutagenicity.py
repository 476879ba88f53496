"""The default GraphClassifier on Mutagenicity, beside a linear model on atom counts."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import kerasgx as gx
from kerasgx.tasks.calibration import calibration_error

OUT = Path("out/mutagenicity")
SEEDS = range(5)

graphs = gx.datasets.load("mutagenicity")
order = np.random.default_rng(0).permutation(len(graphs))
test, train = ([graphs[i] for i in part] for part in np.split(order, [len(graphs) // 5 + 1]))


def atom_counts(graphs):
    return [graph.features.sum(axis=0) for graph in graphs], [graph.label for graph in graphs]


baseline = LogisticRegression(max_iter=1000).fit(*atom_counts(train)).score(*atom_counts(test))
rows, curves = [], {}
for seed in SEEDS:
    keras.utils.set_random_seed(seed)
    model = gx.models.GraphClassifier.from_data(train)
    curves[f"seed {seed}"] = model.fit(train, verbose=0).history
    probabilities = model.predict(test)
    is_right = probabilities.argmax(axis=1) == [model.class_names.index(g.label) for g in test]
    error = calibration_error(probabilities.max(axis=1), is_right)
    rows.append(
        {
            "seed": seed,
            "test_accuracy": is_right.mean(),
            "calibration_error": error,
            "baseline": baseline,
        }
    )

OUT.mkdir(parents=True, exist_ok=True)
table = pd.DataFrame(rows).set_index("seed")
table.to_csv(OUT / "results.csv")
gx.drawing.learning_curves(curves).savefig(OUT / "curves.png")
print(pd.concat([table, table.agg(["mean", "std"])]).round(3).to_string())
