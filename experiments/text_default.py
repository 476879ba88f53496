"""Does the default TextAttentionClassifier beat TF-IDF, also on few or unbalanced texts?"""

from pathlib import Path

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

import kerasgx as gx
from kerasgx.tasks.calibration import calibration_error

OUT = Path("out/text_default")
SEEDS = [0, 1, 2]
CASES = ["300 texts", "unbalanced", "unbalanced, weighted", "all"]


def training_rows(labels, case, rng):
    rows = rng.permutation(len(labels))
    if case == "300 texts":
        return rows[:300]
    if case.startswith("unbalanced"):
        # Every second class keeps a tenth of its texts.
        rare = np.unique(labels, return_inverse=True)[1][rows] % 2 == 1
        return rows[~rare | (rng.random(len(rows)) < 0.1)][:1000]
    return rows


results = []
for name in ("rt-polarity", "livedoor"):
    data = gx.datasets.load(name)
    (texts, labels), (test_texts, truth) = (
        np.array(part, object) for part in (data.train, data.test)
    )
    for case in CASES:
        weights = "balanced" if case.endswith("weighted") else None
        for seed in SEEDS:
            keras.utils.set_random_seed(seed)
            rows = training_rows(labels, case, np.random.default_rng(seed))
            train = texts[rows], labels[rows]
            model = gx.models.TextAttentionClassifier.from_data(*train, language=data.language)
            history = model.fit(*train, class_weight=weights, verbose=0)
            probabilities = model.predict(test_texts)
            likeliest = np.array(model.class_names)[probabilities.argmax(axis=1)]
            guesses = {
                "model": model.predict_labels(test_texts),
                "likeliest": likeliest,
                "tfidf": gx.runs.text_baseline(*train, test_texts, data.language, weights),
            }
            row = {"data": name, "case": case, "seed": seed, "epochs": len(history.epoch)}
            row["network_share"], row["ngram_share"] = model.shares.numpy().tolist()
            row["calibration_error"] = calibration_error(
                probabilities.max(axis=1), likeliest == truth
            )
            for who, predicted in guesses.items():
                row[f"{who}_accuracy"] = accuracy_score(truth, predicted)
                row[f"{who}_macro_f1"] = f1_score(truth, predicted, average="macro")
            results.append(row)
            print(row, flush=True)

table = pd.DataFrame(results)
OUT.mkdir(parents=True, exist_ok=True)
table.to_csv(OUT / "results.csv", index=False)
by_case = table.drop(columns="seed").groupby(["data", "case"])
print(by_case.agg(["mean", "std"]).round(4).to_string())
