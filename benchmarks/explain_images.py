"""Integrated gradients of a pretrained ResNet-50 beside Captum and Xplique, at the same gap.

For each photograph the peers get the smallest power of two of steps that comes within 1%, and the
search for it is not timed. The distance is from scores of 1,024 Gauss-Legendre steps.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

MOST_STEPS = 1024


def prepare(folder):
    import kerasgx as gx
    from experiments import hub_resnet

    warnings.simplefilter("ignore")
    weights, x = hub_resnet.weights_of(50), np.float32(hub_resnet.photographs())
    model = hub_resnet.resnet(weights, "float32", None)
    model.save(f"{folder}/model.keras")
    fine = gx.integrated_gradients(model, x, steps=MOST_STEPS)
    shared = {"x": x, "target": fine.target, "delta": fine.delta, "fine": fine.attributions}
    np.savez(f"{folder}/shared.npz", **shared, mean=hub_resnet.MEAN, spread=hub_resnet.SPREAD)
    np.savez(f"{folder}/weights.npz", **weights)
    return {}


def measure(folder, explain, steps_to_try):
    """`explain(x, target, steps)` returns one photograph's scores, and the steps that it took."""
    shared, rows = np.load(Path(folder, "shared.npz")), []
    first, _, _ = timed(lambda: explain(shared["x"][:1], shared["target"][0], steps_to_try[0]), 0)
    for x, target, delta, fine in zip(
        *map(shared.get, ("x", "target", "delta", "fine")), strict=True
    ):
        for steps in steps_to_try:
            seconds, _, (scores, used) = timed(
                lambda x=x, t=target, n=steps: explain(x[None], t, n), 0
            )
            if is_within := abs(scores.sum(dtype=float) - delta) <= 0.01 * abs(delta):
                break
        rows.append(
            (seconds, used, np.linalg.norm(scores - fine) / np.linalg.norm(fine), is_within)
        )
    seconds, steps, distances, within = zip(*rows, strict=True)
    return {
        "seconds_an_image": float(np.mean(seconds)),
        "first_call_s": first,
        "steps": ", ".join(map(str, steps)),
        "within_1%": int(sum(within)),
        "relative_distance": float(np.mean(distances)),
    }


def doubling():
    return [2**power for power in range(3, MOST_STEPS.bit_length())]


def ours(folder):
    import keras

    import kerasgx as gx

    model = keras.saving.load_model(f"{folder}/model.keras")

    def explain(x, target, _):
        result = gx.integrated_gradients(model, x, int(target))
        return result.attributions[0], int(result.steps[0])

    return measure(folder, explain, [None])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run("benchmarks.explain_images:prepare", folder)
        rows = {
            "kerasgx": run("benchmarks.explain_images:ours", folder),
            "Captum": run("benchmarks.peers.captum_images:explain", folder, environment="torch"),
            "Xplique": run("benchmarks.peers.xplique_any:images", folder, environment="xplique"),
        }
    show("Integrated gradients: ResNet-50", rows)
