"""Exports under a server that joins several callers' requests, as `batching_session.cc` does."""

import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2

from kerasgx.serving import protos

TEXT = {"words": ["猫", "が", "見る"], "heads": [2, 0, 2], "dependencies": ["a"] * 3, "length": 3}
LONG = {"words": ["猫"] * 90, "heads": [0] * 90, "dependencies": ["a"] * 90, "length": 90}
GRAPH = {"features": np.eye(2, 4).tolist(), "sources": [1], "targets": [0]}
GRAPH |= {"num_nodes": 2, "num_edges": 1}
EXPLAIN = {"target": -1, "max_steps": 64}


def joined(rows):
    """Each is padded with copies of its first value, to the widest."""
    columns = {}
    for name in rows[0]:
        own = [np.array(row[name], object) for row in rows]
        shape = np.max([x.shape for x in own], axis=0).astype(int)
        columns[name] = [np.full(shape, x.flat[0], object) for x in own]
        for padded, x in zip(columns[name], own, strict=True):
            padded[tuple(map(slice, x.shape))] = x if x.ndim else x.item()
    return {name: [x.tolist() for x in own] for name, own in columns.items()}


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
@pytest.mark.parametrize(
    ("name", "good", "bad", "message"),
    [
        ("dependency", [LONG, TEXT], TEXT | {"heads": [9, 0, 2]}, "heads must be from"),
        ("dependency", [TEXT, LONG], TEXT | {"length": -5}, "length must be from"),
        ("dependency", [TEXT] * 2, {k: x * 60 for k, x in TEXT.items()}, "at most 100 tokens"),
        ("dependency", [TEXT] * 2, TEXT | {"heads": [1, 0, 2, 2, 2]}, "linked only once"),
        ("graphs", [GRAPH] * 2, GRAPH | {"sources": [7]}, "sources must be from"),
        ("table", [{"Age": 1.0, "kind": "a"}] * 2, {"Age": np.inf, "kind": "a"}, "infinite"),
    ],
)
def test_one_caller_s_bad_row_fails_no_other(server, signature, name, good, bad, message):
    rows = [row | (EXPLAIN if signature == "explain" else {}) for row in (good[0], bad, good[1])]
    together = server.post(name, signature_name=signature, inputs=joined(rows))["outputs"]
    assert message in together["error"][1]
    assert np.isnan(together.get("probabilities", together.get("delta"))[1]).all()
    for position in (0, 2):
        alone = server.post(name, signature_name=signature, instances=[rows[position]])
        for key, value in alone["predictions"][0].items():
            found = np.array(together[key][position])[tuple(map(slice, np.shape(value)))]
            assert found == value if isinstance(value, str) else np.allclose(found, value, 0, 1e-4)


def test_rows_keep_their_order_through_several_turns(server):
    """So many tokens do not fit into one turn, and the rows are sorted by length for them."""
    lengths = np.random.default_rng(0).choice([1, 4, 100], 200).tolist()
    rows = {n: {"words": ["猫"] * 100, "length": n} for n in lengths}
    alone = {n: server.post("static", instances=[row])["predictions"][0] for n, row in rows.items()}
    together = server.post("static", instances=[rows[n] for n in lengths])["predictions"]
    for length, answer in zip(lengths, together, strict=True):
        assert_allclose(answer["probabilities"], alone[length]["probabilities"], atol=1e-5)


@pytest.mark.slow
def test_each_export_loads_under_its_own_configuration(server, exports):
    sizes = {}
    for path in exports.glob("*/1/batching.config"):
        config, name = (
            dict(re.findall(r"(?m)^(\w+)(?: { value)?: (\w+)", path.read_text())),
            path.parts[-3],
        )
        sizes[name] = int(config["max_batch_size"]), config["pad_variable_length_inputs"] == "true"
        assert config["enable_large_batch_splitting"] == "false"
        for record in tf.data.TFRecordDataset(
            path.parent / "assets.extra/tf_serving_warmup_requests"
        ):
            request = prediction_log_pb2.PredictionLog.FromString(
                record.numpy()
            ).predict_log.request
            inputs = {key: tf.make_ndarray(x) for key, x in request.inputs.items()}
            inputs = {key: protos.decoded(x).tolist() for key, x in inputs.items()}
            answer = server.post(
                name, signature_name=request.model_spec.signature_name, inputs=inputs
            )
            [rows] = set(map(len, [*inputs.values(), *answer["outputs"].values()]))
            assert rows <= sizes[name][0]
    expected = {"table": (256, False), "static": (32, True), "nodes": (1, False), "own": (1, False)}
    assert sizes.items() >= expected.items()


SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0)
NUMBERS = arrays.arrays(st.sampled_from(["f4", "f8", "i1", "i4", "i8", "u1", "?"]), SHAPES)


@given(NUMBERS | st.lists(st.text(), min_size=1).map(lambda texts: np.array(texts, object)))
def test_our_messages_are_the_server_s(array):
    sent = protos.predict_request("m", "explain", {"x": array}, 3).SerializeToString()
    request = predict_pb2.PredictRequest.FromString(sent)
    spec = request.model_spec
    assert (spec.name, spec.signature_name, spec.version.value) == ("m", "explain", 3)
    as_lists = tf.make_tensor_proto(array)
    if array.dtype == "float32":
        as_lists.tensor_content, as_lists.float_val[:] = b"", array.ravel().tolist()
    response = predict_pb2.PredictResponse(outputs={"a": request.inputs["x"], "b": as_lists})
    for found in protos.outputs_of(response.SerializeToString()).values():
        assert_array_equal(found, array, strict=True)
    if array.size:
        assert_array_equal(protos.decoded(tf.make_ndarray(request.inputs["x"])), array, strict=True)
