import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import spektral
from hypothesis import given
from hypothesis import strategies as st

import kerasgx as gx
from kerasgx import Graph
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.molecules import scaffold
from kerasgx.graphs.named_columns import GraphDataWarning
from kerasgx.graphs.schema import GraphSchema

X = np.arange(12.0).reshape(4, 3)
payments = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 4)), max_size=9)


def rows(graph):
    return sorted(map(tuple, np.column_stack([graph.edges, graph.edge_weights]).tolist()))


@given(payments, st.booleans())
def test_every_row_keeps_its_data_and_a_copy_is_equal(listed, directed):
    amounts = [amount for *_, amount in listed]
    data = {"edge_weights": amounts, "edge_features": np.negative(amounts)}
    graph = Graph(X, [row[:2] for row in listed], directed=directed, **data)
    reverse = [(b, a, amount) for a, b, amount in listed if a != b]
    is_whole = directed or sorted(reverse) == sorted(row for row in listed if row[0] != row[1])
    assert rows(graph) == sorted(listed if is_whole else listed + reverse)
    assert (graph.edge_features[:, 0] == -graph.edge_weights).all()
    assert rows(graph.replace(labels=[0, 1, 0, 1])) == rows(graph)


def test_new_edges_stay_undirected_and_old_ones_keep_their_data():
    assert len(Graph(X, [], directed=False).replace(edges=[(0, 1)]).edges) == 2
    graph = Graph(X, [(0, 1), (0, 1), (2, 3)], edge_weights=[5, 10, 7], directed=False)
    assert rows(graph.replace(edges=[(1, 0), (2, 1)])) == [
        *((0, 1, 5), (0, 1, 10), (1, 0, 5), (1, 0, 10), (1, 2, 1), (2, 1, 1))
    ]
    with pytest.raises(ValueError, match=r"new edge \[1, 2\] needs `edge_features`"):
        graph.replace(edge_features=graph.edge_weights).replace(edges=[(2, 1)])


def test_converters_bring_weights_attributes_and_types():
    network = nx.MultiDiGraph()
    network.add_nodes_from([("a", {"kind": "shop", "age": 3}), ("b", {"kind": "bank", "age": 4})])
    network.add_edge("a", "b", weight=5, channel="wire", fee=1, note="only here")
    network.add_edge("a", "b", weight=10, channel="cash", fee=2)
    with pytest.warns(GraphDataWarning, match="note"):
        graph = Graph.from_networkx(network, ["kind", "age"])
    assert graph.feature_names == ("kind = bank", "kind = shop", "age")
    assert graph.edge_feature_names == ("channel = cash", "channel = wire", "fee")
    assert graph.edge_features.tolist() == [[0, 1, 1], [1, 0, 2]]
    assert graph.to_scipy()[1, 0] == 15
    assert len(Graph.from_networkx(nx.MultiDiGraph([(0, 1), (0, 1)])).edges) == 2

    matrix = scipy.sparse.csr_matrix([[0, 2.5], [4, 0]])
    assert rows(Graph.from_scipy(matrix, X[:2])) == [(0, 1, 2.5), (1, 0, 4)]
    assert Graph.from_scipy(-matrix, X[:2]).edge_features.tolist() == [[-4], [-2.5]]
    assert not Graph.from_scipy(matrix > 0, X[:2]).has_edge_data
    graph = Graph.from_spektral(spektral.data.Graph(X[:2], matrix.tocsc(), np.array([[25], [40]])))
    assert rows(graph) == [(0, 1, 4), (1, 0, 2.5)]
    assert (graph.edge_features[:, 0] == 10 * graph.edge_weights).all()
    with pytest.warns(GraphDataWarning, match="`e` is left out"):
        Graph.from_spektral(spektral.data.Graph(X[:2], matrix, np.ones((5, 1))))


