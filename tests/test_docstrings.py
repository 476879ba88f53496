"""Every public class and function has types and a whole docstring, and its examples run.

An example may use `gx`, `keras`, `np` and `pd`, and the names in `shared` below.
"""

import doctest
import inspect
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import keras
import numpy as np
import pandas as pd
import pytest

import kerasgx as gx
from docs.build_api import PAGE, PUBLIC, our_methods, page
from kerasgx.serving.inspection import InSession

DOCUMENTED = dict.fromkeys(PUBLIC.values())
for cls in filter(inspect.isclass, PUBLIC.values()):
    DOCUMENTED |= dict.fromkeys(our_methods(cls).values())
WITH_EXAMPLES = [thing for thing in DOCUMENTED if ">>>" in (thing.__doc__ or "")]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    table, labels = gx.datasets.load("wine").train
    keras.utils.set_random_seed(0)
    model = gx.models.TableClassifier.from_data(table, labels)
    model.fit(table, labels, epochs=20, verbose=0)
    session = InSession(gx.serving.export(model, tmp_path_factory.mktemp("wine")))

    class Served(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, answer = 404, {"error": "Servable not found"}
            if "/wine:" in self.path:
                types = dict.fromkeys(["row", "target", "max_steps"], "int32")
                arrays = {k: np.array(x, types.get(k, float)) for k, x in body["inputs"].items()}
                outputs = session.call(body["signature_name"], arrays)
                status, answer = 200, {"outputs": {k: x.tolist() for k, x in outputs.items()}}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Served) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {
            "wine_table": table,
            "wine_labels": labels,
            "wine_model": model,
            "wine_server": f"http://127.0.0.1:{server.server_port}",
        }
        server.shutdown()


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_types_and_a_whole_docstring(name):
    thing = PUBLIC[name]
    assert ">>>" in thing.__doc__
    if inspect.isclass(thing):
        assert [key for key in our_methods(thing) if not inspect.getdoc(getattr(thing, key))] == []
        return
    signature = inspect.signature(thing)
    assert "Returns:" in thing.__doc__
    assert [
        key for key in signature.parameters if not re.search(rf"\b{key}\b.*:", thing.__doc__)
    ] == []
    types = [signature.return_annotation, *(p.annotation for p in signature.parameters.values())]
    assert not {"Any", "typing.Any", str(signature.empty)} & set(map(str, types))


@pytest.mark.parametrize("thing", WITH_EXAMPLES, ids=lambda thing: thing.__qualname__)
def test_its_examples_run(thing, shared, real_data, tiny_defaults, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    keras.utils.set_random_seed(0)
    names = shared | {"gx": gx, "keras": keras, "np": np, "pd": pd}
    test = doctest.DocTestParser().get_doctest(thing.__doc__, names, thing.__qualname__, None, 0)
    assert doctest.DocTestRunner().run(test).failed == 0


def test_the_api_reference_is_that_of_the_docstrings():
    assert PAGE.read_text("utf-8") == page(), "Run `make docs`."
