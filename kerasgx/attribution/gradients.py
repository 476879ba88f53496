"""Integrated gradients (Sundararajan et al., 2017) for any Keras model."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np

from kerasgx.attribution.keras_model import DifferentiableModel, declared_inputs
from kerasgx.attribution.path_integral import MAX_STEPS, Arrays, Attributions, Quadrature

_TRACED: WeakKeyDictionary[keras.Model, dict[Any, DifferentiableModel]] = WeakKeyDictionary()


def integrated_gradients(
    model: keras.Model,
    inputs: Any,
    target: Any = None,
    baseline: Any = None,
    tolerance: float = 0.01,
    *,
    steps: int | None = None,
    max_steps: int = MAX_STEPS,
    chunk_size: int | None = None,
) -> Attributions:
    """Shares `f(inputs) - f(baseline)` out among the input values, where `f` is the model's output.

    Ids that go straight into an `Embedding` get one score each. Inputs that no gradient reaches,
    such as masks, edges and adjacency matrices, stay as they are and get zeros.

    Args:
        model: A Keras model with one output, `(batch,)` or `(batch, classes)`.
        inputs: An array, or a list or dict of arrays, with one example a row.
        target: A class index, or one for each example; by default the predicted class. One
            sigmoid unit `p` counts as two classes, `1 - p` and `p`.
        baseline: Values in the structure of `inputs` that broadcast to them. By default zeros,
            and for ids a zero embedding.
        tolerance: Steps are doubled, example by example, until the completeness gap is at most
            `tolerance * |delta| + 1e-4`.
        steps: A fixed number of Gauss-Legendre steps instead.
        max_steps: Where doubling stops. An example that still misses is not `converged`.
        chunk_size: Path points in one batch; by default set from the size of an example.
    """
    quadrature = Quadrature(tolerance, steps, max_steps, chunk_size)
    inputs = _lists_to_arrays(inputs)
    arrays = _read_inputs(model, inputs)
    if not model.built:
        raise ValueError("`model` must be built: train it, or load its weights, first.")
    key = (
        str(keras.tree.map_structure(lambda _: 0, inputs)),
        tuple((array.dtype, array.ndim) for array in arrays),
        tuple(id(layer) for layer in model.layers),
    )
    traced = _TRACED.setdefault(model, {})
    if key not in traced:
        traced[key] = DifferentiableModel(model, inputs, arrays)
    function = traced[key]

    moving, fixed = function.split(arrays)
    if baseline is None:
        baselines = [np.broadcast_to(x.dtype.type(0), x.shape) for x in moving]
    else:
        baselines, _ = function.split(_read_baseline(baseline, arrays))
    result = function.integral(moving, baselines, fixed, _read_target(target, arrays), quadrature)

    scores = [np.zeros(array.shape, moving[0].dtype) for array in arrays]
    for position, part in zip(function.positions, result.attributions, strict=True):
        scores[position] += part.reshape(*arrays[position].shape, -1).sum(axis=-1)
    return replace(result, attributions=keras.tree.pack_sequence_as(inputs, scores))


def _lists_to_arrays(values: Any) -> Any:
    """Nested lists of plain numbers are one array, not a structure of many inputs."""
    if isinstance(values, dict):
        return {name: _lists_to_arrays(value) for name, value in values.items()}
    plain = all(np.isscalar(leaf) for leaf in keras.tree.flatten(values))
    return np.asarray(values) if plain else values


def _read_inputs(model: keras.Model, inputs: Any) -> Arrays:
    declared = declared_inputs(model, inputs)
    arrays: Arrays = []
    for position, (path, value) in enumerate(keras.tree.flatten_with_path(inputs)):
        name = "`inputs" + "".join(f"[{key!r}]" for key in path) + "`"
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"{name} must hold numbers. Received: dtype {array.dtype}")
        if not np.isfinite(array).all():
            where = np.argwhere(~np.isfinite(array))[0].tolist()
            raise ValueError(f"{name} must be finite. Received: {array[tuple(where)]} at {where}")
        if array.ndim == 0 or len(array) == 0 or (arrays and len(array) != len(arrays[0])):
            raise ValueError(
                f"{name} must have one row for each example. Received: shape {array.shape}"
            )
        if declared is None:
            dtype = model.variable_dtype if array.dtype.kind == "f" else array.dtype
        else:
            dtype, shape = declared[position].dtype, (None, *declared[position].shape[1:])
            if len(shape) != array.ndim or any(
                size not in (None, given) for size, given in zip(shape, array.shape, strict=True)
            ):
                raise ValueError(f"{name} must have shape {shape}. Received: {array.shape}")
        arrays.append(array.astype(dtype, copy=False))
    return arrays


def _read_baseline(baseline: Any, arrays: Arrays) -> Arrays:
    values = keras.tree.flatten(baseline)
    if np.isscalar(baseline):
        values *= len(arrays)
    elif len(arrays) == 1:
        values = keras.tree.flatten(_lists_to_arrays(baseline))
    try:
        baselines = [
            np.broadcast_to(np.asarray(value, array.dtype), array.shape)
            for value, array in zip(values, arrays, strict=True)
        ]
    except ValueError as error:
        raise ValueError(
            f"`baseline` must broadcast to the inputs' shapes {[a.shape for a in arrays]}. "
            f"Received: shapes {[np.shape(value) for value in values]}"
        ) from error
    if not all(np.isfinite(value).all() for value in baselines):
        raise ValueError("`baseline` must be finite. Received: NaN or infinity")
    return baselines


def _read_target(target: Any, arrays: Arrays) -> np.ndarray | None:
    if target is None:
        return None
    count, given = len(arrays[0]), np.asarray(target)
    if given.dtype.kind not in "iu" or given.shape not in ((), (count,)):
        raise ValueError(
            f"`target` must be one class index, or one for each of the {count} examples. "
            f"Received: target={target!r}"
        )
    return np.broadcast_to(given, (count,))
