"""Requests as a caller in any language writes them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kerasgx as gx

TEXT = {
    "words": ["猫", "が", "見る"],
    "heads": [2, 0, 2],
    "dependencies": ["nsubj", "case", "ROOT"],
    "length": 3,
}
GRAPH = {
    "features": np.eye(3, 4).tolist(),
    "sources": [1, 2],
    "targets": [0, 0],
    "num_nodes": 3,
    "num_edges": 2,
}
EXPLAIN = {"target": -1, "max_steps": 64}


def test_every_sample_request_is_answered(server, exports):
    for sample in exports.glob("*/1/sample_request.json"):
        request = json.loads(sample.read_bytes())
        assert len(server.post(sample.parts[-3], **request)["predictions"]) == len(
            request["instances"]
        )


@pytest.mark.parametrize(("name", "row"), [("dependency", TEXT), ("graphs", GRAPH)])
@pytest.mark.parametrize("signature", ["serving_default", "explain", "attention"])
def test_padding_by_a_batching_server_changes_nothing(server, name, row, signature):
    """It pads with copies of a request's first value, not with blanks."""
    row = row | EXPLAIN if signature == "explain" else row
    padded = {key: [*x, x[0], x[0]] if isinstance(x, list) else x for key, x in row.items()}
    [alone] = server.post(name, signature_name=signature, instances=[row])["predictions"]
    together = server.post(name, signature_name=signature, instances=[padded] * 2)["predictions"]
    for key, value in alone.items():
        found = np.array(together[1][key])[tuple(map(slice, np.shape(value)))]
        assert (
            found.tolist() == value
            if isinstance(value, str)
            else np.allclose(found, value, atol=1e-4)
        )


def test_each_row_has_its_own_step_limit(server, zoo):
    texts = gx.explain(zoo["attention"][0], zoo["attention"][1])
    graphs = gx.explain(zoo["graphs"][0], zoo["graphs"][1], max_steps=256)
    assert max(why.steps for why in texts + graphs) > 8
    hardest = max(graphs, key=lambda why: why.steps)
    sources, targets = hardest.graph.edges.T.tolist()
    row = {"features": hardest.graph.features.tolist(), "sources": sources, "targets": targets}
    row |= {"num_nodes": hardest.graph.num_nodes, "num_edges": len(sources), "target": -1}
    rows = [row | {"max_steps": steps} for steps in (15, 256)]
    answers = server.post("graphs", signature_name="explain", instances=rows)["predictions"]
    assert [answer["steps"] for answer in answers] == [8, hardest.steps]


def test_a_repeated_edge_counts_once(server):
    twice = GRAPH | {"sources": [1, 2, 1, 0], "targets": [0] * 4, "num_edges": 4}
    one, other = (server.post("nodes", instances=[row])["predictions"][0] for row in (GRAPH, twice))
    assert_allclose(one["probabilities"], other["probabilities"], atol=1e-6)


def test_a_table_is_sent_by_its_column_names(server, zoo):
    [answer] = server.post("table", instances=[{"Age": 1e9, "kind": "a"}])["predictions"]
    expected = zoo["table"][0].predict({"Age": 1e9, "kind": "a"})[0]
    assert_allclose(answer["probabilities"], expected, atol=1e-5)
    assert answer["class_name"] == str(expected.argmax() + 1)


def test_a_model_of_one_s_own_is_served_and_explained(server, own_model):
    inputs = {"ids": [[5, 6, 7, 0], [1, 2, 3, 4]], "edges": [[[1, 0], [-1, -1]], [[3, 2], [0, 1]]]}
    arrays = [np.array(x) for x in inputs.values()]
    assert_allclose(
        server.post("own", inputs=inputs)["outputs"]["outputs"], own_model(arrays), atol=1e-5
    )
    asked = inputs | {"target": [0, 1], "max_steps": [512, 512]}
    answer = server.post("own", signature_name="explain", inputs=asked)["outputs"]
    assert_allclose(
        answer["ids_scores"],
        gx.integrated_gradients(own_model, arrays, [0, 1]).attributions[0],
        atol=1e-5,
    )
    first, second = gx.explain(own_model, arrays, [0, 1])
    assert_allclose(answer["edges_scores"], [[*first.scores, 0], second.scores[::-1]], atol=1e-5)
    answer = server.post("own", signature_name="attention", inputs=inputs)["outputs"]
    assert (np.shape(answer["words"]), np.shape(answer["links"])) == ((2, 4, 4), (2, 2, 1))
    assert answer["links_edges"] == [[[1, 0], [-1, -1]], [[0, 1], [3, 2]]]


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("dependency", TEXT | {"heads": [2, 0]}, "length must be from 0 to the length of words"),
        ("dependency", TEXT | {"heads": [3, 0, 2]}, "heads must be from 0 to length - 1"),
        ("dependency", TEXT | {"heads": [1, 0, 2]}, "linked only once"),
        ("dependency", TEXT | {"length": 4}, "length must be from 0"),
        ("dependency", TEXT | {"words": ["猫", "", "猫"]}, "No word may be empty"),
        ("dependency", TEXT | EXPLAIN | {"max_steps": 10**6}, "max_steps must be from 8 to 256"),
        ("dependency", TEXT | EXPLAIN | {"target": 3}, "target must be from 0 to 2"),
        ("attention", {"words": ["猫"] * 101, "length": 101}, "at most 100 tokens"),
        (
            "similarity",
            {"words": ["猫"] * 2, "neighbours": [[1, 1, -1]] * 2, "length": 2},
            "only once",
        ),
        ("nodes", GRAPH | {"sources": [1, 3]}, "sources must be from 0 to num_nodes - 1"),
        ("nodes", GRAPH | {"targets": [0, -1]}, "targets must be from 0"),
        ("nodes", GRAPH | {"targets": [0]}, "num_edges must be from 0 to the length of"),
        ("nodes", GRAPH | EXPLAIN | {"node": 3}, "node must be from 0"),
        ("graphs", GRAPH | {"num_nodes": 4}, "num_nodes must be from 1"),
        ("graphs", GRAPH | {"features": [[1]] * 3}, "features must have the shape (any, any, 4)"),
        ("nodes", GRAPH | {"features": [1, 2, 3]}, "features must have the shape (any, any, 4)"),
        ("nodes", GRAPH | EXPLAIN | {"node": [0]}, "node must have the shape (any)"),
        ("table", {"Age": [1], "kind": "a"}, "Age must have the shape (any)"),
        ("attention", {"words": "猫が見る", "length": 1}, "words must have the shape (any, any)"),
        ("similarity", {"words": ["猫"], "neighbours": [[0]], "length": 1}, "(any, any, 3)"),
        ("own", {"ids": [1, 2], "edges": [[0]]}, "edges must have the shape (any, any, 2)"),
        ("own", {"ids": [1, 2], "edges": [[0, 9]]}, "must name nodes from 0 to 1"),
        ("own", {"ids": [1] * 101, "edges": [[0, 1]]}, "at most 100 entries"),
    ],
)
def test_a_bad_request_gets_an_error_from_the_graph(server, name, row, message):
    signature = "explain" if "max_steps" in row else "serving_default"
    assert message in server.post(name, signature_name=signature, instances=[row])["error"]


def test_columns_of_different_heights_are_refused(server):
    assert (
        "same number of rows"
        in server.post("table", inputs={"Age": [1, 2], "kind": ["a"]})["error"]
    )
