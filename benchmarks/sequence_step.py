"""One training step of Embedding -> SeqSelfAttention -> BiLSTM -> Dense, at 10 x 691 tokens."""

from benchmarks.harness import memory_mb, run, show, timed


def measure(contender):
    import keras
    import keras_self_attention
    import numpy as np

    import kerasgx as gx

    if contender == "kerasgx":
        middle = [gx.layers.SeqSelfAttention(), gx.layers.BiLSTM(356)]
    else:
        lstm = keras.layers.Bidirectional(keras.layers.LSTM(356))
        middle = [keras_self_attention.SeqSelfAttention(), lstm]
    embedding, head = keras.layers.Embedding(5000, 300), keras.layers.Dense(2, "softmax")
    model = keras.Sequential([keras.Input((691,), dtype="int32"), embedding, *middle, head])
    model.compile("adam", "sparse_categorical_crossentropy")
    ids, labels = np.random.default_rng(0).integers(5000, size=(10, 691)), np.arange(10) % 2
    before = memory_mb("VmRSS")
    first, seconds, _ = timed(lambda: model.train_on_batch(ids, labels), repeats=9)
    return {"step_s": seconds, "first_step_s": first, "added_mb": memory_mb() - before}


if __name__ == "__main__":
    names = ("kerasgx", "keras-self-attention and Keras")
    show(
        "One training step at 10 x 691",
        {name: run("benchmarks.sequence_step:measure", name) for name in names},
    )
