"""`gx.integrated_gradients` beside Captum and Xplique, from the same weights, at the same gap.

The peers take one number of steps for all examples. They get the smallest power of two at which
99% of the examples are within 1%; kerasgx runs with its defaults, which hold every one to that.
Arguments choose among the models: mlp, cnn, bilstm.
"""

import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

MANY, ALONE, SHARE = 1000, 50, 0.99


def build(name, bilstm=None):
    from keras import Input, Sequential, layers

    if name == "mlp":
        return Sequential(
            [Input((64,)), layers.Dense(128, "relu"), layers.Dense(128, "relu"), layers.Dense(10)]
        )
    if name == "cnn":
        convolutions = [layers.Conv2D(n, 3, padding="same", activation="relu") for n in (16, 32)]
        return Sequential(
            [
                Input((8, 8, 1)),
                *convolutions,
                layers.MaxPool2D(),
                layers.Flatten(),
                layers.Dense(10),
            ]
        )
    return Sequential(
        [Input((30,), dtype="int32"), layers.Embedding(5000, 64), bilstm(64), layers.Dense(2)]
    )


def data(name):
    import keras
    from sklearn.datasets import load_digits

    import kerasgx as gx

    if name != "bilstm":
        x, y = load_digits(return_X_y=True)
        return np.float32(x / 16).reshape(-1, *(64,) if name == "mlp" else (8, 8, 1)), y
    texts, labels = gx.datasets.load("sst2").train
    split = keras.layers.TextVectorization(5000, output_sequence_length=30)
    split.adapt(texts)
    return np.int32(split(texts)), np.int32(np.array(labels) == "positive")


def prepare(name, path):
    import keras

    import kerasgx as gx

    keras.utils.set_random_seed(0)
    warnings.simplefilter("ignore")
    model, (x, y) = build(name, gx.layers.BiLSTM), data(name)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True))
    model.fit(x, y, epochs=2 if name == "bilstm" else 10, verbose=0)
    x = x[:MANY]
    target = model.predict(x, verbose=0).argmax(axis=1)
    steps = next(
        2**power
        for power in range(2, 13)
        if gx.integrated_gradients(model, x, steps=2**power).converged.mean() >= SHARE
    )
    fixed = gx.integrated_gradients(model, x[:ALONE], steps=steps).attributions
    arrays = {"x": x, "target": target, "fixed": fixed}
    shared = {name: array.tolist() for name, array in arrays.items()}
    shared |= {"name": name, "steps": steps, "weights": [w.tolist() for w in model.get_weights()]}
    Path(path).write_bytes(pickle.dumps(shared))
    return {}


def measure(explain):
    """`explain(rows)` returns attributions and whether each is within 1%."""
    first, _, _ = timed(lambda: explain(slice(0, 1)), repeats=0)
    alone = timed(lambda: [explain(slice(i, i + 1)) for i in range(ALONE)])[1] / ALONE
    _, many, (_, within) = timed(lambda: explain(slice(0, MANY)), repeats=2)
    return {
        "one_ms": 1000 * alone,
        "thousand_s": many,
        "first_call_s": first,
        "within_1%": int(sum(within())),
    }


def ours(path):
    import kerasgx as gx

    shared = pickle.loads(Path(path).read_bytes())
    model = build(shared["name"], gx.layers.BiLSTM)
    model.set_weights([np.float32(weight) for weight in shared["weights"]])
    x, integrate = np.array(shared["x"], model.inputs[0].dtype), gx.integrated_gradients

    def explain(rows):
        result = integrate(model, x[rows])
        return result.attributions, lambda: result.converged

    return measure(explain) | {"steps": integrate(model, x).steps.mean()}


if __name__ == "__main__":
    for name in sys.argv[1:] or ("mlp", "cnn", "bilstm"):
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/shared.pickle"
            run("benchmarks.explain_any:prepare", name, path)
            rows = {"kerasgx": run("benchmarks.explain_any:ours", path)}
            for size in (512, 4096):
                rows[f"Captum, {size} points a batch"] = run(
                    "benchmarks.peers.captum_any:explain", path, size, environment="torch"
                )
            if name != "bilstm":
                rows["Xplique"] = run(
                    "benchmarks.peers.xplique_any:explain", path, environment="xplique"
                )
        show(f"Integrated gradients: {name}", rows)
