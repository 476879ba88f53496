"""Is attention an explanation? Every method, on both text models, in two languages."""

from pathlib import Path

import keras
import numpy as np
import pandas as pd

import kerasgx as gx
from kerasgx.attribution.metrics.faithfulness import highest

OUT = Path("out/attention_as_explanation")
SEEDS, EXAMPLES = [0, 1, 2], 200
MODELS = {"graph": gx.models.TextGraphClassifier, "attention": gx.models.TextAttentionClassifier}


def fall_when_deleted(model, explanations):
    """Takes the top fifth out of the text itself, which is then parsed anew."""
    shortened = []
    for why in explanations:
        characters = list(why.text)
        for start, end in why.graph.spans[highest(why.scores, [0.2])[0]]:
            characters[start:end] = [""] * (end - start)
        shortened.append("".join(characters).replace("  ", " "))
    after = pd.DataFrame(model.predict(shortened), columns=model.class_names)
    return np.mean([why.probability - after.at[i, why.label] for i, why in enumerate(explanations)])


def agreement(data, explanations):
    """With the words whose own label has the polarity of the predicted class."""
    signs = {"positive": 1, "negative": -1}
    rationales = [
        why.within(mark[:2] for mark in data.marks[why.text] if mark[2] * signs[why.label] > 0)
        for why in explanations
    ]
    found = gx.attribution.rationale_agreement(explanations, rationales)
    return {"word_auc": found["auc"], "word_precision": found["average_precision"]}


OUT.mkdir(parents=True, exist_ok=True)
rows = []
for name in ("chabsa", "sst2"):
    data = gx.datasets.load(name)
    for kind, classifier in MODELS.items():
        for seed in SEEDS:
            keras.utils.set_random_seed(seed)
            model = classifier.from_data(*data.train, data.language)
            model.fit(*data.train, verbose=0)
            run = {"data": name, "model": kind, "accuracy": model.evaluate(*data.test)[1]}
            texts = np.random.default_rng(seed).permutation(data.test[0])[:EXAMPLES].tolist()
            table, plot = gx.compare_explanations(model, texts)
            plot.save(OUT / f"{name}_{kind}_{seed}.png")
            for method, row in table.iterrows():
                explanations = gx.explain(model, texts, method=method)
                rows.append(run | {"method": method, **row})
                rows[-1]["real_deletion"] = fall_when_deleted(model, explanations)
                rows[-1] |= agreement(data, explanations) if data.marks else {}
            print(run, flush=True)
            pd.DataFrame(rows).to_csv(OUT / "results.csv", index=False)

print(pd.DataFrame(rows).groupby(["data", "model", "method"]).mean().round(3).to_string())
