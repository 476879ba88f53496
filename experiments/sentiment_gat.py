"""Does the default text graph model beat TF-IDF on Japanese sentiment?"""

from pathlib import Path

import keras
import pandas as pd

import kerasgx as gx

OUT = Path("out/sentiment_gat")
SEEDS = [0, 1, 2]
COLUMNS = [
    "test_accuracy",
    "baseline_accuracy",
    "test_macro_f1",
    "baseline_macro_f1",
    "test_calibration_error",
]

rows = []
for name in ("chabsa", "jrte"):
    data = gx.datasets.load(name)
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        model = gx.models.TextGraphClassifier.from_data(*data.train, language=data.language)
        history = model.fit(*data.train, verbose=0)
        metrics = gx.runs.write_run(
            OUT / f"{name}_{seed}",
            model,
            data.train,
            data.test,
            history,
            title=name,
            notes=[data.credit],
        )
        rows.append({"data": name, "seed": seed} | {column: metrics[column] for column in COLUMNS})
        print(rows[-1], flush=True)

table = pd.DataFrame(rows)
table.to_csv(OUT / "results.csv", index=False)
print(table.groupby("data")[COLUMNS].agg(["mean", "std"]).round(4).to_string())
