"""Files saved in each format version must open in every later release, and answer as they did.

Running this file writes those of the current format. Never write a released version's again.
"""

import io
import json
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import spacy
from numpy.testing import assert_allclose
from tiny_encoders import write_encoder

import kerasgx as gx
from kerasgx import cli
from kerasgx.models.model import FORMAT_VERSION
from kerasgx.runs.folder import read_settings
from kerasgx.serving.description import Description
from kerasgx.tables.graph_columns import NodeFeatures

SAVED = Path(__file__).with_name("saved")
TEXTS, LABELS = ["a good 猫 film", "a bad film", "so bad", "good"], ["p", "n", "n", "p"]
TABLE = pd.DataFrame({"size": [1.0, 5, None, 2], "kind": ["a", "b", "b", None]})
WRITTEN = TABLE.assign(
    price=["1.234,5 €", "9.000", "7", "?"],
    day=["25/04/2025 9:30", "03/04/2025", "01/01/2023 18:00", "09/11/2024"],
    took=["0:30", "1:15", "2:00", "0:05"],
)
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
VALUES = [[1.5, 200], [-1, None], [0.25, 350], [3, 100]]
SINCE_2 = {
    "TableRegressor": (WRITTEN, VALUES),
    "TextRegressor": (TEXTS, VALUES),
    "TextGraphRegressor": (TEXTS, VALUES),
    "NodeRegressor": ([graph.replace(labels=[0.5, 1.5, None]) for graph in GRAPHS],),
    "GraphRegressor": (GRAPHS, VALUES),
    "TextClassifier": (TEXTS, LABELS),
    "encoder/TextAttentionRegressor": (TEXTS, VALUES),
    "encoder/TableClassifier": (TABLE.assign(text=TEXTS), LABELS),
    "multilabel/TableClassifier": (TABLE, [["a"], ["a", "b"], [], ["b"]]),
}
FILES = [(1, name) for name in DATA] + [(2, name) for name in DATA | SINCE_2]


@pytest.mark.filterwarnings("ignore:This model was trained with", "ignore:Column")
@pytest.mark.parametrize(("version", "name"), FILES)
def test_a_saved_model_answers_as_it_did(version, name):
    model = keras.models.load_model(SAVED / f"{version}/{name}.keras")
    model.jit_compile = False
    expected = json.loads((SAVED / f"{version}/predictions.json").read_bytes())[name]
    assert_allclose(model.predict((DATA | SINCE_2)[name][0]), expected, 1e-5, 1e-5)


@pytest.mark.filterwarnings("ignore:This model was trained with")
@pytest.mark.parametrize("name", DATA)
def test_a_model_of_format_1_trains_on_and_is_saved_in_the_present_format(name, tmp_path):
    model = gx.runs.load_model(SAVED / f"1/{name}.keras")
    model.jit_compile, steps = False, model.optimizer.iterations.numpy()
    model.fit(*DATA[name], epochs=1, verbose=0)
    assert model.optimizer.iterations.numpy() == steps + 1 == 6
    model.save(tmp_path / "again.keras")
    again = keras.models.load_model(tmp_path / "again.keras")
    again.jit_compile = False
    assert again.get_config()["format_version"] == FORMAT_VERSION
    assert_allclose(again.predict(DATA[name][0]), model.predict(DATA[name][0]), atol=1e-6)


@pytest.mark.filterwarnings("ignore:This model was trained with")
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", DATA)
def test_saved_weights_load_into_a_new_model(version, name, tmp_path):
    path = SAVED / f"{version}/{name}.keras"
    with zipfile.ZipFile(path) as archive:
        weights_only = archive.extract("model.weights.h5", tmp_path)
    saved = keras.models.load_model(path)
    for source in (path, weights_only):
        model = type(saved).from_config(saved.get_config())
        model.load_weights(source)
        for found, expected in zip(model.get_weights(), saved.get_weights(), strict=True):
            assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore:This model was trained with")
@pytest.mark.parametrize("name", DATA)
def test_the_client_understands_an_export_of_format_1(name):
    described = json.loads((SAVED / "descriptions_1.json").read_bytes())[name]
    served = Description.from_json(described)
    model = keras.models.load_model(SAVED / f"1/{name}.keras")
    assert served.task == model.task
    # The server works out a static graph's relations, so the client need not know of them.
    unsent = {"uses_relations": None, "scaling": None}
    assert served.schema.describe() | unsent == model.schema.describe() | unsent


