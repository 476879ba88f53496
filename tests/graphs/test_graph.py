import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import spektral
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kerasgx import Graph
from kerasgx.graphs.batching import EvenBatches, GraphSet, join_edges, join_features
from kerasgx.graphs.neighbourhood import EdgeIndex

X = np.arange(12.0).reshape(4, 3)
edge_lists = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=12)


def pairs(edges):
    return sorted(map(tuple, edges.tolist()))


@given(edge_lists, st.booleans())
def test_each_edge_is_kept_once(edges, directed):
    graph = Graph(X, edges, directed=directed)
    assert pairs(graph.edges) == sorted({*edges, *([] if directed else (e[::-1] for e in edges))})
    assert pairs(np.argwhere(graph.adjacency().T)) == pairs(graph.edges)


def test_every_converter_sends_the_message_from_1_to_0():
    forward = np.zeros((4, 4))
    forward[1, 0] = 2.5
    network = nx.from_numpy_array(forward, create_using=nx.DiGraph)
    for graph in (
        Graph.from_networkx(network),
        Graph.from_scipy(nx.to_scipy_sparse_array(network), X),
        Graph.from_spektral(spektral.data.Graph(x=X, a=scipy.sparse.csr_matrix(forward.T))),
    ):
        assert graph.edges.tolist() == [[1, 0]]


def test_networkx_attributes_and_names():
    network = nx.Graph([("b", "a")])
    network.add_node("b", age=30, place=[1, 2], club="x")
    network.add_node("a", age=40, place=[3, 4])
    graph = Graph.from_networkx(network, ["age", "place"], "club")
    assert graph.node_ids == ("b", "a")
    assert graph.features.tolist() == [[30, 1, 2], [40, 3, 4]]
    assert (graph.labels.tolist(), pairs(graph.edges)) == (["x", None], [(0, 1), (1, 0)])
    with pytest.raises(ValueError, match=r"Node 'a' lacks \['club'\]"):
        Graph.from_networkx(network, "club")


def test_spektral_labels_of_nodes_and_of_graphs():
    def convert(y):
        return Graph.from_spektral(spektral.data.Graph(x=X, a=np.eye(4), y=np.array(y)))

    assert convert([[0, 1], [1, 0], [0, 0], [0, 1]]).labels.tolist() == [1, 0, None, 1]
    assert convert([2, 0, 1, 1]).labels.tolist() == [2, 0, 1, 1]
    assert convert([0, 0, 1]).label == 2


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, -1])
def test_unlabelled_nodes(gap):
    assert Graph(X, [], pd.Series([3, gap, 0, 3], dtype=object)).labelled.tolist() == [1, 0, 1, 1]


def test_minus_one_can_be_a_class():
    assert Graph(X, [], [1, -1, 1, -1], unlabelled=None).split().labelled.all()


def test_a_graph_cannot_be_changed_behind_a_models_back():
    features = X.astype("float32")
    graph = Graph(features, [(0, 1)])
    features[0] = 99
    assert_array_equal(graph.features, X)
    with pytest.raises(ValueError, match="read-only"):
        graph.features[0] = 1
    with pytest.raises(AttributeError, match="replace"):
        graph.edges = []


def test_splits_are_stratified_disjoint_and_seeded():
    graph = Graph(np.ones((160, 1)), [], ["a"] * 100 + ["b"] * 50 + [None] * 10)
    split = graph.split(validation=0.1, test=0.2, seed=1)
    masks = [split.train_mask, split.validation_mask, split.test_mask]
    assert [(mask[:100].sum(), mask[100:].sum()) for mask in masks] == [(70, 35), (10, 5), (20, 10)]
    assert_array_equal(sum(masks), graph.labelled)
    assert_array_equal(graph.split(seed=1).test_mask, split.test_mask)
    assert not np.array_equal(graph.split(seed=2).test_mask, split.test_mask)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": [(0, 99)]}, r"`edges` must name nodes from 0 to 3.*\[0, 99\]"),
        ({"edges": np.zeros((2, 5), int)}, r"shape \(edges, 2\).*\(2, 5\)"),
        ({"features": np.where(X == 7, np.nan, X)}, "NaN or infinity at node 2"),
        ({"features": np.ones(4)}, "`features` must have shape"),
        ({"labels": [0, 1]}, "`labels` must have one entry for each of 4 nodes"),
        ({"train_mask": [0, 2]}, "`train_mask` must have one entry"),
        ({"train_mask": [1, 1, 0, 0], "test_mask": [0, 1, 1, 0]}, "must not overlap.*node 1"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"features": X, "edges": []} | arguments)


def test_bad_matrices_are_named():
    with pytest.raises(ValueError, match=r"shape \(4, 4\).*\(5, 6\)"):
        Graph.from_scipy(np.ones((5, 6)), X)
    with pytest.raises(ValueError, match="edge-list"):
        Graph(np.ones((500_000, 1)), []).adjacency()


@given(st.integers(0, 99), st.integers(0, 4))
def test_the_receptive_field_is_what_networkx_reaches(seed, hops):
    network = nx.gnm_random_graph(20, 30, seed, directed=True)
    index = EdgeIndex.of(Graph(np.ones((20, 1)), list(network.edges)))
    nodes, edges, _ = index.receptive_field(np.array([0]), hops)
    distances = nx.single_source_shortest_path_length(network.reverse(), 0, hops)
    assert nodes.tolist() == sorted(distances)
    assert pairs(nodes[edges]) == sorted(
        e for e in network.edges if distances.get(e[1], hops) < hops
    )


@given(st.lists(edge_lists, min_size=1, max_size=9), st.integers(1, 4), st.booleans())
def test_an_epoch_of_padded_batches_holds_every_graph_whole(lists, batch_size, self_loops):
    graphs = [Graph(np.full((4 + i, 1), i), edges) for i, edges in enumerate(lists)]
    stored, seen = GraphSet(graphs, join_features(graphs), join_edges(graphs, self_loops)), set()
    for rows, batch in EvenBatches(
        stored, np.arange(len(graphs)), batch_size, np.random.default_rng(0)
    ):
        edges = np.stack([batch["sources"], batch["targets"]], axis=1)
        assert_array_equal(*batch["graph_ids"][edges.T])
        for slot, row in enumerate(rows):
            own = np.flatnonzero(batch["graph_ids"] == slot)
            loops = [(i, i) for i in range(len(own))] * self_loops
            assert_array_equal(batch["features"][own], graphs[row].features)
            assert pairs(edges[np.isin(edges[:, 0], own)] - own[0]) == sorted({*lists[row], *loops})
        seen.update(rows)
    assert seen == set(range(len(graphs)))
