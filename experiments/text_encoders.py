"""How good are `TextClassifier` and a table with texts, with their default settings?

Name cases to run only those, and set `SEEDS=0,1` for fewer seeds.
"""

import os
import sys
import time
from pathlib import Path

import keras
import pandas as pd
import text_cases

import kerasgx as gx

OUT = Path("out/text_encoders")
SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "0,1,2").split(",")]
TEXT_CASES = sys.argv[1:] or text_cases.CASES
TEXTS_AT_MOST = None
FIGURES = ("accuracy", "micro_f1", "macro_f1", "r2", "calibration_error")

results = []
for case in TEXT_CASES:
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        train, (inputs, truth) = text_cases.load(case, seed, TEXTS_AT_MOST)
        start = time.perf_counter()
        if case == "clothing":
            model = gx.models.TableRegressor.from_data(*train, text=text_cases.CLOTHING_TEXTS)
        else:
            model = gx.models.TextClassifier.from_data(*train)
        model.fit(*train, verbose=0)
        row = {"case": case, "seed": seed, "seconds": round(time.perf_counter() - start)}
        targets, rule = model.task.encode(truth, len(truth)), model.calibration.rule()
        figures = model.task.score(targets, model.predict_rows(inputs), rule)
        row |= {name: figures[name] for name in FIGURES if name in figures}
        if case == "jrte":
            negated = text_cases.negations()
            row["negations"] = (model.predict_labels(negated.text) == negated.label).mean()
        results.append(row)
        print(row, model.encoder_name, "shares", rule["shares"], "steps", rule["steps"], flush=True)

table = pd.DataFrame(results)
OUT.mkdir(parents=True, exist_ok=True)
table.to_csv(OUT / "results.csv", index=False)
print(table.drop(columns="seed").groupby("case").agg(["mean", "std"]).round(4).to_string())
