"""JSON instances, read without a server."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import kerasgx as gx
from kerasgx.graphs.link_schema import LinkSchema
from kerasgx.graphs.schema import GraphSchema
from kerasgx.serving.instances import FieldError, instances_for
from kerasgx.tables.schema import TableSchema


def read(schema, value, **options):
    return instances_for(schema, **options).read([value], to_explain=False)[0]


def test_a_key_in_another_spelling_never_stands_for_a_column_that_has_its_own():
    schema, _ = TableSchema.find(pd.DataFrame({"T": [1.5, 2], "t": [3.5, 4], "Size": [5.5, 6]}))
    assert read(schema, {"t": 4, "T": 2, " size": 6}).example == {"T": 2, "t": 4, "Size": 6}
    with pytest.raises(FieldError, match="T: This column is absent"):
        read(schema, {"t": 4, "Size": 6})


def test_categories_that_look_like_numbers_are_read_and_what_is_passed_over_is_noted():
    graph = gx.Graph(pd.DataFrame({"zip": pd.Categorical([1, 2])}), [(0, 1)])
    given = {"nodes": [{"id": "a", "zip": 2}, {"id": "b", "zip": 3}], "edges": [["a", "b"]]}
    with pytest.warns(UserWarning, match="passes over"):
        instance = read(GraphSchema.fitted([graph], None), given | {"edge_weights": [2.0]})
    assert instance.example[0].features.tolist() == [[0, 1], [0, 0]]
    assert "`edge_weights`" in instance.notes[0]
    assert "zip = 3" in instance.notes[1]


def test_edge_data_in_two_forms_is_refused():
    graph = gx.Graph([[1], [2]], [(0, 1)], edge_features=[[1]], edge_weights=[2])
    given = {"features": [[1.0], [2.0]], "edge_features": [[1.0]]}
    given["edges"] = [{"source": 0, "target": 1, "weight": 2}]
    with pytest.raises(FieldError, match="not both"):
        read(GraphSchema.fitted([graph], None), given)


def test_a_model_of_molecules_with_a_further_feature_takes_graphs():
    ethanol = gx.Graph.from_smiles("CCO")
    wider = ethanol.replace(
        features=np.column_stack([ethanol.features, [1, 2, 3]]),
        feature_names=[*ethanol.feature_names, "shift"],
    )
    samples = [instances_for(GraphSchema.fitted([x], None)).sample() for x in (ethanol, wider)]
    assert list(map(type, samples)) == [str, dict]


def test_a_pair_under_its_own_column_names_is_scored_in_the_graph_that_it_brings():
    trained = gx.Graph(None, [(0, 1), (1, 2)], node_ids=list("abc"), directed=False)
    columns = {"features": {"columns": [], "ids": [], "fills": []}, "ends": ["user", "item"]}
    schema = replace(LinkSchema.of(trained, None, None), columns=columns)
    pair = {"user": "a", "item": "b", "rating": 5}
    assert read(schema, pair, graph=trained).example[0].num_nodes == 3
    assert read(schema, pair | {"edges": [["a", "b"]]}, graph=trained).example[0].num_nodes == 2
