"""`gx.serving.export`."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gradients import chosen
from kerasgx.attribution.any_model.job import Job, ensure_built
from kerasgx.attribution.any_model.model_call import predicted
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, Keys, ModelInputs
from kerasgx.attribution.subjects.subject import refuse_options
from kerasgx.attribution.taps import layers_in
from kerasgx.encoders.string_ids import StringIds
from kerasgx.files import PathLike
from kerasgx.inputs import Inputs
from kerasgx.models import Model
from kerasgx.schema import Arrays
from kerasgx.serving import keras_signatures
from kerasgx.serving.client import Client
from kerasgx.serving.companions import write_companions
from kerasgx.serving.description import OWN_MODEL, PROTOCOL, Description
from kerasgx.serving.graph_signatures import graph_signatures
from kerasgx.serving.guards import PER_ROW, Limits, Request, Signature, checked, well_formed
from kerasgx.serving.inspection import InSession, check_operations
from kerasgx.serving.row_signatures import table_signatures, text_signatures

_DESCRIBED_CHARACTERS = 2**28
_SIGNATURES: dict[str, Callable[[Any, Limits], dict[str, Signature]]] = {
    "text": text_signatures,
    "table": table_signatures,
    "text-table": table_signatures,
    "node": graph_signatures,
    "link": graph_signatures,
    "graph": graph_signatures,
}


def export(
    model: keras.Model,
    base: PathLike,
    *,
    example: Inputs | ArrayStructure | None = None,
    baseline: ArrayStructure | None = None,
    background: ArrayStructure | None = None,
    output: str | int | None = None,
    fixed: Keys | None = None,
    max_tokens: int = 5_000,
    max_values: int = 2**24,
    max_steps: int = 512,
) -> Path:
    """Writes the next version below `base` for TF Serving, and checks it.

    Args:
        model: One from `gx.models`, or any Keras model.
        base: The folder that the server watches.
        example: A few inputs, as `predict` takes them. They check the export, and are written into
            it as the sample and warm-up requests. By default they are made up, which a subclassed
            model of your own does not allow.
        baseline, background, output, fixed: For explanations of a model of your own, as for
            `integrated_gradients`. They are built into the export.
        max_tokens, max_values, max_steps: The most tokens in a text, values in a request and
            integration steps that the server will take on.

    Returns:
        The new version's folder, which appears only when it is whole.

    Raises:
        ValueError: If the server could not run the model, or if the export answers differently.
        OSError: If the disk is full.

    Example:
        >>> gx.serving.export(wine_model, "models/wine").as_posix()
        'models/wine/1'
    """
    if not model.built and (example is None or isinstance(model, Model)):
        raise ValueError("`model` must be built: train it, or load its weights, first.")
    limits = Limits(max_tokens, max_values, max_steps)
    options = {"baseline": baseline, "background": background, "output": output, "fixed": fixed}
    options = {name: value for name, value in options.items() if value is not None}
    plan = _plan_for_zoo if isinstance(model, Model) else _plan_for_own
    description, signatures, sample, compare = plan(model, example, limits, options)
    text = json.dumps(
        description | {"protocol": PROTOCOL, "limits": asdict(limits)}, ensure_ascii=False
    )
    signatures["describe"] = Signature({"row": PER_ROW}, partial(_described, text))
    zeros = np.zeros(len(next(iter(sample.values()))), np.int32)
    sample |= {
        "row": zeros,
        "node": sample.get("node", zeros),
        "pair": sample["pairs"][:, 0] if "pairs" in sample else zeros,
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
        how = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(root, str(draft), traced, how)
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


def _described(text: str, request: Request) -> Request:
    """Each row gets a copy, which with a tokenizer in it has megabytes."""
    most = max(_DESCRIBED_CHARACTERS // len(text), 8)
    request = checked(request, (tf.size(request["row"]) <= most, f"Send at most {most} rows"))
    return {"description": tf.fill(tf.shape(request["row"]), text)}


class _Plan(NamedTuple):
    """What is to be exported, and how to check it."""

    description: dict[str, Any]
    signatures: dict[str, Signature]
    sample: Arrays
    compare: Callable[[InSession], Iterable[tuple[np.ndarray, Any]]]
    """Gives pairs of served and local outputs."""


def _plan_for_zoo(model: Model, example: Any, limits: Limits, options: dict[str, Any]) -> _Plan:
    refuse_options(options)
    schema = model.schema
    signatures = _SIGNATURES[schema.kind](model, limits)
    description = Description(schema, model.task, model.calibration.rule()).as_json()
    description["inputs"] = list(signatures["serving_default"].spec)
    example = schema.samples() if example is None else example
    _, sample = next(schema.requests(schema.read(schema.examples(example)[0]), 8))

    def compare(session: InSession) -> Iterable[tuple[np.ndarray, Any]]:
        client = Client(session, parser=getattr(schema, "loaded_parser", None))
        served = client.predict_rows(example)
        local = model.predict_rows(example)
        # In a large unit, rounding alone would be more than the tolerance.
        units = model.task.output_units
        return [(served / units, local / units)]

    return _Plan(description, signatures, sample, compare)


def _plan_for_own(
    model: keras.Model, example: Any, limits: Limits, options: dict[str, Any]
) -> _Plan:
    given = keras_signatures.made_up_example(model) if example is None else example
    inputs = ModelInputs.read(model, given, "example")
    ensure_built(model, inputs)
    if options and example is not None:
        Job(model, inputs, *chosen(model, inputs, **options)).verify()
    sample = keras_signatures.sample_request(inputs)

    def compare(session: InSession) -> Any:
        served = session.call("serving_default", keras_signatures.sample_request(inputs))
        outputs = predicted(model, inputs.for_model([tf.constant(x) for x in inputs.arrays]))
        return ((served[name], x) for name, x in keras_signatures.named_outputs(outputs).items())

    signatures = keras_signatures.keras_signatures(model, inputs, limits, options)
    return _Plan({"kind": OWN_MODEL}, signatures, sample, compare)


def _traced(
    model: Any, signatures: dict[str, Signature], limits: Limits
) -> tuple[tf.Module, dict[str, Any]]:
    """The object to save, and its traced signatures."""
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
