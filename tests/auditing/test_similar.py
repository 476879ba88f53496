import keras
import numpy as np
import pytest

import kerasgx as gx


def test_a_text_finds_its_near_copy_which_stays_text(review_model, reviews):
    texts, labels = [*reviews.train[0], "<b>鯨の水槽</b>が最高"], [*reviews.train[1], "positive"]
    why = gx.explain(review_model, "鯨の水槽が最高だった")
    shown = gx.with_similar(review_model, why, texts, labels)
    assert (shown.similar[0].row, shown.similar[0].label) == (len(texts) - 1, "positive")
    assert "&lt;b&gt;鯨" in shown.to_html() and len(shown.to_dict()["similar"]) == 3
    assert not why.similar


def test_rows_are_the_nearest_by_their_standardised_columns():
    table, labels = gx.datasets.load("wine").train
    model = gx.models.TableClassifier.from_data(table, labels, architecture="mlp")
    whys = gx.with_similar(model, gx.explain(model, table[:20]), table, labels, top=2)
    scaled = ((table - table.mean()) / table.std()).to_numpy()
    nearest = np.linalg.norm(scaled[:20, None] - scaled, axis=2).argsort()[:, :2]
    assert [[one.row for one in why.similar] for why in whys] == nearest.tolist()


def test_a_model_of_one_s_own_compares_what_its_last_layer_takes():
    inputs = np.random.default_rng(0).normal(size=(50, 4)).astype("float32")
    first = keras.layers.Dense(3, "tanh")
    model = keras.Sequential([keras.Input((4,)), first, keras.layers.Dense(1)])
    whys = gx.with_similar(model, gx.explain(model, inputs[:5]), inputs)
    hidden = np.asarray(first(inputs))
    nearest = np.linalg.norm(hidden[:5, None] - hidden, axis=2).argsort()[:, :3]
    assert [[one.row for one in why.similar] for why in whys] == nearest.tolist()


def test_nodes_graphs_molecules_and_links_find_themselves():
    rng = np.random.default_rng(0)
    graph = gx.Graph(rng.random((40, 3)), rng.integers(40, size=(120, 2)), np.arange(40) % 2)
    model = gx.models.NodeClassifier.from_data(graph, "gcn")
    closest = gx.with_similar(model, gx.explain(model, graph, node=7), graph).similar[0]
    assert (closest.row, closest.label) == (7, "1")

    molecules = [gx.Graph.from_smiles(x, label=i % 2) for i, x in enumerate(["CCO", "CCN", "CC"])]
    model = gx.models.GraphClassifier.from_data(molecules)
    closest = gx.with_similar(model, gx.explain(model, molecules[1]), molecules).similar[0]
    assert closest.example == "CCN"

    model, pair = gx.models.LinkPredictor.from_data(graph), tuple(graph.edges[0].tolist())
    closest = gx.with_similar(model, gx.explain(model, graph, pair=pair), graph).similar[0]
    assert closest.distance == pytest.approx(0, abs=1e-3)
    with pytest.raises(ValueError, match="Links have no labels"):
        gx.audit(model, graph)
