"""A pretrained encoder beside PyTorch: `predict`, `train` or `explain`, with the same weights."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show, timed

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
EXPLAINED = 10
PEER = "benchmarks.peers.torch_encoders"


def prepare(file):
    import kerasgx as gx

    data, reviews = gx.datasets.load("chabsa"), gx.datasets.load("rt-polarity").test[0]
    shared = {"train": data.train, "test": data.test, "reviews": reviews[5::200][:EXPLAINED]}
    Path(file).write_text(json.dumps(shared))
    return {}


def shared(file):
    return json.loads(Path(file).read_bytes())


def time_predictions(file, predict):
    """No text is read twice, so nothing that is remembered helps."""
    few, many = shared(file)["test"][0], shared(file)["train"][0]
    alone = iter(few[320:])
    return {
        "first_320_texts_s": timed(lambda: predict(few[:320]), 0)[0],
        "then_2,238_texts_s": timed(lambda: predict(many), 0)[0],
        "then_one_text_ms": 1e3 * timed(lambda: predict([next(alone)]), 50)[1],
    }


def predict(file, dtype):
    import kerasgx as gx

    model = gx.models.TextClassifier.from_data(*shared(file)["train"], dtype=dtype)
    model.schema.forget()
    return time_predictions(file, model.predict)


def train(file):
    import keras

    from kerasgx.models import TextClassifier

    def work():
        model = TextClassifier.from_data(*data["train"])
        model.fit(*data["train"], verbose=0)
        return model

    keras.utils.set_random_seed(0)
    data = shared(file)
    seconds, _, model = timed(work, 0)
    return {"seconds": seconds, "test_accuracy": model.evaluate(*data["test"])[1]}


def explain(file):
    import kerasgx as gx

    model = gx.models.TextClassifier.from_pretrained(CLASSIFIER)
    first, _, _ = timed(lambda: gx.explain(model, "Good."), 0)
    found = [timed(lambda x=x: gx.explain(model, x), 0) for x in shared(file)["reviews"]]
    return summary(first, [(seconds, why.steps, why.converged) for seconds, _, why in found])


def summary(first, rows):
    seconds, steps, within = zip(*rows, strict=True)
    return {
        "seconds_a_text": float(np.mean(seconds)),
        "first_call_s": first,
        "all_with_first_call_s": first + sum(seconds),
        "median_steps": int(np.median(steps)),
        "within_1%": int(sum(within)),
    }


CONTENDERS = {
    "predict": {
        "kerasgx": ("predict", "float32"),
        "kerasgx, bfloat16": ("predict", "mixed_bfloat16"),
        "sentence-transformers": ("predict", "float32"),
        "sentence-transformers, bfloat16": ("predict", "bfloat16"),
    },
    "train": {"kerasgx": ("train",), "PyTorch": ("train",)},
    "explain": {"kerasgx": ("explain",), "Captum": ("explain",)},
}

if __name__ == "__main__":
    rows = {}
    with tempfile.NamedTemporaryFile() as file:
        run("benchmarks.encoders:prepare", file.name)
        for name, (function, *arguments) in CONTENDERS[sys.argv[1]].items():
            is_ours = name.startswith("kerasgx")
            module, environment = ("benchmarks.encoders", None) if is_ours else (PEER, "torch")
            rows[name] = run(f"{module}:{function}", file.name, *arguments, environment=environment)
    show(f"Encoder: {sys.argv[1]}", rows)
