"""The whole command on Lipophilicity, beside Chemprop's defaults, on the same test rows."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT, run, show


def command(words, folder):
    start = time.perf_counter()
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return {"whole_command_s": time.perf_counter() - start, "its_peak_mb": peak}


if __name__ == "__main__":
    table = pd.read_csv(Path(os.environ["KERASGX_DATA"], "moleculenet/Lipophilicity.csv"))
    is_test = table.index % 5 == 0
    table["split"] = "train"
    table.loc[is_test, "split"], table.loc[table.index % 10 == 1, "split"] = "test", "val"
    ours = "-m kerasgx train molecule train.csv --test test.csv --label exp --out ours"
    theirs = "train -i all.csv -s smiles --target-columns exp --splits-column split -o theirs"
    commands = {
        "kerasgx": [sys.executable, *ours.split()],
        "Chemprop": [str(ROOT / ".venv-torch/bin/chemprop"), *theirs.split()],
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in (("all", table), ("train", table[~is_test]), ("test", table[is_test])):
            rows.to_csv(Path(folder, f"{name}.csv"), index=False)
        found = {
            name: run("benchmarks.molecules:command", x, folder) for name, x in commands.items()
        }
        metrics = json.loads(Path(folder, "ours/metrics.json").read_bytes())
        predicted = pd.read_csv(Path(folder, "theirs/model_0/test_predictions.csv")).exp
    found["kerasgx"]["test_rmse"] = metrics["test_rmse"]
    found["Chemprop"]["test_rmse"] = (
        (predicted - table.exp[is_test].to_numpy()) ** 2
    ).mean() ** 0.5
    for row in found.values():
        del row["peak_mb"]
        row["time_x"] = row["whole_command_s"] / found["kerasgx"]["whole_command_s"]
    show("Lipophilicity", found)
