import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import kerasgx as gx
from kerasgx.feeds.feed import Batching
from kerasgx.graphs.ranking import Scorer
from kerasgx.models import LinkPredictor
from kerasgx.models.link import _for_training
from kerasgx.serving.inspection import InSession

RNG = np.random.default_rng(0)


def communities(kind):
    """(graph, test links). Nodes link within their own of 6 groups."""
    nodes, groups = np.arange(120), np.arange(120) % 6
    pairs = np.argwhere((groups[:, None] == groups) & (nodes[:, None] < nodes))
    if kind == "users":
        pairs = pairs[(pairs[:, 0] < 48) & (pairs[:, 1] >= 48)]
    pairs = np.random.default_rng(0).permutation(pairs)[:360]
    if kind == "users":
        ids = [f"n{i}" for i in nodes]
        graph = gx.Graph(None, pairs[60:], node_ids=ids, edge_weights=np.arange(300) % 7 + 1)
        return graph, np.array(ids)[pairs[:60]]
    features = np.eye(6)[groups] + np.random.default_rng(1).normal(0, 0.3, (120, 6))
    # As wide and sparse as words are.
    features = np.hstack([features, RNG.random((120, 60)) < 0.01])
    return gx.Graph(features, pairs[60:], directed=False), pairs[:60]


@pytest.fixture(scope="module", params=["features", "users"])
def case(request):
    graph, test = communities(request.param)
    keras.utils.set_random_seed(0)
    model = LinkPredictor.from_data(graph, units=16, steps=2)
    model.jit_compile = False
    model.fit(graph, epochs=40, verbose=0)
    return model, graph, test


def test_it_finds_held_out_links_whether_or_not_the_graph_still_has_them(case):
    model, graph, test = case
    figures = model.evaluate(graph, test, return_dict=True)
    assert figures["auc"] > 0.88
    assert figures["loss"] < 0.45
    pairs, labels = model.test_pairs(graph, test)
    assert figures["auc"] == roc_auc_score(
        np.equal(labels, "link"), model.predict_rows(pairs)[:, 1]
    )
    leaky = graph.replace(edges=np.vstack([graph.edges, pairs.pairs[:60, ::-1]]))
    assert model.evaluate(leaky, test, return_dict=True) == pytest.approx(figures)
    assert_allclose(model.predict(graph, test[:, ::-1]), model.predict(graph, test))
    assert_allclose(model.predict(graph, test[:1]), model.predict(graph, test)[:1])


def test_no_link_that_is_learned_or_validated_on_carries_a_message():
    graph, test = communities("features")
    both = graph.replace(edges=np.vstack([graph.edges, test]))
    model = LinkPredictor.from_data(both, own_vectors=False)
    for given in (None, test[:, ::-1]):
        data = _for_training(model.schema, both, given, None)
        batching = Batching(None, True, None, RNG)
        [(_, batch)] = model.feed(data).training_batches(np.arange(len(data.pairs)), batching)
        shown = np.stack([batch.graph.sources, batch.graph.targets], 1)[batch.shown_edges[0]]
        hidden = np.vstack([data.held_out, data.held_out[:, ::-1], batch.graph.rows])
        assert len(data.held_out) >= 60
        assert len(shown) == len(both.edges) + 120 - len(hidden)
        assert set(map(tuple, shown)).isdisjoint(map(tuple, hidden))


def test_the_top_k_are_the_best_of_all_new_pairs(case):
    model, graph, _ = case
    ids, is_bipartite = graph.node_ids or range(120), graph.node_ids is not None
    top = model.top_k(graph, [ids[70], ids[3]], 5)
    assert top.node.tolist() == [ids[70]] * 5 + [ids[3]] * 5
    linked = set(graph.edges[(graph.edges == 3).any(axis=1)].ravel()) | {3}
    others = [ids[i] for i in range(48 * is_bipartite, 120) if i not in linked]
    scores = model.predict(graph, [(ids[3], other) for other in others])
    assert top.candidate[5:].tolist() == [others[i] for i in np.argsort(-scores)[:5]]
    assert_allclose(top.probability[5:], np.sort(scores)[::-1][:5], atol=1e-6)


def test_ranking_many_nodes_never_holds_all_pairs():
    vectors, nodes = RNG.normal(size=(300_000, 2)).astype("float32"), np.arange(300_000)
    best, _ = Scorer(vectors, vectors).top(gx.Graph(vectors, []), nodes[:40], nodes, 1)
    assert best[:, 0].tolist() == (vectors[:40] @ vectors.T).argmax(axis=1).tolist()


def test_a_link_is_explained_saved_reported_and_exported(case, tmp_path):
    model, graph, test = case
    pair, expected = tuple(test[0].tolist()), model.predict(graph, test)
    why = gx.explain(model, graph, pair=pair)
    assert (why.label, why.converged, why.to_dict()["pair"]) == ("link", True, list(pair))
    assert why.probability == pytest.approx(expected[0], abs=1e-5)
    assert set(pair) <= set(why.to_frame().target)
    assert "dashed" in why.draw().graph.to_string()

    metrics = gx.runs.write_run(tmp_path, model, graph, test[:6], model.history)
    assert metrics["baseline"] in metrics["references"]
    loaded = gx.runs.load_model(tmp_path)
    client = gx.serving.Client(InSession(gx.serving.export(loaded, tmp_path / "served")))
    assert_allclose(client.predict(graph, test), expected, atol=1e-5)
    [served, _] = client.explain(graph, pair=test[:2])
    assert_allclose(served.scores, why.scores, atol=1e-4)
    assert_allclose(served.node_scores, why.node_scores, atol=1e-4)


def test_a_new_user_is_placed_by_its_links_and_mistakes_are_named(case):
    model, graph, _ = case
    if graph.node_ids:
        edges = np.vstack([graph.edges, [(120, item) for item in (48, 54, 60, 66)]])
        later = graph.replace(features=None, edges=edges, node_ids=[*graph.node_ids, "new"])
        assert {int(name[1:]) % 6 for name in model.top_k(later, "new", 3).candidate} == {0}
    for call, message in [
        (lambda: model.predict(graph, [(0, 999)]), "must be"),
        (lambda: model.predict(graph, [0, 1]), "rows of two nodes"),
        (lambda: gx.explain(model, graph, node=0), "`pair=`"),
        (lambda: LinkPredictor.from_data(graph, num_layers=2), "num_layers"),
        (lambda: LinkPredictor.from_data(graph.replace(edges=[])), "no link"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_compiled_step_learns_what_a_plain_one_does():
    graph, found = communities("features")[0], []
    for jit_compile in (False, True):
        keras.utils.set_random_seed(0)
        model = LinkPredictor.from_data(graph, units=4, dropout=0.0)
        model.jit_compile = jit_compile
        found.append(model.fit(graph, epochs=4, validation_split=0, verbose=0).history["loss"])
    assert_allclose(*found, rtol=1e-4)
