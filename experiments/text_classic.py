"""The classic recipe on sports against topic news, with highlighted articles."""

from pathlib import Path

import keras
import numpy as np

import kerasgx as gx

OUT = Path("out/text_classic")
SEEDS = [0, 1, 2]
data = gx.datasets.load("livedoor", categories=["sports-watch", "topic-news"])
texts, labels = data.test

accuracies = []
for seed in SEEDS:
    keras.utils.set_random_seed(seed)
    model = gx.models.TextAttentionClassifier.from_data(*data.train, "ja", recipe="classic")
    model.fit(*data.train, verbose=2)
    accuracies.append(model.evaluate(texts, labels)[1])
baseline = np.mean(gx.runs.text_baseline(*data.train, texts, "ja") == labels)
print(f"Accuracy {np.mean(accuracies):.3f} ± {np.std(accuracies, ddof=1):.3f}", accuracies)
print(f"TF-IDF {baseline:.3f}")

articles, fragments = [texts[0], texts[-1]], []
for method in ("integrated_gradients", "attention", "attention_output"):
    for number, why in enumerate(gx.explain(model, articles, method=method)):
        why.to_figure(OUT / f"article_{number}_{method}.png")
        fragments.append(why.to_html())
        print(method, why.summary())
gx.attention_maps(model, articles[0]).draw(OUT / "attention.png")
page = f'<!doctype html><meta charset="utf-8"><p>{data.credit}</p>{"<hr>".join(fragments)}'
(OUT / "articles.html").write_text(page, "utf-8")
