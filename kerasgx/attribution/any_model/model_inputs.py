"""The arrays that a user gives for any Keras model, matched by name to what it declares."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from kerasgx.attribution.any_model import given_values as given
from kerasgx.attribution.any_model.given_values import Place
from kerasgx.attribution.integral.paths import Arrays

ArrayStructure = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike] | Iterable[object]
"""What a Keras model's `predict` takes: arrays, a DataFrame or a data set."""
Keys = str | int | Iterable[str | int]
"""Names or positions of inputs."""
_MADE_UP = re.compile(r"(keras_tensor|input_layer)(_\d+)?|\d+")


class Slot(NamedTuple):
    """One of a model's inputs."""

    name: str
    shape: tuple[int | None, ...] | None = None
    """The shape that the model declares. A subclassed model declares none."""
    dtype: str | None = None


@dataclass(frozen=True)
class ModelInputs:
    """A model's inputs as a flat list of arrays, in the model's own order, types and ranks."""

    arrays: Arrays
    slots: list[Slot]
    structure: Any
    """How the model takes its inputs, with a `Place` for each."""
    given_structure: Any
    """How the user gave the inputs, with a `Place` for each."""
    given_shapes: list[tuple[int, ...]]
    columns: list[Any] | None = None
    """The names of the columns, if the only input was given as a DataFrame or a Series."""
    is_single: bool = False
    """Whether the user gave one example, with no axis of examples."""

    @classmethod
    def read(
        cls,
        model: keras.Model,
        inputs: Any,
        argument: str = "inputs",
        *,
        allow_single: bool = False,
        by_rows: bool = True,
    ) -> ModelInputs:
        """Checks a user's inputs. Without `by_rows` their lengths may differ, as a graph's do."""
        inputs = given.gathered(inputs, argument)
        slots, structure, inputs = _slots_of(model, inputs, allow_single)
        values, given_structure = matched(slots, structure, inputs, argument)
        # An optional input that is None is passed on as that, and is otherwise as if not there.
        if len(kept := [i for i, x in enumerate(values) if x is not None]) < len(values) and kept:
            places = [Place(kept.index(i)) if i in kept else None for i in range(len(values))]
            structure, given_structure = (
                given.filled(x, places) for x in (structure, given_structure)
            )
            slots, values = [slots[i] for i in kept], [values[i] for i in kept]
        labels = [
            f"`{argument}`" if len(slots) == 1 else f"`{argument}[{x.name!r}]`" for x in slots
        ]
        arrays = list(map(given.as_array, values, labels, strict=True))
        is_single = allow_single and all(map(_lacks_rows, arrays, slots, strict=True))
        table_rank = 1 if is_single else 2
        is_table = len(slots) == 1 and hasattr(values[0], "keys") and arrays[0].ndim == table_rank
        checked = [
            _checked(array[None] if is_single else array, label, slot, model, by_rows)
            for array, label, slot in zip(arrays, labels, slots, strict=True)
        ]
        for array, label in zip(checked, labels, strict=True):
            if by_rows and len(array) != len(checked[0]):
                raise ValueError(
                    f"{label} must have one row for each example. Received: shape {array.shape}"
                )
        columns = list(values[0].keys()) if is_table else None
        shapes = [array.shape for array in arrays]
        return cls(checked, slots, structure, given_structure, shapes, columns, is_single)

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def names(self) -> list[str]:
        return [slot.name for slot in self.slots]

    @property
    def labels(self) -> list[str]:
        """The names as a reader sees them. Those that Keras made up say nothing."""
        return [
            (f"input {position}" if len(self.slots) > 1 else "x")
            if _MADE_UP.fullmatch(name)
            else name
            for position, name in enumerate(self.names)
        ]

    def specs(self) -> list[tf.TensorSpec]:
        """A spec for each input. The axis of examples is free, as are those declared to be."""
        specs = []
        for array, slot in zip(self.arrays, self.slots, strict=True):
            sizes = zip((slot.shape or array.shape)[1:], array.shape[1:], strict=True)
            shape = [None if declared is None else actual for declared, actual in sizes]
            dtype = "string" if array.dtype == object else array.dtype
            specs.append(tf.TensorSpec([None, *shape], dtype))
        return specs

    def for_model(self, values: Sequence[Any]) -> Any:
        """One value an input, in the structure that the model takes."""
        return given.filled(self.structure, values)

    def for_user(self, values: Sequence[Any]) -> Any:
        """One array an input, in the structure and shapes that the user gave."""
        shaped = [
            value.reshape(shape)
            if np.shape(value) == array.shape and array.dtype != object
            else value
            for value, array, shape in zip(values, self.arrays, self.given_shapes, strict=True)
        ]
        return given.filled(self.given_structure, shaped)

    def copied(self) -> ModelInputs:
        """A copy for explanations to keep, because the user may go on to change the arrays."""
        return replace(self, arrays=[array.copy() for array in self.arrays])

    def of_rows(self, rows: Any) -> ModelInputs:
        return replace(self, arrays=[array[rows] for array in self.arrays])

    def held(self, fixed: Keys = ()) -> frozenset[int]:
        """The positions of the inputs that `fixed` names, and of those that are called masks."""
        known: dict[Any, int] = {key: i for i, name in enumerate(self.names) for key in (i, name)}
        listed = [fixed] if isinstance(fixed, str | int) else list(fixed)
        if unknown := [key for key in listed if key not in known]:
            raise ValueError(
                f"`fixed` must hold positions or names of the inputs {self.names}. "
                f"Received: {unknown}"
            )
        masks = [name for name in self.names if name.lower().rpartition("_")[2] == "mask"]
        return frozenset(known[key] for key in [*listed, *masks])


