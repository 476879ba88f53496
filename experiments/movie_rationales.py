"""Do explanations of whole film reviews pick the passages that readers marked?"""

import keras
import pandas as pd

import kerasgx as gx

SEEDS, EXAMPLES = [0, 1, 2], 100
METHODS = ["integrated_gradients", "gradient_x_input", "attention", "attention_output", "random"]
data = gx.datasets.load("movie-rationales")
marked = [(text, label) for text, label in zip(*data.test, strict=True) if data.marks[text]]
texts, labels = zip(*marked[:: len(marked) // EXAMPLES], strict=True)

rows = []
for seed in SEEDS:
    keras.utils.set_random_seed(seed)
    model = gx.models.TextAttentionClassifier.from_data(*data.train, "en")
    model.fit(*data.train, verbose=0)
    accuracy = model.evaluate(*data.test)[1]
    for method in METHODS:
        explanations = gx.explain(model, texts, labels, method=method)
        rationales = [why.within(mark[:2] for mark in data.marks[why.text]) for why in explanations]
        found = gx.attribution.rationale_agreement(explanations, rationales)
        rows.append({"method": method, "accuracy": accuracy, **found})
        print(rows[-1], flush=True)
print(pd.DataFrame(rows).groupby("method").agg(["mean", "std"]).round(3).to_string())