def test_a_run_of_format_1_reads_numbers_as_it_did(tmp_path, capsys):
    def answers(text=None, name="a.csv"):
        if text:
            (tmp_path / name).write_text(text)
        assert cli.run(["predict", str(tmp_path), str(tmp_path / name)]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out)).probability.tolist()

    (tmp_path / "model.keras").write_bytes((SAVED / "1/TableClassifier.keras").read_bytes())
    (tmp_path / "run.json").write_text('{"format_version": 1, "kind": "table"}')
    assert answers("size;kind\n1,250;a\n5%;a\n") == answers("size,kind\n1.25,a\n5,a\n")
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"size": [0.5], "kind": "a"}).to_excel(book, index=False)
        book.book.active["A2"].number_format = "0%"
    assert answers(name="a.xlsx") == answers("size,kind\n0.5,a\n")


def test_nodes_with_no_features_in_a_run_of_format_1(tmp_path):
    column = {"name": "ID", "categories": ["b", "a"], "ordered": False, "has_missing": False}
    old = {"format_version": 1, "id": "id", "features": {"columns": [column], "means": []}}
    (tmp_path / "run.json").write_text(json.dumps(old))
    features = NodeFeatures.from_config(read_settings(tmp_path)["features"])
    assert features(None, pd.Series(["a", "b"])).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("run", sorted(SAVED.glob("*/run")), ids=lambda run: run.parent.name)
def test_a_run_folder_answers_as_it_did(run, capsys):
    assert cli.run(["predict", str(run), str(run / "nodes.csv")]) == 0
    expected = pd.read_csv(run / "predictions.csv", dtype=str)
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str)
    assert found.iloc[:, : expected.shape[1]].equals(expected)


PAID = GRAPHS[1].replace(
    edge_features=pd.DataFrame({"by": ["card", "wire"]}), edge_weights=[5, 1e3]
)
WORDY = PAID.replace(features=np.eye(3, 64))
OF_EDGE_DATA = {
    "edges/NodeClassifier": (PAID, {"architecture": "residual", "num_layers": 1}, (PAID,)),
    "edges/GraphClassifier": ([PAID, PAID.replace(label=0)], {"num_layers": 1}, (PAID,)),
    "edges/LinkPredictor": (WORDY, {"own_vectors": True}, (WORDY, [(0, 2), (0, 1)])),
}


@pytest.mark.parametrize("name", OF_EDGE_DATA)
def test_a_saved_model_of_edge_data_answers_as_it_did(name):
    model = keras.models.load_model(SAVED / f"2/{name}.keras")
    model.jit_compile = False
    expected = json.loads((SAVED / "2/edges/predictions.json").read_bytes())[name]
    assert_allclose(model.predict(*OF_EDGE_DATA[name][2]), expected, 1e-5, 1e-5)


def write_of_edge_data(folder):
    predictions = {}
    for name, (data, options, asked) in OF_EDGE_DATA.items():
        model = getattr(gx.models, Path(name).name).from_data(data, units=4, **options)
        model.fit(data, epochs=5, verbose=0)
        model.save(folder / f"{name}.keras")
        predictions[name] = model.predict(*asked).tolist()
    (folder / "edges/predictions.json").write_text(json.dumps(predictions) + "\n")


def write(folder):
    write_of_edge_data(folder)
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
    options |= {
        "TextRegressor": options["TextAttentionClassifier"] | {"encoder": None},
        "TextGraphRegressor": {"language": spacy.blank("en"), "graph": "static", "num_layers": 1},
        "GraphRegressor": options["GraphClassifier"],
        "TableRegressor": {"architecture": "ensemble", "members": 2, "embedding_size": 3},
    }
    tiny = {"encoder": write_encoder(Path(tempfile.mkdtemp(), "tiny")), "language": "xx"}
    options |= {
        "encoder/TextAttentionRegressor": tiny,
        "encoder/TableClassifier": tiny | {"text": "text"},
    }
    for name, data in (DATA | SINCE_2).items():
        keras.utils.set_random_seed(0)
        own = tiny if name == "TextClassifier" else {"units": 4, **options.get(name, {})}
        model = getattr(gx.models, Path(name).name).from_data(*data, learning_rate=0.05, **own)
        # Four examples are too few to calibrate by, so they are validated on twice.
        twice = [pd.concat([x, x]) if isinstance(x, pd.DataFrame) else x * 2 for x in data]
        model.fit(*data, epochs=5, validation_data=twice if data[1:] else twice[0], verbose=0)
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