def declared_inputs(model: keras.Model) -> Any:
    """A Sequential or Functional model's `KerasTensor`s, in their structure; or None."""
    tensors = getattr(model, "inputs", None)
    if tensors is None:
        return None
    if preprocesses_images(model) and len(tensors) == 1:
        return keras.KerasTensor((None, None, None, tensors[0].shape[-1]), name=tensors[0].name)
    return tensors[0] if isinstance(model, keras.Sequential) else model.input


def preprocesses_images(model: keras.Model) -> bool:
    """Whether it is a KerasHub model whose `predict`, unlike a call, resizes and scales images."""
    preprocessor = getattr(model, "preprocessor", None)
    return hasattr(model, "preprocess_samples") and bool(
        getattr(preprocessor, "image_converter", None)
    )


def by_name(values: Any) -> dict[str, Any] | None:
    """The values of a dict, DataFrame or Series by name. Nested names are joined with dots."""
    if not hasattr(values, "keys"):
        return None
    return {".".join(map(str, path)): leaf for path, leaf in given.leaves(dict(values))}


def matched(slots: list[Slot], structure: Any, values: Any, argument: str) -> tuple[list[Any], Any]:
    """The value for each input, and the structure that they came in."""
    names, named = [slot.name for slot in slots], by_name(values)
    if len(slots) == 1 and given.is_one_array(values) and names[0] not in (named or ()):
        return [values], Place(0)
    if named is not None:
        if missing := [name for name in names if name not in named]:
            raise ValueError(
                f"`{argument}` must have the model's inputs {names}, and lacks {missing}. "
                f"Received: {list(named)}"
            )
        places = {name: Place(names.index(name)) for name in named if name in names}
        return [named[name] for name in names], structure if isinstance(structure, dict) else places
    if isinstance(values, list | tuple) and len(slots) == 1 < len(values):
        return [values], Place(0)
    # Keras gives a list to a dict of inputs in the order of their names.
    order = [place.position for place in keras.tree.flatten(structure)]
    is_flat = isinstance(values, list | tuple) and len(values) == len(slots)
    listed = list(values) if is_flat else [leaf for _, leaf in given.leaves(values)]
    if len(listed) != len(slots):
        raise ValueError(
            f"`{argument}` must hold one array for each of the model's inputs {names}. "
            f"Received: {len(listed)} values"
        )
    came_in = given.filled(
        given.numbered([None] * len(slots) if is_flat else values), [Place(i) for i in order]
    )
    return [listed[order.index(i)] for i in range(len(slots))], came_in


