"""Does neighbour sampling cost accuracy? Pubmed, beside training on the whole graph."""

import keras
import pandas as pd

import kerasgx as gx

SEEDS = [0, 1, 2, 3, 4]
WAYS = {"whole graph": {}, "fanout 5": {"fanout": 5}}
graph = gx.datasets.load("pubmed")

rows = []
for architecture in ("gcn", "sage"):
    for way, options in WAYS.items():
        for seed in SEEDS:
            keras.utils.set_random_seed(seed)
            model = gx.models.NodeClassifier.from_data(graph, architecture)
            model.fit(graph, **options, verbose=0)
            rows.append({"model": architecture, "way": way, "accuracy": model.evaluate(graph)[1]})
            print(rows[-1], flush=True)
print(pd.DataFrame(rows).groupby(["model", "way"]).agg(["mean", "std"]).round(4))
