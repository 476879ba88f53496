"""The arrays that a user gives for any Keras model, checked against what it declares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from kerasgx.attribution.integral.path_integral import Arrays

ArrayStructure = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
"""An array, or a list or dict of arrays, as a Keras model takes them."""


@dataclass(frozen=True)
class ModelInputs:
    """A model's inputs as a flat list of arrays, and the structure that they came in."""

    structure: Any
    arrays: Arrays
    names: list[str]
    shapes: list[tuple[int | None, ...]]
    """As the model declares them, or else as given; the batch axis is free."""

    @classmethod
    def read(cls, model: keras.Model, inputs: Any, argument: str = "inputs") -> "ModelInputs":
        inputs = _lists_to_arrays(inputs)
        leaves = keras.tree.flatten_with_path(inputs)
        declared = _declared(model, inputs, len(leaves), argument)
        arrays: Arrays = []
        names, shapes = [], []
        for (path, value), tensor in zip(leaves, declared, strict=True):
            name = f"`{argument}" + "".join(f"[{key!r}]" for key in path) + "`"
            array = _checked(np.asarray(value), name, tensor, model.variable_dtype)
            if arrays and len(array) != len(arrays[0]):
                raise ValueError(
                    f"{name} must have one row for each example. Received: shape {array.shape}"
                )
            arrays.append(array)
            keyed = tensor is None or (path and isinstance(path[-1], str))
            names.append(str(path[-1] if path else 0) if keyed else tensor.name)
            shapes.append((None, *(array if tensor is None else tensor).shape[1:]))
        return cls(keras.tree.map_structure(lambda _: 0, inputs), arrays, names, shapes)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def specs(self) -> list[tf.TensorSpec]:
        dtypes = ["string" if array.dtype == object else array.dtype for array in self.arrays]
        return list(map(tf.TensorSpec, self.shapes, dtypes))

    def pack(self, values: list[Any]) -> Any:
        """One value an input, in the structure of the inputs."""
        return (
            values[0]
            if self.structure == 0
            else keras.tree.pack_sequence_as(self.structure, values)
        )

    def positions(self, wanted: str | int | Iterable[str | int]) -> frozenset[int]:
        """Of the inputs with these names or positions."""
        known: dict[Any, int] = {key: i for i, name in enumerate(self.names) for key in (i, name)}
        listed = [wanted] if isinstance(wanted, str | int) else list(wanted)
        if unknown := [key for key in listed if key not in known]:
            raise ValueError(
                f"`fixed` must hold positions or names of the inputs {self.names}. "
                f"Received: {unknown}"
            )
        return frozenset(known[key] for key in listed)

    def like(self, baseline: Any) -> Arrays:
        """`baseline` in the shapes of the inputs."""
        values = keras.tree.flatten(baseline)
        if np.isscalar(baseline):
            values *= len(self.arrays)
        elif len(self.arrays) == 1:
            values = keras.tree.flatten(_lists_to_arrays(baseline))
        try:
            arrays = [
                np.broadcast_to(np.asarray(value, array.dtype), array.shape)
                for value, array in zip(values, self.arrays, strict=True)
            ]
        except ValueError as error:
            raise ValueError(
                f"`baseline` must broadcast to the shapes {[a.shape for a in self.arrays]}. "
                f"Received: shapes {[np.shape(value) for value in values]}"
            ) from error
        if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
            raise ValueError("`baseline` must be finite. Received: NaN or infinity")
        return arrays


def _lists_to_arrays(values: Any) -> Any:
    """Nested lists of plain values are one array, not a structure of many inputs."""
    if isinstance(values, dict):
        return {name: _lists_to_arrays(value) for name, value in values.items()}
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    return np.asarray(values) if all(map(np.isscalar, keras.tree.flatten(values))) else values


def _declared(model: keras.Model, inputs: Any, count: int, argument: str) -> list[Any]:
    """A Sequential or Functional model's inputs, in the order of the flattened `inputs`."""
    declared = getattr(model, "inputs", None)
    if declared is None:
        return [None] * count
    names = [tensor.name for tensor in declared]
    if len(declared) != count:
        raise ValueError(
            f"`{argument}` must hold one array for each of the model's inputs {names}. "
            f"Received: {count} values"
        )
    if isinstance(inputs, dict) and sorted(inputs) == sorted(names):
        return sorted(declared, key=lambda tensor: tensor.name)
    return list(declared)


def _checked(array: np.ndarray, name: str, declared: Any, float_dtype: str) -> np.ndarray:
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(
            f"{name} must have one row for each example. Received: shape {array.shape}"
        )
    is_text = array.dtype.kind in "USO" and all(isinstance(x, str | bytes) for x in array.flat)
    wants_text = is_text if declared is None else declared.dtype == "string"
    if is_text != wants_text or not (is_text or array.dtype.kind in "biuf"):
        kind = "strings" if wants_text else "numbers"
        raise TypeError(f"{name} must hold {kind}. Received: dtype {array.dtype}")
    if not is_text and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} must be finite. Received: {array[tuple(where)]} at {where}")
    dtype: Any = float_dtype if array.dtype.kind == "f" else array.dtype
    if declared is not None:
        dtype, shape = declared.dtype, (None, *declared.shape[1:])
        if shape == (None, 1) and array.ndim == 1 and is_text:
            array = array[:, None]
        if len(shape) != array.ndim or any(
            size not in (None, given) for size, given in zip(shape, array.shape, strict=True)
        ):
            raise ValueError(f"{name} must have shape {shape}. Received: {array.shape}")
    return array.astype(object if is_text else dtype, copy=False)
