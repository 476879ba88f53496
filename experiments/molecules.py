"""The default GraphRegressor on two sets of MoleculeNet (Wu et al., 2018), beside its baseline.

Test rows are those whose number ends in 0 or 5, counted from 0, and validation rows end in 1.
"""

import os
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import kerasgx as gx

OUT = Path("out/molecules")
DATA = Path(os.environ["KERASGX_DATA"], "moleculenet")
SEEDS = range(3)
ROWS_AT_MOST = None
ASSAYS = {"delaney-processed": "measured log solubility in mols per litre", "Lipophilicity": "exp"}

rows = []
for name, column in ASSAYS.items():
    table = pd.read_csv(DATA / f"{name}.csv", nrows=ROWS_AT_MOST)
    graphs = np.array(list(map(gx.Graph.from_smiles, table.smiles, table[column], strict=True)))
    is_test, is_validation = table.index % 5 == 0, table.index % 10 == 1
    train, validation, test = (
        graphs[mask].tolist() for mask in (~is_test & ~is_validation, is_validation, is_test)
    )
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        model = gx.models.GraphRegressor.from_data(train)
        history = model.fit(train, validation_data=validation, verbose=0)
        rows.append({"data": name, "seed": seed, "rmse": model.evaluate(test)[1]})
    metrics = gx.runs.write_run(OUT / name, model, train + validation, test, history, title=name)
    rows[-1]["trees"] = metrics["baseline_rmse"]

results = pd.DataFrame(rows)
results.to_csv(OUT / "results.csv", index=False)
print(results.groupby("data").agg({"rmse": ["mean", "std"], "trees": "mean"}).round(3).to_string())
