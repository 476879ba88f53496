"""One epoch of the classic recipe on sports against topic news, compiling included.

All read the same articles, cut at 691 tokens and tokenised beforehand.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

LENGTH = 691


def classic():
    """(the untrained model, texts, labels, each text's ids)."""
    import kerasgx as gx

    texts, labels = gx.datasets.load("livedoor", categories=["sports-watch", "topic-news"]).train
    parsed = gx.text.get_parser("ja", syntax=False).parse(texts)
    texts = [text.text[: text.spans[:LENGTH][-1, 1]] for text in parsed]
    model = gx.models.TextAttentionClassifier.from_data(texts, labels, "ja", recipe="classic")
    ids = {word: i + 1 for i, word in enumerate(model.schema.vocabulary.words)}
    return (
        model,
        texts,
        labels,
        [[ids.get(word, 0) for word in g.words[:LENGTH]] for g in model.schema.read(texts)],
    )


def stock_stack(vocabulary_size):
    import keras
    import keras_self_attention

    layers = [
        keras.layers.Embedding(vocabulary_size, 300),
        keras_self_attention.SeqSelfAttention(),
        keras.layers.Bidirectional(keras.layers.LSTM(356)),
        keras.layers.Dense(2, "softmax"),
    ]
    return keras.Sequential([keras.Input((LENGTH,), dtype="int32"), *layers])


def ours(path):
    from kerasgx.graphs.padding import length_buckets

    model, texts, labels, ids = classic()
    y, rng = model.task.encode(labels, len(labels)).tolist(), np.random.default_rng(0)
    batches = [rows.tolist() for rows in length_buckets(list(map(len, ids)), 10, rng)]
    Path(path).write_bytes(pickle.dumps((ids, y, batches)))
    return {"epoch_s": timed(lambda: model.fit(texts, labels, verbose=0), repeats=0)[0]}


def stock(path):
    import keras

    ids, labels, _ = pickle.loads(Path(path).read_bytes())
    model, x = stock_stack(max(map(max, ids)) + 1), keras.utils.pad_sequences(ids, LENGTH)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return {"epoch_s": timed(lambda: model.fit(x, np.array(labels), 10, verbose=0), repeats=0)[0]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/data.pickle"
        rows = {
            "kerasgx": run("benchmarks.sequence_epoch:ours", path),
            "PyTorch, the same batches": run(
                "benchmarks.peers.torch_sequence:epoch", path, environment="torch"
            ),
            "keras-self-attention and Keras, padded to 691": run(
                "benchmarks.sequence_epoch:stock", path
            ),
        }
    for row in rows.values():
        row["times_ours"] = row["epoch_s"] / rows["kerasgx"]["epoch_s"]
    show("One epoch of sports against topic news", rows)
