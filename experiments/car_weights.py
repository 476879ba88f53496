"""What does an L1 penalty do to a small network's weights? Six ordinal inputs, four outputs."""

from pathlib import Path

import keras
import numpy as np

import kerasgx as gx

OUT = Path("out/car_weights")
SEEDS, EPOCHS = [0, 1, 2], 300
data = gx.datasets.load("car")

for l1 in (0, 1e-5):
    rows = []
    for seed in SEEDS:
        keras.utils.set_random_seed(seed)
        options = {"units": [16], "ordinal": "rank", "dropout": 0, "learning_rate": 0.01}
        model = gx.models.TableClassifier.from_data(*data.train, l1=l1, **options)
        model.fit(*data.train, epochs=EPOCHS, patience=None, verbose=0)
        weights = np.concatenate([w.ravel() for w in model.network.get_weights()[::2]])
        rows.append([model.evaluate(*data.test)[1], np.sum(np.abs(weights) >= 0.5)])
    accuracy, strong = np.mean(rows, axis=0)
    print(f"L1 {l1:g}: accuracy {accuracy:.3f}; {strong:.0f} of {len(weights)} weights reach 0.5")
    for threshold in (0, 0.5):
        gx.draw_dense(model, OUT / f"l1_{l1:g}_threshold_{threshold:g}.png", threshold=threshold)
    paths = gx.weight_paths(model, data.train[0], top=5)
    paths.draw(OUT / f"l1_{l1:g}_effects.png")
    print(paths)
