"""A word that gives the label away is planted in the training texts. Does the overview find it?"""

import keras
import numpy as np

import kerasgx as gx

SEEDS, WORD, SHARE = [0, 1, 2], "金曜", 0.5
texts, labels = gx.datasets.load("chabsa").train

for classifier in (gx.models.TextGraphClassifier, gx.models.TextAttentionClassifier):
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        chosen = np.random.default_rng(seed).random(len(texts)) < SHARE
        planted = [
            f"{WORD}、{text}" if plant and label == "negative" else text
            for text, label, plant in zip(texts, labels, chosen, strict=True)
        ]
        model = classifier.from_data(planted, labels, "ja")
        model.fit(planted, labels, epochs=12, verbose=0)
        table = gx.overview(gx.explain(model, planted[::4]), top=5)
        print(classifier.__name__, seed)
        print(table[table["class"] == "negative"].round(2).to_string(index=False), flush=True)
