"""How long it takes to find that an example's output jumps along its path, and to say so."""

import warnings

import numpy as np

from benchmarks.harness import run, show, timed

TOKENS = 400


def flag(name):
    import keras
    from keras import layers, ops

    import kerasgx as gx

    warnings.simplefilter("ignore")
    keras.utils.set_random_seed(0)
    ids = keras.Input((TOKENS,), dtype="int32")
    words = layers.Embedding(1000, 64, keras.initializers.RandomNormal(stddev=0.3))(ids)
    gain = 3 if name == "chaos" else 1
    state = layers.LSTM(64, recurrent_initializer=keras.initializers.Orthogonal(gain))(words)
    output = layers.Dense(1)(state)
    if name == "threshold":
        output += ops.sign(ops.mean(ops.abs(words), axis=(1, 2))[:, None] - 0.1)
    model, x = keras.Model(ids, output), np.random.default_rng(0).integers(1000, size=(1, TOKENS))
    first, later, result = timed(lambda: gx.integrated_gradients(model, x), repeats=1)
    flagged = not result.converged[0]
    return {
        "seconds": later,
        "first_call_s": first,
        "steps": int(result.steps[0]),
        "flagged": flagged,
    }


if __name__ == "__main__":
    names = {"threshold": "A hard threshold", "chaos": "Chaotic recurrent weights"}
    rows = {title: run("benchmarks.explain_jumps:flag", name) for name, title in names.items()}
    show(f"An LSTM over {TOKENS} tokens", rows)
