"""The default LinkPredictor on citations and on Last.fm, beside untrained references."""

import os
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import kerasgx as gx
from kerasgx.runs.trial import run_trial

OUT = Path("out/links")
SEEDS = range(3)
ROWS_AT_MOST = None
TEST_SHARES = {"cora": 0.1, "citeseer": 0.1, "lastfm": 0.2}


def load(name):
    """The graph, and each of its links once."""
    if name != "lastfm":
        graph = gx.datasets.load(name).replace(directed=False)
        return graph, graph.edges[graph.edges[:, 0] < graph.edges[:, 1]]
    path = Path(os.environ["KERASGX_DATA"], "lastfm/user_artist.dat")
    users, artists, _ = np.loadtxt(path, int, max_rows=ROWS_AT_MOST, unpack=True)
    links = np.stack([users - 1, users.max() + artists - 1], axis=1)
    return gx.Graph(None, links), links


rows = []
for name, share in TEST_SHARES.items():
    whole, links = load(name)
    for seed in SEEDS:
        shuffled = np.random.default_rng(100 + seed).permutation(links)
        test, known = np.split(shuffled, [round(share * len(links))])
        graph = whole.replace(edges=known)
        keras.utils.set_random_seed(seed)
        model = gx.models.LinkPredictor.from_data(graph)
        model.fit(graph, verbose=0)
        metrics = run_trial(model, graph, test, None, None).metrics
        own = {key: metrics[f"test_{key}"] for key in ("auc", "recall_at_20")}
        for scorer, figures in ({"kerasgx": own} | metrics["references"]).items():
            rows.append({"data": name, "scorer": scorer, "seed": seed} | figures)

OUT.mkdir(parents=True, exist_ok=True)
table = pd.DataFrame(rows)
table.to_csv(OUT / "results.csv", index=False)
by_scorer = table.groupby(["data", "scorer"], sort=False)[["auc", "recall_at_20"]]
print(by_scorer.agg(["mean", "std"]).round(3).to_string())
