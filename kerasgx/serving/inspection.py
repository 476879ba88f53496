"""Checks of a finished export, as the stock server will meet it."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from kerasgx.layers.internals import load_into_session
from kerasgx.serving.transports import Arrays, decoded, refusal

_UNSERVABLE = {
    ".*PyFunc.*": "runs Python (tf.py_function or tf.numpy_function), and the server has none",
    "_?Xla.*": "needs XLA (jit_compile=True inside it), which the server has switched off",
    "CudnnRNN.*": "has a cuDNN kernel for a GPU. Export it with CUDA_VISIBLE_DEVICES set to ''",
}


def check_operations(folder: Path) -> None:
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
    """A transport straight into an export, loaded as the server loads it."""

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with self._session.graph.as_default():
            meta = load_into_session(self._session, str(folder))
        self._signatures = meta.signature_def

    def call(self, signature: str, inputs: Arrays) -> Arrays:
        own = self._signatures[signature]
        feeds = {own.inputs[name].name: array for name, array in inputs.items()}
        try:
            outputs = self._session.run({name: x.name for name, x in own.outputs.items()}, feeds)
        except tf.errors.InvalidArgumentError as error:
            raise refusal(error.message) from error
        return {name: decoded(np.asarray(array)) for name, array in outputs.items()}

    def close(self) -> None:
        self._session.close()
