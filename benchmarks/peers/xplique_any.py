"""The MLP and CNN of `benchmarks/explain_any.py`, and a ResNet-50, explained by Xplique."""

import pickle
from pathlib import Path

import keras
import numpy as np
from xplique.attributions import IntegratedGradients

from benchmarks import explain_images
from benchmarks.explain_any import build, measure


def explain(path):
    shared = pickle.loads(Path(path).read_bytes())
    model, x, steps = build(shared["name"]), np.float32(shared["x"]), shared["steps"]
    model.set_weights([np.float32(weight) for weight in shared["weights"]])
    targets = np.eye(10, dtype="float32")[shared["target"]]
    explainer = IntegratedGradients(model, batch_size=4096, steps=steps, reducer=None)

    def attribute(rows):
        scores = explainer(x[rows], targets[rows]).numpy()

        def within():
            delta = np.sum((model(x[rows]) - model(0 * x[rows])) * targets[rows], axis=1)
            return (
                np.abs(scores.reshape(len(delta), -1).sum(1) - delta) <= 0.01 * np.abs(delta) + 1e-4
            )

        return scores, within

    return measure(attribute) | {"steps": steps}


def images(folder):
    model = keras.saving.load_model(f"{folder}/model.keras")

    def attribute(x, target, steps):
        explainer = IntegratedGradients(model, batch_size=8, steps=steps, reducer=None)
        return explainer(x, np.eye(1000, dtype="float32")[[target]]).numpy()[0], steps

    return explain_images.measure(folder, attribute, explain_images.doubling())
