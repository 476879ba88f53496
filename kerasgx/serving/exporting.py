"""`gx.serving.export`."""

import json
import tempfile
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.taps import layers_in
from kerasgx.files import PathLike
from kerasgx.models.classifier import Classifier
from kerasgx.models.string_ids import StringIds
from kerasgx.serving import keras_signatures
from kerasgx.serving.client import PROTOCOL, Client
from kerasgx.serving.companions import write_companions
from kerasgx.serving.formats import FORMATS, Arrays
from kerasgx.serving.graph_signatures import graph_signatures
from kerasgx.serving.guards import PER_ROW, Limits, Request, Signature, well_formed
from kerasgx.serving.inspection import InSession, check_operations
from kerasgx.serving.row_signatures import table_signatures, text_signatures
from kerasgx.serving.samples import made_up_inputs

_SIGNATURES = {
    "text": text_signatures,
    "table": table_signatures,
    "node": graph_signatures,
    "graph": graph_signatures,
}


def export(
    model: keras.Model,
    base: PathLike,
    *,
    example: Any = None,
    max_tokens: int = 5_000,
    max_values: int = 2**24,
    max_steps: int = 512,
) -> Path:
    """Writes the next version below `base` for TF Serving, checks it, and returns its folder.

    Args:
        model: One from `gx.models`, or any Keras model.
        example: A few inputs, as `predict` takes them. They check the export, and are written into
            it as the sample and warm-up requests. By default they are made up, which a subclassed
            model of your own does not allow.
        max_tokens, max_values, max_steps: The most tokens in a text, values in a request and
            integration steps that the server will take on.
    """
    if not model.built:
        raise ValueError("`model` must be built: train it, or load its weights, first.")
    limits = Limits(max_tokens, max_values, max_steps)
    description = _describe(model) if isinstance(model, Classifier) else {"kind": "keras"}
    prepare = _prepare_keras if description["kind"] == "keras" else _prepare_zoo
    signatures, sample, compare = prepare(model, description, example, limits)
    text = json.dumps(
        description | {"protocol": PROTOCOL, "limits": asdict(limits)}, ensure_ascii=False
    )
    signatures["describe"] = Signature(
        {"row": PER_ROW}, lambda request: {"description": tf.fill(tf.shape(request["row"]), text)}
    )
    zeros = np.zeros(len(next(iter(sample.values()))), np.int32)
    sample |= {
        "row": zeros,
        "node": sample.get("node", zeros),
        "target": zeros - 1,
        "max_steps": zeros + 8,
    }
    samples = {name: {key: sample[key] for key in own.spec} for name, own in signatures.items()}

    base = Path(base)
    base.mkdir(parents=True, exist_ok=True)
    # The server passes over folders whose names are not numbers.
    with tempfile.TemporaryDirectory(dir=base, prefix=".kerasgx-") as temporary:
        draft = Path(temporary, "export")
        root, traced = _traced(model, signatures, limits)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(root, str(draft), traced, options)
            write_companions(draft, base, samples, text)
        except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:
            # TensorFlow's names for a full disk and a file that is too large.
            cause = error.message.rpartition("; ")[2].partition(" [")[0].strip()
            raise OSError(f"{cause}: {base.absolute()}") from error
        check_operations(draft)
        with closing(InSession(draft)) as session:
            for name, request in samples.items():
                session.call(name, request)
            for served, own in compare(session):
                _check_equal(served, own, model.compute_dtype)
        return _publish(draft, base)


def _describe(model: Any) -> dict[str, Any]:
    """What a client must know of a model from the zoo."""
    if model.kind == "text":
        return {"kind": "text", "reader": model.reader.get_config()}
    if model.kind == "table":
        return {"kind": "table", "columns": [asdict(column) for column in model.columns]}
    graph = {name: getattr(model.architecture, name) for name in ("rounds", "hops", "self_loops")}
    return {"kind": model.kind, "graph": graph | {"num_features": model.scaling.num_features}}


