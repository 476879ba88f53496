"""The files beside an exported model: warm-up requests, a sample, and how to serve it."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from kerasgx.serving.transports import Arrays

_README = """\
Serve the latest version:

    docker run --rm -p 127.0.0.1:8501:8501 -v {volume} -e MODEL_NAME={name} tensorflow/serving

Call it, from this folder:

    curl -d @sample_request.json http://127.0.0.1:8501/v1/models/{name}:predict

Signatures and their inputs:

{signatures}

assets.extra/kerasgx.json records the task, the limits, and the parser or columns.
A table's dates are sent as seconds since 1970, its times as seconds, and 5% as 0.05.
"""


def write_companions(
    folder: Path, base: Path, samples: Mapping[str, Arrays], description: str
) -> None:
    """`samples` holds a request for each signature."""
    name = re.sub("[^A-Za-z0-9_-]", "", base.resolve().name) or "model"
    extra = folder / "assets.extra"
    extra.mkdir()
    (extra / "kerasgx.json").write_text(description, "utf-8")
    with tf.io.TFRecordWriter(str(extra / "tf_serving_warmup_requests")) as records:
        for signature, request in samples.items():
            records.write(_prediction_log(name, signature, request))

    columns = {key: array.tolist() for key, array in samples["serving_default"].items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    sample = json.dumps({"instances": rows}, ensure_ascii=False)
    (folder / "sample_request.json").write_text(sample + "\n", "utf-8")
    readme = _README.format(
        name=name,
        volume=shlex.quote(f"{base.resolve()}:/models/{name}:ro"),
        signatures="\n".join(f"    {key}: {', '.join(own)}" for key, own in samples.items()),
    )
    (folder / "README.txt").write_text(readme, "utf-8")


def _prediction_log(model: str, signature: str, request: Arrays) -> bytes:
    """By the field numbers of TF Serving's protos, so that exporting needs no extra package."""
    spec = _field(1, model.encode()) + _field(3, signature.encode())
    inputs = (
        _field(2, _field(1, name.encode()) + _field(2, tf.make_tensor_proto(x).SerializeToString()))
        for name, x in request.items()
    )
    return _field(6, _field(1, _field(1, spec) + b"".join(inputs)))


def _field(number: int, content: bytes) -> bytes:
    """A `BytesValue` is one such field, with the number 1."""
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]