def _slots_of(model: keras.Model, inputs: Any, allow_single: bool) -> tuple[list[Slot], Any, Any]:
    """The model's inputs and their structure. If it declares none, they are as given."""
    declared = declared_inputs(model)
    if declared is None:
        is_table = given.is_pandas(inputs, "DataFrame") or (
            allow_single and given.is_pandas(inputs, "Series")
        )
        if is_table and _takes_columns(model, inputs):
            inputs = dict(inputs)
        found = given.leaves(inputs)
        slots = [Slot(".".join(map(str, path or [0]))) for path, _ in found]
        return slots, given.numbered(inputs), inputs
    slots = [
        Slot(
            ".".join(map(str, path)) if any(isinstance(key, str) for key in path) else x.name,
            tuple(x.shape),
            x.dtype,
        )
        for path, x in given.leaves(declared)
    ]
    return slots, given.numbered(declared), inputs


def _takes_columns(model: keras.Model, table: Any) -> bool:
    """Whether a model that declares no inputs was built on a dict."""
    shapes = (model.get_build_config() or {}).values()
    return any(isinstance(x, dict) and not x.keys().isdisjoint(table.keys()) for x in shapes)


def _lacks_rows(array: np.ndarray, slot: Slot) -> bool:
    if array.ndim == 0 or slot.shape is None:
        return array.ndim == 0
    shape = slot.shape[1:]
    # A vector for an input of one value is a column, and so is a stack of grey images.
    is_column = shape[-1:] == (1,) and (array.ndim == 1 or array.shape[-1] != 1)
    return array.ndim == len(shape) and not is_column


def converted(array: np.ndarray, label: str, dtype: Any) -> np.ndarray:
    """`array` in an input's type, which for strings is `object`."""
    if (array.dtype == object) != (dtype == object) or array.dtype.kind not in "biufO":  # noqa: E721
        kind = "strings" if dtype == object else "numbers"  # noqa: E721
        raise TypeError(f"{label} must hold {kind}. Received: dtype {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{label} must be finite. Received: {array[tuple(where)]} at {where}")
    result = array.astype(dtype, copy=False)
    if result is not array and result.dtype.kind in "iu" and (abs(result - array * 1.0) >= 1).any():
        raise ValueError(f"{label} must fit {dtype}. Received: {array.min()} to {array.max()}")
    return result


def _checked(
    array: np.ndarray, label: str, slot: Slot, model: keras.Model, by_rows: bool
) -> np.ndarray:
    if by_rows and (array.ndim == 0 or len(array) == 0):
        raise ValueError(
            f"{label} must have one row for each example. Received: shape {array.shape}"
        )
    if slot.shape is None:
        return converted(
            array, label, model.variable_dtype if array.dtype.kind == "f" else array.dtype
        )
    shape, given_shape = (None, *slot.shape[1:])[: len(slot.shape)], array.shape
    # As Keras does, add or drop a last axis of size 1.
    if array.ndim == len(shape) - 1 and shape[-1] == 1:
        array = array[..., None]
    elif array.ndim == len(shape) + 1 and array.shape[-1] == 1:
        array = array[..., 0]
    # A Sequential model that was built by a call has that call's sizes, and takes others too.
    sizes = [None] * len(shape) if isinstance(model, keras.Sequential) else shape
    if len(shape) != array.ndim or any(
        size not in (None, actual) for size, actual in zip(sizes, array.shape, strict=True)
    ):
        raise ValueError(f"{label} must have shape {shape}. Received: {given_shape}")
    dtype = slot.dtype
    return converted(array, label, np.dtype(object if dtype == "string" else dtype))
