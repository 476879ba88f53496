"""Stands in for `tensorflow_model_server`: its flags, its protos and its documented REST rules.

It runs as a script that cannot import kerasgx or Keras, and loads each model as the server does.
Like the server, it checks each tensor's type, casts nothing, and checks no shape.
Before a model's name, `full-` gives it a full queue, and `one-row-` a `max_batch_size` of 1.
"""

import argparse
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.config_pb2 import CallableOptions
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

sys.modules["kerasgx"] = None
REST_DTYPES = {"bool", "string", "float32", "float64", "int8", "int16", "int32", "int64", "uint8"}
BASES = {}


@cache
def unchecked(session, feeds, fetches):
    """`Session.run` would check the shapes."""
    return session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))


class Servable:
    def __init__(self, folder):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            meta = tf.compat.v1.saved_model.load(self.session, ["serve"], str(folder))
        self.signatures = dict(meta.signature_def)
        for record in tf.data.TFRecordDataset(folder / "assets.extra/tf_serving_warmup_requests"):
            self.predict(
                prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
            )

    def signature(self, name):
        if (name or "serving_default") not in self.signatures:
            raise ValueError(f'Serving signature name: "{name}" not found in signature def')
        return self.signatures[name or "serving_default"]

    def run(self, signature, arrays):
        if arrays.keys() != signature.inputs.keys():
            raise ValueError(f"input size does not match signature: {sorted(signature.inputs)}")
        feeds = tuple(signature.inputs[name].name for name in arrays)
        fetches = {name: x.name for name, x in signature.outputs.items()}
        outputs = unchecked(self.session, feeds, tuple(fetches.values()))(*arrays.values())
        return dict(zip(fetches, outputs, strict=True))

    def predict(self, request):
        signature = self.signature(request.model_spec.signature_name)
        for name, tensor in request.inputs.items():
            if name in signature.inputs and tensor.dtype != signature.inputs[name].dtype:
                raise ValueError(f"Expects {name} to be of another type")
        outputs = self.run(signature, {n: tf.make_ndarray(x) for n, x in request.inputs.items()})
        return predict_pb2.PredictResponse(
            outputs={n: tf.make_tensor_proto(x) for n, x in outputs.items()}
        )

    def rest(self, body):
        signature, by_row = self.signature(body.get("signature_name")), "instances" in body
        if by_row == ("inputs" in body):
            raise ValueError("Not formatted correctly: expecting one of 'instances' and 'inputs'")
        given = body["instances" if by_row else "inputs"]
        if by_row and isinstance(given[0], dict):
            given = {name: [row[name] for row in given] for name in given[0]}
        elif not isinstance(given, dict):
            given = dict.fromkeys(signature.inputs, given)
        dtypes = {
            n: tf.as_dtype(x.dtype) for n, x in {**signature.outputs, **signature.inputs}.items()
        }
        assert {dtype.name for dtype in dtypes.values()} <= REST_DTYPES
        arrays = {
            name: np.asarray(tf.constant(value, dtypes.get(name))) for name, value in given.items()
        }
        outputs = {
            name: (np.char.decode(x.astype(bytes)) if x.dtype == object else x).tolist()
            for name, x in self.run(signature, arrays).items()
        }
        if len(outputs) == 1:
            return {"predictions" if by_row else "outputs": outputs.popitem()[1]}
        if by_row:
            rows = zip(*outputs.values(), strict=True)
            return {"predictions": [dict(zip(outputs, row, strict=True)) for row in rows]}
        return {"outputs": outputs}


load = cache(Servable)


def find(name, version, rows):
    if name.startswith("full-"):
        raise ConnectionError("The batch scheduling queue to which this task was submitted is full")
    if name.startswith("one-row-") and rows > 1:
        raise ValueError(f"Task size {rows} is larger than maximum input batch size 1")
    name = name.removeprefix("one-row-")
    children = BASES[name].iterdir() if name in BASES else []
    versions = [int(child.name) for child in children if child.name.isdigit()]
    if not versions or version not in (None, *versions):
        asked = f"Latest({name})" if version is None else f"Specific({name}, {version})"
        raise FileNotFoundError(f"Servable not found for request: {asked}")
    return load(BASES[name] / str(version or max(versions)))


class Rest(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rows = len(body.get("instances") or next(iter(body["inputs"].values())))
        name, version = re.fullmatch(
            r"/v1/models/([^/:]+)(?:/versions/(\d+))?:predict", self.path
        ).groups()
        try:
            status, answer = 200, find(name, version and int(version), rows).rest(body)
        except (ValueError, TypeError, tf.errors.OpError) as error:
            status, answer = 400, {"error": message_of(error)}
        except FileNotFoundError as error:
            status, answer = 404, {"error": str(error)}
        except ConnectionError as error:
            status, answer = 503, {"error": str(error)}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Grpc(prediction_service_pb2_grpc.PredictionServiceServicer):
    def Predict(self, request, context):
        try:
            spec, rows = request.model_spec, next(iter(request.inputs.values())).tensor_shape.dim[0]
            return find(spec.name, spec.version.value or None, rows.size).predict(request)
        except ConnectionError as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except (ValueError, tf.errors.OpError) as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, message_of(error))
        except FileNotFoundError as error:
            context.abort(grpc.StatusCode.NOT_FOUND, str(error))


def message_of(error):
    """The runtime's own message, without the Python traceback that a session adds."""
    return getattr(error.__context__, "message", None) or str(error)


if __name__ == "__main__":
    flags = argparse.ArgumentParser()
    for flag in ("--port", "--rest_api_port", "--model_config_file"):
        flags.add_argument(flag)
    options, _ = flags.parse_known_args()
    config = model_server_config_pb2.ModelServerConfig()
    text_format.Parse(Path(options.model_config_file).read_text(), config)
    BASES.update({model.name: Path(model.base_path) for model in config.model_config_list.config})
    server = grpc.server(ThreadPoolExecutor(2))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Grpc(), server)
    server.add_insecure_port(f"127.0.0.1:{options.port}")
    server.start()
    ThreadingHTTPServer(("127.0.0.1", int(options.rest_api_port)), Rest).serve_forever()
