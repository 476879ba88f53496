"""Whatever `predict` takes, as plain arrays in dicts and lists."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import keras
import numpy as np
import scipy.sparse
import tensorflow as tf

MAX_BATCHES = 10_000


@dataclass(frozen=True)
class Place:
    """Stands for an array in a structure of inputs."""

    position: int


def is_pandas(value: Any, kind: str) -> bool:
    """Whether it is a `DataFrame` or a `Series`. A user who has one has imported pandas."""
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def gathered(values: Any, argument: str) -> Any:
    """The inputs of all batches of a data set or generator. Anything else stays as it is."""
    if isinstance(values, keras.utils.PyDataset):
        values = map(values.__getitem__, range(values.num_batches or MAX_BATCHES + 1))
    elif not isinstance(values, tf.data.Dataset | Iterator):
        return values
    batches = [keras.utils.unpack_x_y_sample_weight(x)[0] for x in islice(values, MAX_BATCHES + 1)]
    if not 0 < len(batches) <= MAX_BATCHES:
        raise ValueError(
            f"`{argument}` must have from 1 to {MAX_BATCHES:,} batches. Does it repeat for ever?"
        )
    try:
        return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *batches)
    except ValueError as error:
        raise ValueError(
            f"`{argument}` must come in batches that are padded to one length. The cause: {error}"
        ) from None


def is_one_array(values: Any) -> bool:
    """Whether `values` is one array and not many inputs. Nested lists of plain values are one."""
    if isinstance(values, Mapping):
        return False
    if not isinstance(values, list | tuple):
        return True
    return all(np.isscalar(x) or (isinstance(x, list | tuple) and is_one_array(x)) for x in values)


def leaves(values: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each array in a structure, after the keys that lead to it."""
    if is_one_array(values):
        return [((), values)]
    parts = values.items() if isinstance(values, Mapping) else enumerate(values)
    return [((key, *path), leaf) for key, part in parts for path, leaf in leaves(part)]


def numbered(values: Any) -> Any:
    """The structure of `values`, with each array's position among its `leaves` in its place."""
    numbers = count()
    return rebuilt(values, lambda _: Place(next(numbers)))


def filled(structure: Any, values: Sequence[Any]) -> Any:
    """A `numbered` structure with these values in their places."""
    return rebuilt(structure, lambda place: None if place is None else values[place.position])


def rebuilt(values: Any, new: Callable[[Any], Any]) -> Any:
    """A copy of the structure of `values`, in its order, with `new(leaf)` for each array."""
    if isinstance(values, Mapping):
        return {key: rebuilt(part, new) for key, part in values.items()}
    if is_one_array(values):
        return new(values)
    parts = [rebuilt(part, new) for part in values]
    if hasattr(values, "_asdict"):
        return type(values)(*parts)
    return tuple(parts) if isinstance(values, tuple) else parts


def as_array(value: Any, name: str) -> np.ndarray:
    """`value` as a dense array of numbers, or of strings with the dtype `object`."""
    if isinstance(value, tf.RaggedTensor):
        raise ValueError(f"{name} must be padded to one length. Received: a ragged tensor")
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    try:
        array = value.toarray() if scipy.sparse.issparse(value) else np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be padded to one length. Its rows differ.") from None
    if array.dtype.kind not in "USO":
        return array
    is_text = [isinstance(x, str | bytes) for x in array.flat]
    if all(is_text):
        texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
        return np.array(texts, object).reshape(array.shape)
    try:
        if not any(is_text):
            return array.astype(float)
    except TypeError:
        pass
    where = is_text.index(False) if any(is_text) else 0
    raise TypeError(
        f"{name} must hold only numbers or only strings, and none may be missing. Received: "
        f"{array.flat[where]!r} at {list(map(int, np.unravel_index(where, array.shape)))}"
    )
