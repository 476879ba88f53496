"""Writes a model as a SavedModel for TF Serving, checks it, and gives it a version's number."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.model_inputs import ArrayStructure, Keys
from kerasgx.attribution.subjects.subject import refuse_options
from kerasgx.attribution.taps import layers_in
from kerasgx.encoders.string_ids import StringIds
from kerasgx.files import PathLike
from kerasgx.inputs import Inputs
from kerasgx.models import Model
from kerasgx.serving.companions import write_companions, write_readme
from kerasgx.serving.inspection import InSession, check_operations
from kerasgx.serving.plans import Plan, plan_for_own, plan_for_zoo, sample_for_zoo
from kerasgx.serving.signatures.guards import Limits


def export(
    model: keras.Model,
    base: PathLike,
    *,
    example: Inputs | ArrayStructure | None = None,
    baseline: ArrayStructure | None = None,
    background: ArrayStructure | None = None,
    output: str | int | None = None,
    fixed: Keys | None = None,
    max_tokens: int = Limits.max_tokens,
    max_values: int = Limits.max_values,
    max_steps: int = Limits.max_steps,
) -> Path:
    """Writes the next version below `base` for TF Serving, and checks it.

    Args:
        model: One from `gx.models`, or any Keras model.
        base: The folder that the server watches.
        example: A few inputs, as `predict` takes them. They check the export, and the first are
            written into it as the sample and warm-up requests. By default they are made up, which a
            subclassed model of your own does not allow.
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
    if isinstance(model, Model):
        refuse_options(options)
        plan, schema = plan_for_zoo(model, limits), model.schema
        sample, compare = sample_for_zoo(model, example)
    else:
        (plan, sample, compare), schema = plan_for_own(model, example, limits, options), None
    samples = plan.requests(sample)

    base = Path(base)
    base.mkdir(parents=True, exist_ok=True)
    # The server passes over folders whose names are not numbers.
    with tempfile.TemporaryDirectory(dir=base, prefix=".kerasgx-") as temporary:
        draft = Path(temporary, "export")
        root, traced = _traced(model, plan)
        how = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(root, str(draft), traced, how)
            write_companions(draft, base, plan, samples, schema)
        except (tf.errors.ResourceExhaustedError, tf.errors.OutOfRangeError) as error:
            # TensorFlow's names for a full disk and a file that is too large.
            cause = error.message.rpartition("; ")[2].partition(" [")[0].strip()
            raise OSError(f"{cause}: {base.absolute()}") from error
        check_operations(draft)
        with closing(InSession(draft)) as session:
            outputs = {name: list(session.call(name, one)) for name, one in samples.items()}
            for served, expected in compare(session):
                _check_equal(served, expected, model.compute_dtype)
        return _publish(draft, base, lambda to: write_readme(draft, to, plan, outputs, schema))


def _traced(model: Any, plan: Plan) -> tuple[tf.Module, dict[str, Any]]:
    """The object to save, and its traced signatures."""
    traced = {
        name: tf.function(plan.function(name), [one.spec], autograph=False).get_concrete_function()
        for name, one in plan.signatures.items()
    }
    # Only what the signatures use is saved: no optimizer, and none of Keras's own functions.
    root = tf.Module()
    root.weights = list({id(v): v for one in traced.values() for v in one.variables}.values())
    root.tables = [*_lookup_tables(model), *plan.signatures["serving_default"].tables]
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


def _check_equal(served: np.ndarray, expected: Any, dtype: str) -> None:
    tolerance = 1e-2 if dtype in ("float16", "bfloat16") else 1e-4
    if served.dtype != object and not np.allclose(served, expected, tolerance, tolerance):
        gap = np.abs(served - expected).max()
        raise ValueError(
            f"The export's outputs differ from the model's by {gap:.2g}. "
            "Does the model draw random numbers outside training?"
        )


def _publish(draft: Path, base: Path, finish: Callable[[Path], None]) -> Path:
    while True:
        taken = [int(child.name) for child in base.iterdir() if child.name.isdecimal()]
        folder = base / str(max(taken, default=0) + 1)
        finish(folder)
        try:
            return draft.rename(folder)
        except OSError:
            # Another export took the number first; a folder with files in it is never replaced.
            if not folder.exists():
                raise
