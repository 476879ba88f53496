import socket
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerasgx as gx
from kerasgx.serving import Client, ServingError

NAMES = ["dependency", "static", "similarity", "attention", "table", "nodes", "graphs"]


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
@pytest.mark.parametrize("name", NAMES)
def test_the_client_answers_as_the_model_does(server, zoo, name, protocol):
    model, inputs = zoo[name]
    asked = {"inputs": inputs[0], "node": [0, 7, 29]} if name == "nodes" else {"inputs": inputs}
    for batch_size in (1, 32):
        with Client(getattr(server, protocol), name, batch_size=batch_size) as client:
            assert client.class_names == model.class_names
            for served, own in zip(client.predict(inputs), model.predict(inputs), strict=True):
                assert_allclose(served, own, atol=1e-5)
            explanations = client.explain(**asked)
        for served, own in zip(
            explanations, gx.explain(model, **asked, max_steps=256), strict=True
        ):
            assert (type(served), served.names) == (type(own), own.names)
            assert (served.label, served.steps, served.converged) == (
                own.label,
                own.steps,
                own.converged,
            )
            assert served.probabilities == pytest.approx(own.probabilities, abs=1e-5)
            for field in ("scores", "delta", "feature_scores", "nodes"):
                assert_allclose(getattr(served, field, 0), getattr(own, field, 0), 1e-4, 1e-4)
    assert "<svg" in explanations[0].draw().to_svg()


@pytest.mark.parametrize("name", ["dependency", "attention"])
def test_attention_maps_are_served(server, zoo, name):
    model, texts = zoo[name]
    served, own = (
        Client(server.rest, name).attention_maps(texts[0]),
        gx.attention_maps(model, texts[0]),
    )
    assert served.tokens == own.tokens
    assert_allclose(served.layers, own.layers, atol=1e-5)


def test_a_client_does_not_import_tensorflow(server, zoo, run_python):
    printed = run_python(f"""
import sys
import kerasgx as gx
why = gx.serving.Client({server.rest!r}, "dependency").explain("猫が猫を見た", "悪")
gx.serving.Client({server.grpc!r}, "dependency").predict("猫")
why.to_html(), why.draw().to_svg(), why.to_frame()
assert not {{"tensorflow", "keras"}} & sys.modules.keys()
print(why.probability)
""")
    assert float(printed) == pytest.approx(
        gx.explain(zoo["dependency"][0], "猫が猫を見た", "悪").probability, 1e-4
    )


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_errors_come_in_plain_words(server, protocol):
    address = getattr(server, protocol)
    with pytest.raises(ServingError, match=r"request: A text may have at most 100 tokens$"):
        Client(address, "static").predict("猫と" * 60)
    with pytest.raises(ServingError, match="Servable not found"):
        Client(address, "absent")
    with pytest.raises(ServingError, match=r"no version 7 of 'table'.*model_version_policy"):
        Client(address, "table", version=7)
    with pytest.raises(ValueError, match="must start with http://"):
        Client(address.partition("://")[2], "static")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        nowhere = f"{address.rpartition(':')[0]}:{silent.getsockname()[1]}"
        with pytest.raises(ServingError, match=r"no answer in 0\.2 s"):
            Client(nowhere, "static", timeout=0.2)
    with pytest.raises(ServingError, match="Could not reach"):
        Client(nowhere, "static")


@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_a_full_queue_is_told_from_an_absent_server(double, zoo, protocol):
    """The server also takes only one row at a time, to which the client adapts."""
    model, table = zoo["table"]
    client = Client(getattr(double, protocol), "one-row-table")
    assert_allclose(client.predict(table), model.predict(table), atol=1e-5)
    with pytest.raises(gx.serving.BusyError, match="running, but its queue is full"):
        Client(getattr(double, protocol), "full-table")


def test_a_new_version_is_noticed(server, zoo, exports):
    client, table = Client(server.rest, "changing"), zoo["table"][1]
    renamed = gx.models.TableClassifier.from_data(table, ["x", "y", "x"], min_examples=1)
    gx.serving.export(renamed, exports / "changing")
    deadline = time.monotonic() + 30
    while (found := client.predict(table)).shape[1] == 3 and time.monotonic() < deadline:
        time.sleep(0.2)
    assert client.class_names == ["x", "y"]
    assert_array_equal(np.round(found, 5), np.round(renamed.predict(table), 5))
