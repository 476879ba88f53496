"""Files saved in each format version must open in every later release, and answer as they did.

Running this file writes those of the current format. Never write a released version's again.
"""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import spacy
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx import cli
from kerasgx.models.classifier import FORMAT_VERSION

SAVED = Path(__file__).with_name("saved")
TEXTS, LABELS = ["a good 猫 film", "a bad film", "so bad", "good"], ["p", "n", "n", "p"]
TABLE = pd.DataFrame({"size": [1.0, 5, None, 2], "kind": ["a", "b", "b", None]})
GRAPHS = [
    gx.Graph([[n, 1], [0, 2], [3, 1]], [[0, 1], [n % 3, 2]], list("aba"), label=n % 2)
    for n in range(4)
]
DATA = {
    "TextGraphClassifier": (TEXTS, LABELS),
    "TextAttentionClassifier": (TEXTS, LABELS),
    "TableClassifier": (TABLE, LABELS),
    "NodeClassifier": (GRAPHS,),
    "GraphClassifier": (GRAPHS,),
}


@pytest.mark.filterwarnings("ignore:This model was trained with")
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_model_answers_as_it_did(version, name):
    model = keras.models.load_model(SAVED / f"{version}/{name}.keras")
    model.jit_compile = False
    expected = json.loads((SAVED / f"{version}/predictions.json").read_bytes())[name]
    assert_allclose(model.predict(DATA[name][0]), expected, atol=1e-5)


@pytest.mark.parametrize("run", sorted(SAVED.glob("*/run")), ids=lambda run: run.parent.name)
def test_a_run_folder_answers_as_it_did(run, capsys):
    assert cli.run(["predict", str(run), str(run / "nodes.csv")]) == 0
    assert capsys.readouterr().out == (run / "predictions.csv").read_text()


def write(folder):
    with_vectors = spacy.blank("en")
    for position, word in enumerate(["good", "bad", "film"]):
        with_vectors.vocab.set_vector(word, np.eye(3, dtype="float32")[position])
    options = {
        "TextGraphClassifier": {
            "language": spacy.blank("en"),
            "graph": "static",
            "use_relations": True,
            "lstm": True,
        },
        "TextAttentionClassifier": {"language": with_vectors},
        "NodeClassifier": {"architecture": "gat", "num_heads": 2},
        "GraphClassifier": {"num_layers": 1},
    }
    predictions = {}
    for name, data in DATA.items():
        keras.utils.set_random_seed(0)
        model = getattr(gx.models, name).from_data(
            *data, units=4, learning_rate=0.05, **options.get(name, {})
        )
        model.fit(*data, epochs=5, verbose=0)
        model.save(folder / f"{name}.keras")
        predictions[name] = [rows.tolist() for rows in model.predict(data[0])]
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")

    (run := folder / "run").mkdir(exist_ok=True)
    rows = [f"n{i},{i % 4}.5,{'xyz'[i % 3]},{'ab'[i % 2]}\n" for i in range(10)]
    (run / "nodes.csv").write_text("id,size,kind,label\n" + "".join(rows))
    (run / "edges.csv").write_text("".join(f"n{i},n{(i + 2) % 10}\n" for i in range(10)))
    cli.run(f"train node {run}/nodes.csv --edges {run}/edges.csv --epochs 5 --out {run}".split())
    cli.run(f"predict {run} {run}/nodes.csv --out {run}/predictions.csv".split())
    (run / "predictions.csv").write_text((run / "predictions.csv").read_text("utf-8-sig"))
    (run / "report.html").unlink()


if __name__ == "__main__":
    write(SAVED / str(FORMAT_VERSION))
