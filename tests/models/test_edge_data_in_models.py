import keras
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import kerasgx as gx
from kerasgx.graphs.named_columns import GraphDataWarning
from kerasgx.serving.inspection import InSession


def payments(nodes=400, seed=0):
    """An account is odd if it got a large payment. Some are parallel, and some go to the payer."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(nodes, size=(2 * nodes, 2))
    edges = np.vstack([edges, edges[:20], [[1, 1], [2, 2]]])
    amounts = np.exp(rng.normal(8, 2, len(edges)))
    kinds = pd.DataFrame({"amount": amounts, "kind": rng.choice(["card", "wire"], len(edges))})
    labels = np.where(np.isin(np.arange(nodes), edges[amounts > 2e4, 1]), "odd", "fine")
    features = pd.DataFrame({"age": rng.normal(40, 9, nodes)})
    weights = rng.uniform(2, 6, len(edges))
    return gx.Graph(features, edges, labels, edge_features=kinds, edge_weights=weights).split()


def build(graph, architecture, **options):
    keras.utils.set_random_seed(0)
    model = gx.models.NodeClassifier.from_data(graph, architecture, **options)
    model.jit_compile = False
    return model


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("gcn", {}), ("gat", {}), ("appnp", {"steps": 2}), ("residual", {"num_layers": 2})],
)
def test_every_way_to_run_a_network_reads_the_same_edge_data(architecture, options):
    graph = payments(40)
    model = build(graph, architecture, form="batched", **options)
    expected = model.predict(graph)
    for name in ("edge_features", "edge_weights"):
        changed = graph.replace(**{name: getattr(graph, name)[::-1]})
        assert np.abs(model.predict(changed) - expected).max() > 1e-3
    assert_allclose(model.predict(graph, batch_size=7), expected, atol=1e-5)
    whys = gx.explain(model, graph, "odd", node=[1, 2, 7], steps=2)
    assert_allclose([why.probability for why in whys], expected[[1, 2, 7], 1], atol=1e-5)


@pytest.mark.slow
def test_sampled_training_finds_the_amount_and_explanations_and_exports_name_it(tmp_path):
    graph = payments()
    model = build(graph, "residual", num_layers=1, units=16)
    model.fit(graph, fanout=5, batch_size=64, epochs=40, patience=None, calibrate=False, verbose=0)
    expected, test = model.predict(graph), graph.test_mask
    assert roc_auc_score(graph.labels[test] == "odd", expected[test, 1]) > 0.95

    node = int(expected[:, 1].argmax())
    why = gx.explain(model, graph, node=node)
    assert why.converged
    assert why.to_frame("edge_features").nlargest(1, "weight").feature.item() == "amount"
    assert why.to_frame().nlargest(1, "weight").amount.item() > 2e4
    assert why.edge_feature_scores.sum() == pytest.approx(why.edge_feature_delta, rel=0.011)
    picture = why.draw().to_svg()
    for words in ("amount = ", "predicted: odd", "known: odd", "With no edges"):
        assert words in picture

    model.save(tmp_path / "model.keras")
    session = InSession(gx.serving.export(gx.runs.load_model(tmp_path), tmp_path / "served"))
    client = gx.serving.Client(session)
    assert_allclose(client.predict(graph), expected, atol=1e-5)
    served = client.explain(graph, node=node)
    assert_allclose(served.edge_feature_scores, why.edge_feature_scores, atol=1e-3)
    assert served.to_frame().amount.tolist() == why.to_frame().amount.tolist()
    [(_, request)] = model.schema.requests(model.schema.read([(graph, None)]), 1)
    with pytest.raises(Exception, match="edge_weights must be at least 0"):
        session.call("serving_default", request | {"edge_weights": -request["edge_weights"]})
    with pytest.raises(ValueError, match="takes `edge_weights`"):
        model.predict(graph.replace(edge_weights=None))


def test_a_model_without_edge_data_says_that_it_passes_over_some():
    graph = payments(40)
    plain = graph.replace(edge_features=None, edge_weights=None)
    model = build(plain, "gcn")
    with pytest.warns(GraphDataWarning, match="trained without"):
        assert_allclose(model.predict(graph), model.predict(plain))


@pytest.mark.slow
def test_the_default_uses_informative_neighbours_of_a_rare_class():
    rng = np.random.default_rng(0)
    x, edges = rng.normal(size=(900, 4)), rng.integers(900, size=(3600, 2))
    heard = gx.Graph(x, edges).to_scipy() @ x[:, 0] / 2
    score = 0.6 * x[:, 1] + heard + rng.normal(0, 0.5, 900)
    graph = gx.Graph(x, edges, score > np.quantile(score, 0.78)).split()
    model = build(graph, None)
    model.fit(graph, epochs=80, calibrate=False, verbose=0)
    test = graph.test_mask
    assert roc_auc_score(graph.labels[test].astype(bool), model.predict(graph)[test, 1]) > 0.88


def test_a_ring_is_drawn_round_without_arrows_or_where_the_user_says():
    graph = gx.Graph.from_networkx(nx.cycle_graph(6), label=0)
    model = gx.models.GraphClassifier.from_data([graph, graph], [0, 1], num_layers=1)
    why = gx.explain(model, graph, steps=2).undirected()

    def places(picture):
        nodes = [picture.graph.get_node(f"n{i}")[0] for i in range(6)]
        return np.array([node.get("pos").strip('"!').split(",") for node in nodes], float)

    ring = places(why.draw())
    assert np.ptp(np.linalg.norm(ring - ring.mean(axis=0), axis=1)) < 1
    assert np.ptp(np.linalg.norm(ring - np.roll(ring, 1, axis=0), axis=1)) < 1
    assert {edge.get("dir") for edge in why.draw().graph.get_edges()} == {"none"}
    line = places(why.draw(coordinates={i: (i, 0) for i in range(6)}))
    assert not line[:, 1].any()
    assert (np.diff(line[:, 0]) > 0).all()


def test_a_molecule_is_drawn_with_its_bond_orders_and_its_label_stays_text(tmp_path):
    model = gx.models.GraphClassifier.from_data(["C=O", "CC"], ["<a>", "b"], num_layers=1, units=4)
    why = gx.explain(model, "C=O", "<a>", steps=2).undirected()
    svg = why.draw(tmp_path / "why.png").to_svg()
    assert "&lt;a&gt;" in svg
    assert svg.count("class='bond-0 atom-0 atom-1'") >= 2
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")