Prepared = tuple[dict[str, Signature], Arrays, Callable[[InSession], Any]]
"""(signatures, a request, a function that gives pairs of served and local outputs)."""


def _prepare_zoo(model: Any, description: dict[str, Any], example: Any, limits: Limits) -> Prepared:
    kind = description["kind"]
    signatures = _SIGNATURES[kind](model, limits)
    description |= {
        "class_names": model.class_names,
        "inputs": list(signatures["serving_default"].spec),
    }
    example = made_up_inputs(model) if example is None else example
    parser = model.reader.parser if kind == "text" else None
    form = FORMATS[kind](description, parser)
    _, sample = next(form.batches(form.read(example, None, focused=False)[0], 8))

    def compare(session: InSession) -> Any:
        both = Client(session, parser=parser).predict(example), model.predict(example)
        return zip(*map(keras.tree.flatten, both), strict=True)

    return signatures, sample, compare


def _prepare_keras(
    model: Any, description: dict[str, Any], example: Any, limits: Limits
) -> Prepared:
    example = keras_signatures.made_up_example(model) if example is None else example
    inputs = ModelInputs.read(model, example, "example")
    sample = keras_signatures.sample_request(inputs)

    def compare(session: InSession) -> Any:
        served = session.call("serving_default", keras_signatures.sample_request(inputs))
        outputs = model(inputs.pack([tf.constant(x) for x in inputs.arrays]), training=False)
        return ((served[name], x) for name, x in keras_signatures.named_outputs(outputs).items())

    return keras_signatures.keras_signatures(model, inputs, limits), sample, compare


def _traced(
    model: Any, signatures: dict[str, Signature], limits: Limits
) -> tuple[tf.Module, dict[str, Any]]:
    """(what to save, its signatures)."""
    export_id = uuid.uuid4().hex[:12]

    def trace(signature: Signature) -> Any:
        def function(request: Request) -> Request:
            outputs = signature.function(well_formed(request, limits))
            # It lets a client notice a new version. With it there are also always two outputs, and
            # REST drops the name of a lone one.
            rows = tf.shape(next(iter(request.values())))[:1]
            return outputs | {"export_id": tf.fill(rows, export_id)}

        spec = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in signature.spec.items()}
        return tf.function(function, [spec], autograph=False).get_concrete_function()

    traced = {name: trace(signature) for name, signature in signatures.items()}
    # Only what the signatures use: no optimizer, and none of Keras's own functions.
    root = tf.Module()
    root.weights = list({id(v): v for one in traced.values() for v in one.variables}.values())
    root.tables = _lookup_tables(model)
    return root, traced


def _lookup_tables(model: keras.Model) -> list[Any]:
    tables = []
    for layer in (model, *layers_in(model)):
        for value in vars(layer).values():
            for held in value if isinstance(value, tuple | list) else [value]:
                table = held.table if isinstance(held, StringIds) and held.strings else held
                if isinstance(table, tf.saved_model.experimental.TrackableResource):
                    tables.append(table)
    return tables


def _check_equal(served: np.ndarray, own: Any, dtype: str) -> None:
    tolerance = 1e-2 if dtype in ("float16", "bfloat16") else 1e-4
    if served.dtype != object and not np.allclose(served, own, tolerance, tolerance):
        raise ValueError(
            f"The export's outputs differ from the model's by {np.abs(served - own).max():.2g}. "
            "Does the model draw random numbers outside training?"
        )


def _publish(draft: Path, base: Path) -> Path:
    while True:
        taken = [int(child.name) for child in base.iterdir() if child.name.isdecimal()]
        folder = base / str(max(taken, default=0) + 1)
        try:
            return draft.rename(folder)
        except OSError:
            # Another export took the number first; a folder with files in it is never replaced.
            if not folder.exists():
                raise