def test_features_are_matched_by_name():
    def graph(nodes, kinds):
        return Graph(
            pd.DataFrame(nodes), [(0, 1)] * len(kinds), edge_features=pd.DataFrame({"k": kinds})
        )

    first = graph({"age": [1, 2], "type": ["a", "b"]}, ["x"])
    second = graph({"type": ["c", "c"], "age": [3, 4]}, ["y", "x"])
    schema = GraphSchema.fitted([first, second], None)
    [read] = schema.graphs(second)
    assert read.features.tolist() == [[3, 0, 0, 1], [4, 0, 0, 1]]
    assert schema.edge_scaling.raw(schema.graphs([first, second])).tolist() == [
        [1, 0],
        [0, 1],
        [1, 0],
    ]
    with pytest.raises(ValueError, match=r"lacks the features \['age'\]"):
        schema.graphs(graph({"type": ["a", "a"]}, ["x"]))
    with pytest.raises(ValueError, match="takes 2 `edge_features`"):
        schema.graphs(first.replace(edge_features=None))
    with pytest.warns(GraphDataWarning, match="k = z"):
        schema.graphs(graph({"age": [1, 2], "type": ["a", "b"]}, ["z"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edge_weights": [1, 2]}, "one number for each of 1 edges"),
        ({"edge_weights": [-1]}, "pass signed values as `edge_features`"),
        ({"edge_features": [[np.nan]]}, "NaN or infinity at edge 0"),
        ({"edge_features": ["wire"]}, "pass a DataFrame"),
        ({"feature_names": ["a", "b", "a"]}, "3 different names"),
    ],
)
def test_bad_edge_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(X, [(0, 1)], **arguments)


def test_a_molecule_has_named_atoms_and_bonds_however_it_is_spelled():
    graph = Graph.from_smiles(" OC(=O)c1ccccc1 ", label=1.5)
    atoms = dict(zip(graph.feature_names, graph.features.sum(axis=0), strict=True))
    bonds = dict(zip(graph.edge_feature_names, graph.edge_features.sum(axis=0) / 2, strict=True))
    assert [atoms[name] for name in ("element = O", "aromatic", "acid", "donor")] == [2, 6, 1, 1]
    assert atoms["polar area"] == pytest.approx(37.3)
    assert [bonds[f"bond = {name}"] for name in ("single", "double", "aromatic")] == [2, 1, 6]
    other = Graph.from_smiles("C1=CC=C(C=C1)C(O)=O")
    np.testing.assert_allclose(other.features.sum(axis=0), list(atoms.values()), atol=1e-5)
    assert scaffold(graph.smiles) == scaffold("Cc1ccccc1") != scaffold("C1CCCCC1")
    assert Graph.from_smiles("[Na+].[Pt].*").num_nodes == 3


@pytest.mark.parametrize("smiles", ["", "C1CC", "ethanol", "CC O", "ＣＣＯ", "C" * 1001])
def test_what_is_no_molecule_is_refused(smiles):
    with pytest.raises(ValueError, match=r"cannot read|1,000 atoms"):
        Graph.from_smiles(smiles)


def test_one_edge_that_is_listed_one_way_does_not_double_the_others():
    edges, weights = [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3)], [1, 1, 2, 2, 3]
    graph = gx.Graph(np.ones((4, 1)), edges, edge_weights=weights, directed=False)
    expected = np.diag([1, 2, 3], 1)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), expected + expected.T)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=12))
def test_an_undirected_graph_is_symmetric_and_stays_as_it_is(rows):
    rows = np.array(rows)
    graph = gx.Graph(np.ones((3, 1)), rows[:, :2], edge_weights=rows[:, 2], directed=False)
    matrix = graph.to_scipy().toarray()
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_array_equal(graph.replace(label=1).to_scipy().toarray(), matrix)


def test_repeated_ids_and_a_column_of_names_are_refused():
    with pytest.raises(ValueError, match="'a' more than once"):
        gx.Graph(None, [(0, 1)], node_ids=["a", "b", "a"])
    with pytest.raises(ValueError, match="'name' has 2,001 different values"):
        gx.Graph(pd.DataFrame({"name": [f"n{i}" for i in range(2001)]}), [])


def test_an_amount_beside_many_categories_keeps_its_differences():
    table = pd.DataFrame(
        {"income": np.linspace(1e4, 1e5, 70), "city": map("c{}".format, range(70))}
    )
    features = gx.Graph(table, []).features
    scaled = FeatureScaling.fitted(features, "auto")(features)
    np.testing.assert_allclose(scaled[:, 0], table["income"] / 1e5, rtol=1e-5)
    assert FeatureScaling.fitted(features[:, 1:], "auto").method == "rows"
