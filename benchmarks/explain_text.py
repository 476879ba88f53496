"""Explaining parsed sentences, beside Captum on the same architecture and weights."""

import pickle
import re
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import memory_mb, reset_peak_memory, run, show, timed

SENTENCES = 500


def prepare(folder):
    """Trains the default model, and saves its weights and inputs for the peer."""
    import keras

    import kerasgx as gx
    from kerasgx.text.vocabulary import KANJI_RANGE

    keras.utils.set_random_seed(0)
    data = gx.datasets.load("chabsa")
    model = gx.models.TextGraphClassifier.from_data(*data.train, language="ja")
    model.fit(*data.train, calibrate=False, verbose=0)  # The peer gets the network alone.
    model.save(Path(folder, "model.keras"))

    def arrays(layer):
        return {weight.name: weight.numpy().tolist() for weight in layer.weights}

    lists = {"word": model.schema.vocabulary.words, "kanji": model.schema.vocabulary.kanji}
    known = {name: {key: i + 1 for i, key in enumerate(own)} for name, own in lists.items()}
    vectors = model.schema.parser.vectors
    known["vector"] = dict(zip(vectors.words(), (vectors.rows() + 1).tolist(), strict=True))

    def ids(graph):
        kanji = [
            [known["kanji"].get(c, 0) for c in re.findall(f"[{KANJI_RANGE}]", w)]
            for w in graph.words
        ]
        return {
            "words": [known["word"].get(word, 0) for word in graph.words],
            "vectors": [known["vector"].get(word, 0) for word in graph.words],
            "kanji": [[*own, 0, 0, 0, 0][:4] for own in kanji],
            "edges": graph.edges.tolist(),
        }

    shared = {
        "embedding": arrays(model.encoder.embedding),
        "head": arrays(model.network.head),
        "layers": [arrays(layer) for layer in model.network.graph_layers],
        "examples": [ids(graph) for graph in model.schema.read(data.test[0][:SENTENCES])],
    }
    Path(folder, "shared.pickle").write_bytes(pickle.dumps(shared))
    return {}


def ours(folder):
    import keras

    import kerasgx as gx

    model = keras.models.load_model(Path(folder, "model.keras"))
    texts = gx.datasets.load("chabsa").test[0][:SENTENCES]
    model.schema.read(texts)
    before = reset_peak_memory()
    first, seconds, explanations = timed(lambda: gx.explain(model, texts))
    added = memory_mb() - before
    one = timed(lambda: [gx.explain(model, text) for text in texts[:50]], repeats=0)[0] / 50
    return {
        "seconds": seconds,
        "first_call_s": first,
        "one_text_ms": 1000 * one,
        "mean_steps": np.mean([why.steps for why in explanations]),
        "within_1%": sum(why.converged for why in explanations),
        "added_mb": added,
        "scores": [why.scores.tolist() for why in explanations],
        "at_50": [why.scores.tolist() for why in gx.explain(model, texts, steps=50)],
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        run("benchmarks.explain_text:prepare", folder)
        rows = {"kerasgx": run("benchmarks.explain_text:ours", folder)}
        for size in (1, 4, 16, 32):
            rows[f"Captum, {size} texts a batch"] = run(
                "benchmarks.peers.captum_text:explain", folder, size, environment="torch"
            )
    expected = np.concatenate(rows["kerasgx"].pop("at_50"))
    for row in rows.values():
        row["differs_from_50_steps"] = np.abs(np.concatenate(row.pop("scores")) - expected).max()
        row["times_ours"] = row["seconds"] / rows["kerasgx"]["seconds"]
    show(f"Explaining {SENTENCES} parsed chABSA sentences", rows)


if __name__ == "__main__":
    main()
