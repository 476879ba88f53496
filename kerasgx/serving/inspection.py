"""Checks of a finished export, as the stock server will meet it."""

import re
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasgx.layers.internals import load_into_session, unchecked_call
from kerasgx.schema import Arrays
from kerasgx.serving.errors import RefusedError, error_from
from kerasgx.serving.protos import decoded

_UNSERVABLE = {
    ".*PyFunc.*": "runs Python (tf.py_function or tf.numpy_function), and the server has none",
    "_?Xla.*": "needs XLA (jit_compile=True inside it), which the server has switched off",
    "CudnnRNN.*": "has a cuDNN kernel for a GPU. Export it with CUDA_VISIBLE_DEVICES set to ''",
}


def check_operations(folder: Path) -> None:
    """Refuses an export that has an operation which the stock TF Serving cannot run."""
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    used = {node.op for node in nodes}
    if any(
        "_XlaMustCompile" in x.attr and x.attr["_XlaMustCompile"].b for x in (*nodes, *functions)
    ):
        used.add("_XlaMustCompile")
    for pattern, reason in _UNSERVABLE.items():
        if found := sorted(name for name in used if re.fullmatch(pattern, name)):
            raise ValueError(f"TF Serving cannot run this model: it {reason}. Found: {found}")


class InSession:
    """A transport straight into an export, loaded and fed as the server does it.

    The server checks each input's name and type. It casts nothing, and checks no shape.
    """

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            meta = load_into_session(self._session, str(folder))
        self._signatures, self._calls = meta.signature_def, dict[str, Any]()

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        declared = self._signatures[signature]
        names, output_names = sorted(declared.inputs), sorted(declared.outputs)
        if sorted(inputs) != names:
            raise RefusedError(f"The inputs must be {names}")
        for name in names:
            if (dtype := tf.as_dtype(declared.inputs[name].dtype)) != inputs[name].dtype:
                raise RefusedError(f"{name} must be of the type {dtype.name}")
        if signature not in self._calls:
            feeds = [declared.inputs[name].name for name in names]
            fetches = [declared.outputs[name].name for name in output_names]
            self._calls[signature] = unchecked_call(self._session, feeds, fetches)
        try:
            outputs = self._calls[signature](*(inputs[name] for name in names))
        except tf.errors.InvalidArgumentError as error:
            raise error_from(error.message) from error
        return {name: decoded(x) for name, x in zip(output_names, outputs, strict=True)}

    def close(self) -> None:
        self._calls.clear()
        self._session.close()
