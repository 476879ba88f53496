import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import kerasgx as gx
from kerasgx.attribution.subjects.graph_subject import edge_outputs, feature_outputs
from kerasgx.graphs.padding import pad

RNG = np.random.default_rng(0)
# Directed and sparse, so that a receptive field has a rim. Node 39 has no edges.
EDGES = np.concatenate([RNG.integers(39, size=(75, 2)), [[3, 3]]])
GRAPH = gx.Graph(RNG.normal(size=(40, 5)), EDGES, np.arange(40) % 2)


def node_model(architecture, **options):
    keras.utils.set_random_seed(0)
    model = gx.models.NodeClassifier.from_data(GRAPH, architecture, normalize=None, **options)
    model.jit_compile = False
    return model


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("gcn", {}), ("gat", {}), ("sage", {}), ("appnp", {"steps": 2}), ("gcnii", {"num_layers": 2})],
)
def test_the_receptive_field_gives_what_the_whole_graph_gives(architecture, options):
    model, nodes = node_model(architecture, **options), [3, 7, 39]
    whole = model.schema.field(GRAPH, None)
    fields = pad([{"features": whole.features, "edges": whole.edges, "degrees": whole.degrees}])
    fields["real"] = np.ones((1, 40), bool)
    points, weights = np.polynomial.legendre.leggauss(8)
    fields = {name: tf.repeat(array, 8, axis=0) for name, array in fields.items()}

    def integral(logits, node, shape):
        gates = tf.constant(np.multiply.outer((points + 1) / 2, np.ones(shape)), "float32")
        with tf.GradientTape() as tape:
            tape.watch(gates)
            both = logits(model, gates, fields | {"focus": tf.fill([8], node)})
            odds = both[:, 1] - both[:, 0]
        return np.tensordot(weights / 2, tape.gradient(odds, gates), 1)

    explanations = gx.explain(model, GRAPH, 1, node=nodes, steps=8)
    assert_allclose([why.probability for why in explanations], model.predict(GRAPH)[nodes, 1], 1e-5)
    for node, why in zip(nodes, explanations, strict=True):
        assert len(why.nodes) < 25
        features = np.zeros((40, 5))
        features[why.nodes] = why.feature_scores
        assert_allclose(features, integral(feature_outputs, node, (40, 5)), atol=1e-5)
        by_edge = dict(zip(map(tuple, why.edges), why.edge_scores, strict=True))
        expected = integral(edge_outputs, node, len(whole.edges))
        assert_allclose([by_edge.get(tuple(edge), 0) for edge in whole.edges], expected, atol=1e-5)


def test_one_convolution_has_a_closed_form():
    model = node_model("gcn", num_layers=1)
    why = gx.explain(model, GRAPH, 1, node=7)
    degrees = (GRAPH.adjacency() | np.eye(40, dtype=bool)).sum(axis=1)
    pushes = GRAPH.features * np.diff(model.network.stack.head[0].kernel).T
    expected = pushes / np.sqrt(degrees * degrees[7])[:, None]
    assert_allclose(why.feature_scores, expected[why.nodes], atol=1e-6)
    assert_allclose(why.edge_scores, expected[why.edges[:, 0]].sum(axis=1), atol=1e-6)
    occluded = gx.explain(model, GRAPH, 1, node=7, method="occlusion")
    assert_allclose(occluded.node_scores, why.node_scores, atol=1e-5)
    assert_allclose(occluded.edge_scores, why.edge_scores, atol=1e-5)


def test_attention_flows_back_from_the_node():
    model = node_model("gat")
    why = gx.explain(model, GRAPH, node=[3, 7], method="attention")[1]
    h, maps = GRAPH.features, []
    for layer in model.network.attention_layers:
        h, scores = layer(h, GRAPH.adjacency(), return_attention_scores=True)
        maps.append(np.mean(scores, axis=0))
    assert_allclose(why.node_scores, (maps[1] @ maps[0])[7, why.nodes], atol=1e-6)
    flows = np.eye(40)[7][:, None] * maps[1] + maps[1][7][:, None] * maps[0]
    assert_allclose(why.edge_scores, flows[why.edges[:, 1], why.edges[:, 0]], atol=1e-6)


def test_whole_graphs_are_explained_in_any_company():
    graphs = [GRAPH, gx.Graph(np.ones((1, 5)), []), gx.Graph(RNG.normal(size=(3, 5)), [[1, 0]])]
    keras.utils.set_random_seed(0)
    model = gx.models.GraphClassifier.from_data(graphs, list("aba"), num_layers=2)
    explanations = gx.explain(model, graphs, "b")
    odds = logit(model.predict(graphs)[:, 1])
    assert_allclose(logit([why.probability for why in explanations]), odds, atol=1e-5)
    assert all(why.converged for why in explanations)
    bare = logit(model.predict([graph.replace(edges=[]) for graph in graphs])[:, 1])
    assert_allclose([why.scores.sum() for why in explanations], odds - bare, rtol=0.011, atol=2e-4)
    assert_allclose(gx.explain(model, graphs[2], "b").scores, explanations[2].scores, atol=1e-6)
    assert "<svg" in explanations[1].to_html()
    with pytest.raises(ValueError, match="goes with a NodeClassifier"):
        gx.explain(model, graphs[0], node=0)


def test_nodes_go_by_their_ids_in_tables_and_pictures():
    model, named = node_model("gcn"), GRAPH.replace(node_ids=[f"<n{i}>" for i in range(40)])
    why = gx.explain(model, named, node="<n7>")
    assert_array_equal(why.scores, gx.explain(model, GRAPH, node=7).scores)
    assert "<n7>" in set(why.to_frame().target) & set(why.to_frame("nodes").node)
    assert why.to_frame("features").weight.sum() == pytest.approx(why.node_scores.sum())
    assert "&lt;n7&gt;" in why.to_html()
    with pytest.raises(ValueError, match="2 for 40 nodes"):
        why.draw(node_labels=["a", "b"])
    for graph, node, message in (
        (named, 7, "node_ids"),
        (GRAPH, 40, "0 to 39"),
        (GRAPH, None, "node="),
    ):
        with pytest.raises(ValueError, match=message):
            gx.explain(model, graph, node=node)


def test_an_undirected_view_adds_up_each_pair():
    graph = gx.Graph(RNG.normal(size=(3, 5)), [[1, 0], [2, 0], [0, 1]])
    why = gx.explain(node_model("gcn"), graph, node=0)
    there, alone, back = why.scores
    assert_allclose(why.undirected().scores, [there + back, alone])
    assert why.undirected().edges.tolist() == [[0, 1], [0, 2]]
    assert why.within([[0, 1], [0, 2]]).tolist() == [False, False, True]


def test_a_large_neighbourhood_says_what_is_left_out():
    star = gx.Graph(RNG.normal(size=(500, 5)), [[i, 0] for i in range(1, 500)])
    picture = gx.explain(node_model("gcn"), star, node=0).draw()
    assert re.search(r"Showing 1\d of 500 nodes and 1\d of 499 edges", picture.to_svg())


def test_a_node_of_a_molecule_is_drawn_in_its_neighbourhood_and_long_labels_keep_their_end():
    graph = gx.Graph.from_smiles("CCCCCCCCO").replace(labels=[0] * 8 + [1])
    model = gx.models.NodeClassifier.from_data(graph, "gcn")
    [why] = gx.explain(model, graph, node=pd.Index([8]), method="random")
    assert isinstance(why.draw(), gx.drawing.Picture)
    labels = ["days since the last contact = 365"] * 9
    assert "…" in (svg := why.draw(node_labels=labels).to_svg())
    assert "= 365" in svg
