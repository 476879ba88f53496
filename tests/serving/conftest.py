import json
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import requests

import kerasgx as gx

REAL_SERVER = shutil.which("tensorflow_model_server")
RNG = np.random.default_rng(0)
TEXTS = [
    "部屋は狭いが、朝食は最高だった。" * 3,
    "猫",
    "",
    "とても残念でした。",
    'ＡＢＣ１２３ 😀 "<b>',
]
TABLE = pd.DataFrame({"Age": [1e9, 1e9 + 2, None], "kind": ["a", None, "猫"]})
GRAPHS = [
    gx.Graph(RNG.normal(size=(n, 4)), RNG.integers(n, size=(e, 2)), np.arange(n) % 2, label=n % 2)
    for n, e in ((30, 50), (1, 0), (4, 9))
]


def scrambled(model):
    """Untrained, but with outputs that depend on everything."""
    for weight in model.trainable_weights:
        weight.assign(RNG.normal(0, 0.3, weight.shape))
    model.jit_compile = False
    return model


@pytest.fixture(scope="session")
def zoo():
    """(model, inputs) by name."""
    labels, models = ["良", "悪", "良", "悪", "他"], gx.models
    small = {"units": 8, "min_count": 1, "min_examples": 1, "features": ["words", "kanji"]}
    related = {"num_layers": 1, "use_relations": True}
    attention = models.TextAttentionClassifier.from_data(TEXTS, labels, "ja", window=8, **small)
    attention.fit(TEXTS, labels, epochs=0, verbose=0)
    made = {
        "dependency": models.TextGraphClassifier.from_data(TEXTS, labels, "ja", units=8, **related),
        **{
            rule: models.TextGraphClassifier.from_data(
                TEXTS, labels, "ja", graph=rule, **small | related
            )
            for rule in ("static", "similarity")
        },
        "attention": attention,
        "table": models.TableClassifier.from_data(TABLE, [1, 2, 3], units=5, min_examples=1),
        "nodes": models.NodeClassifier.from_data(GRAPHS[0], "gcn", normalize="rows"),
        "graphs": models.GraphClassifier.from_data(GRAPHS, None, "gat", num_layers=2, units=2),
    }
    inputs = {"table": TABLE, "nodes": GRAPHS, "graphs": GRAPHS}
    return {name: (scrambled(model), inputs.get(name, TEXTS)) for name, model in made.items()}


@pytest.fixture(scope="session")
def own_model():
    ids, edges = (
        keras.Input((None,), dtype="int32", name="ids"),
        keras.Input((None, 2), dtype="int32", name="edges"),
    )
    h = gx.layers.SeqSelfAttention(3, name="words")(
        keras.layers.Embedding(9, 4, mask_zero=True)(ids)
    )
    h = gx.layers.GraphAttention(3, name="links")(
        gx.layers.BiLSTM(2, return_sequences=True)(h), edges=edges
    )
    return scrambled(keras.Model([ids, edges], keras.layers.Dense(2)(gx.layers.GraphPooling()(h))))


@pytest.fixture(scope="session")
def exports(zoo, own_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for name, (model, _) in zoo.items():
        gx.serving.export(model, folder / name, max_tokens=100, max_steps=256)
    gx.serving.export(own_model, folder / "own", max_tokens=100)
    shutil.copytree(folder / "table", folder / "changing")
    return folder


@dataclass
class Server:
    rest: str
    grpc: str

    def post(self, name, **body):
        # TF Serving reads NaN and Infinity, which `json=` refuses to write.
        url = f"{self.rest}/v1/models/{name}:predict"
        return requests.post(url, json.dumps(body), timeout=60).json()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session", params=["double", *["real"] * bool(REAL_SERVER)])
def server(request, exports):
    """The double, and the real server too where it is installed."""
    if request.param == "double":
        yield request.getfixturevalue("double")
    else:
        yield from started([REAL_SERVER], exports)


@pytest.fixture(scope="session")
def double(exports):
    yield from started([sys.executable, Path(__file__).with_name("server_double.py")], exports)


def started(program, exports):
    entries = "".join(
        f'config {{name: "{base.name}" base_path: "{base}" model_platform: "tensorflow"}}'
        for base in exports.iterdir()
        if base.is_dir()
    )
    (exports / "config").write_text(f"model_config_list {{{entries}}}")
    rest, rpc = free_port(), free_port()
    flags = [f"--port={rpc}", f"--rest_api_port={rest}", f"--model_config_file={exports}/config"]
    with (
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen([*program, *flags]) as process,
    ):
        for variable in ("NO_PROXY", "no_proxy"):
            patch.setenv(variable, "127.0.0.1")
        try:
            deadline = time.monotonic() + 120
            while process.poll() is None and time.monotonic() < deadline:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", rest)) == 0:
                        break
                time.sleep(0.1)
            yield Server(f"http://127.0.0.1:{rest}", f"grpc://127.0.0.1:{rpc}")
        finally:
            process.kill()
