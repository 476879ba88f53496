"""Does attention regularise? Sets the four Cora experiments side by side; run them first."""

import pandas as pd
from cora_attention import OUT

import kerasgx as gx

NAMES = ["single_attention", "single_mean", "batched_attention", "batched_mean"]

runs = {name: pd.read_csv(OUT / f"{name}.csv") for name in NAMES}
curves = {name: table.groupby("epoch").mean() for name, table in runs.items()}
gx.drawing.learning_curves(curves).savefig(OUT / "comparison.png")

last = pd.concat({name: table.groupby("seed").last() for name, table in runs.items()})
last["train_test_gap"] = last["final_train_accuracy"] - last["final_test_accuracy"]
columns = ["final_train_accuracy", "final_test_accuracy", "train_test_gap", "val_loss"]
table = last.groupby(level=0, sort=False)[columns].agg(["mean", "std"]).round(3)
table.to_csv(OUT / "comparison.csv")
print(table.to_string())
