"""Everything with its arguments off their defaults, loaded in a new process."""

import json
import pickle

import keras
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import kerasgx as gx
from kerasgx.registry import SAVED_CLASSES


def layers_model():
    shared = {
        "activation": "tanh",
        "dropout": 0.2,
        "kernel_initializer": "he_normal",
        "bias_initializer": "ones",
        "kernel_regularizer": "l2",
        "bias_regularizer": "l1",
        "seed": 4,
    }
    x, adjacency = keras.Input((None, 3)), keras.Input((None, None))
    edge_features = keras.Input((None, None, 2))
    h = gx.layers.GraphAttention(
        4,
        2,
        attention="gatv2",
        concat_heads=False,
        residual=False,
        self_loops=True,
        attention_dropout=0.3,
        negative_slope=0.7,
        attention_regularizer="l1",
        **shared,
    )(x, adjacency, edge_features=edge_features)
    h = gx.layers.GraphConvolution(5, self_loops=False, use_bias=False, **shared)(h, adjacency)
    h = gx.layers.SeqSelfAttention(3, 2, history_only=True, attention_activation="tanh")(h)
    h = gx.layers.BiLSTM(2, return_sequences=True, dropout=0.4)(h)
    rng = np.random.default_rng(0)
    data = [rng.normal(size=(2, 6, 3)), rng.random((2, 6, 6)) < 0.4, rng.normal(size=(2, 6, 6, 2))]
    model = keras.Model([x, adjacency, edge_features], gx.layers.GraphPooling("attention")(h))
    return model, data


def text_model():
    texts, labels = ["選挙管理委員会は良い。", "国家公務員は悪い。", "猫"], ["良", "悪", "他"]
    model = gx.models.TextGraphClassifier.from_data(
        texts,
        labels,
        "ja",
        graph="similarity",
        num_neighbors=2,
        split_mode="A",
        min_count=1,
        min_examples=1,
        units=12,
        word_dropout=0.1,
        adversarial=0.1,
        num_layers=1,
        num_heads=3,
        attention="gatv2",
        residual=False,
        self_loops=True,
        use_relations=True,
        lstm=True,
        bidirectional=False,
        jumping_knowledge=True,
        pooling="attention",
        dropout=0.1,
        learning_rate=0.1,
    )
    model.fit(texts, labels, epochs=2, verbose=0)
    return model, [*texts, "訓練になかった素晴らしい単語"]


def attention_model():
    texts, labels = ["選挙管理委員会は良い。", "国家公務員は悪い。", "猫"], ["良", "悪", "他"]
    options = {
        "min_examples": 1,
        "window": 3,
        "order": "attention-first",
        "attention_type": "additive",
    }
    options |= {"units": 6, "lstm_units": 4, "pooling": "last", "features": ["words", "kanji"]}
    model = gx.models.TextAttentionClassifier.from_data(texts, labels, "ja", **options)
    model.fit(texts, labels, epochs=1, verbose=0)
    return model, [*texts, "訓練になかった悪い単語"]


def table_model():
    size = pd.Categorical(["S", "L", None], ["S", "L"], ordered=True)
    table = pd.DataFrame({"数": [1e9, 1e9 + 1, None], "size": size, "kind": ["a", "b", "a"]})
    options = {"units": [3], "l1": 0.01, "dropout": 0.2, "min_examples": 1, "ordinal": "rank"}
    model = gx.models.TableClassifier.from_data(table, [True, False, True], **options)
    model.fit(table, [True, False, True], epochs=1, verbose=0)
    return model, table


def graph_model(classifier, **options):
    rng = np.random.default_rng(0)
    graphs = [
        gx.Graph(rng.normal(5, 3, (6, 3)), rng.integers(6, size=(9, 2)), list("abcabc"), label=i)
        for i in range(2)
    ]
    model = classifier.from_data(graphs, units=4, jumping_knowledge="max", **options)
    model.jit_compile = False
    model.fit(graphs, epochs=2, verbose=0)
    return model, graphs


def test_models_load_after_a_bare_import(tmp_path, run_python):
    models = {
        "layers": layers_model(),
        "text": text_model(),
        "attention": attention_model(),
        "table": table_model(),
        "nodes": graph_model(
            gx.models.NodeClassifier,
            architecture="gcnii",
            num_layers=2,
            form="batched",
            teleport=0.4,
        ),
        "graphs": graph_model(
            gx.models.GraphClassifier, architecture="gatv2", pooling="attention", normalize="rows"
        ),
    }
    for name, (model, data) in models.items():
        model.save(tmp_path / f"{name}.keras")
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(data))
    printed = run_python(f"""
import json, os, pickle, warnings
import kerasgx
import keras, numpy as np
warnings.simplefilter("error", UserWarning)
os.chdir({str(tmp_path)!r})
results = {{}}
for name in {list(models)}:
    model = keras.models.load_model(name + ".keras")
    data = pickle.load(open(name + ".pickle", "rb"))
    results[name] = np.array(model.predict(data, verbose=0)).tolist(), float(sum(model.losses))
print(json.dumps(results))
""")
    for name, (predictions, penalty) in json.loads(printed).items():
        model, data = models[name]
        assert_allclose(predictions, model.predict(data, verbose=0), atol=1e-6)
        assert_allclose(penalty, sum(model.losses), rtol=1e-6)


def test_every_saved_class_is_in_the_registry():
    for package, names in SAVED_CLASSES.items():
        module = getattr(gx, package)
        classes = [name for name in module.__all__ if hasattr(getattr(module, name), "from_config")]
        classes = [name for name in classes if name != "Model"]
        assert sorted(classes) == sorted(names)
        for name in names:
            assert keras.saving.get_registered_object(f"kerasgx>{name}") is getattr(module, name)
