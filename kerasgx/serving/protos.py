"""The few messages of TF Serving that a client and a warm-up file need.

Its own package of them imports all of TensorFlow. The tests hold these to that package.
"""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from kerasgx.schema import Arrays

# The number and type of each field. A list repeats. A map travels as a list of its entries.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Dim": {"size": (1, "int64")},
    "Shape": {"dim": (2, ["Dim"])},
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, ["float"]),
        "double_val": (6, ["double"]),
        "int_val": (7, ["int32"]),
        "string_val": (8, ["bytes"]),
        "int64_val": (10, ["int64"]),
        "bool_val": (11, ["bool"]),
    },
    "Entry": {"key": (1, "string"), "value": (2, "Tensor")},
    "Version": {"value": (1, "int64")},
    "ModelSpec": {"name": (1, "string"), "version": (2, "Version"), "signature": (3, "string")},
    "PredictRequest": {"model_spec": (1, "ModelSpec"), "inputs": (2, ["Entry"])},
    "PredictResponse": {"outputs": (1, ["Entry"])},
    "PredictLog": {"request": (1, "PredictRequest")},
    "PredictionLog": {"predict_log": (6, "PredictLog")},
}
_DTYPES = {
    **{1: "float32", 2: "float64", 3: "int32", 4: "uint8", 5: "int16", 6: "int8", 7: "object"},
    **{9: "int64", 10: "bool", 17: "uint16", 19: "float16", 22: "uint32", 23: "uint64"},
}
_CODES = {name: code for code, name in _DTYPES.items()}
_LISTS = ("float_val", "double_val", "int_val", "int64_val", "bool_val")


@cache
def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="kerasgx.proto", syntax="proto3")
    types = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for key, (number, kind) in fields.items():
            field = message.field.add(name=key, number=number, label=types.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, [kind] = types.LABEL_REPEATED, kind
            if kind in _MESSAGES:
                field.type, field.type_name = types.TYPE_MESSAGE, kind
            else:
                field.type = getattr(types, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


def decoded(array: np.ndarray) -> np.ndarray:
    """The array with TensorFlow's byte strings as `str`. An array of numbers is left as it is."""
    return np.vectorize(bytes.decode, [object])(array) if array.dtype == object else array


def predict_request(model: str, signature: str, inputs: Arrays, version: int | None = None) -> Any:
    """The `PredictRequest` message for one call of a signature."""
    request = _classes()["PredictRequest"](model_spec={"name": model, "signature": signature})
    if version is not None:
        request.model_spec.version.value = version
    for name, array in inputs.items():
        tensor = request.inputs.add(key=name).value
        tensor.dtype = _CODES[array.dtype.name]
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        if array.dtype == object:
            tensor.string_val.extend(x.encode() if isinstance(x, str) else x for x in array.flat)
        else:
            tensor.tensor_content = array.tobytes()
    return request


def prediction_log(model: str, signature: str, inputs: Arrays) -> bytes:
    """One record of a warm-up file."""
    request = predict_request(model, signature, inputs)
    return bytes(_classes()["PredictionLog"](predict_log={"request": request}).SerializeToString())


def outputs_of(response: bytes) -> Arrays:
    """The tensors of a `PredictResponse`, which come as lists of values or as raw bytes."""
    outputs = {}
    for entry in _classes()["PredictResponse"].FromString(response).outputs:
        tensor, dtype = entry.value, _DTYPES[entry.value.dtype]
        if tensor.tensor_content:
            values = np.frombuffer(tensor.tensor_content, dtype)
        else:
            lists = (getattr(tensor, name) for name in _LISTS)
            values = np.array(list(next(filter(None, lists), tensor.string_val)), dtype)
        outputs[entry.key] = decoded(values.reshape([x.size for x in tensor.tensor_shape.dim]))
    return outputs
