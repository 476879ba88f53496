"""What a user gives as a baseline or a background, matched by name to the inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model import given_values as given
from kerasgx.attribution.any_model.model_inputs import ModelInputs, by_name, converted, matched

_BLUR_WIDTH = 1 / 20


def channels_are_last(shape: Any) -> bool:
    """Whether images of this shape, which starts with the examples, end with their channels."""
    _, first, middle, last = shape
    if last not in (1, 3, 4) and (first == middle) != (middle == last):
        # A square image has its two equal sides next to each other.
        return bool(first == middle)
    return last in (1, 3, 4) or first not in (1, 3, 4)


def _blurred(images: tf.Tensor) -> list[tf.Tensor]:
    """The images, blurred by a Gaussian whose standard deviation is a twentieth of the side."""
    x = tf.cast(images, "float32")
    for axis in (1, 2) if x.shape.rank == 3 or channels_are_last(x.shape) else (2, 3):
        size = tf.cast(tf.shape(x)[axis], "float32")
        places = tf.range(size) / (_BLUR_WIDTH * size)
        shares = tf.nn.softmax(-((places[:, None] - places) ** 2) / 2)
        letters = "bijk"[: x.shape.rank]
        x = tf.einsum(
            f"z{letters[axis]},{letters}->{letters.replace(letters[axis], 'z')}", shares, x
        )
    return [tf.cast(x if images.dtype.is_floating else tf.round(x), images.dtype)]


def _black_and_white(images: tf.Tensor) -> list[tf.Tensor]:
    """A black and a white version of each image. Except for bytes, those are its own extremes."""
    axes = list(range(1, images.shape.rank))
    ends = [0, 255]
    if images.dtype != tf.uint8:
        ends = [extreme(images, axes, keepdims=True) for extreme in (tf.reduce_min, tf.reduce_max)]
    return [tf.zeros_like(images) + end for end in ends]


_FOR_IMAGES: dict[str, Callable[[tf.Tensor], list[tf.Tensor]]] = {
    "blur": _blurred,
    "black_and_white": _black_and_white,
}


@dataclass(frozen=True)
class Baseline:
    """Where the paths start, by the position of the input. Inputs not listed have the default."""

    values: dict[int, np.ndarray | str] = field(default_factory=dict)
    """By input: one row, a row an example, `each` shared rows, or an image baseline's name."""
    each: int = 1
    """How many paths an example has."""
    is_fill: bool = False
    """Whether it was given as one value for all inputs, which then means those that are scored."""
    is_background: bool = False

    @classmethod
    def read(
        cls,
        model: keras.Model,
        inputs: ModelInputs,
        baseline: Any,
        background: Any,
        held: frozenset[int],
    ) -> Baseline:
        """Checks a user's `baseline` or `background`. Values for `held` inputs are ignored."""
        if baseline is not None and background is not None:
            raise ValueError("Pass `baseline` or `background`, not both.")
        if background is not None:
            rows = _background(model, inputs, background)
            values = {i: array for i, array in enumerate(rows) if i not in held}
            return cls(dict(values), len(rows[0]), is_background=True)
        if baseline is None:
            return cls()
        found = {
            i: _like(value, inputs, i)
            for i, value in _by_input(inputs, baseline).items()
            if i not in held and value is not None
        }
        twice = any(isinstance(x, str) and x == "black_and_white" for x in found.values())
        return cls(found, 2 if twice else 1, is_fill=np.isscalar(baseline))

    def starts(self, inputs: list[Any], wanted: list[int]) -> list[Any]:
        """`Paths.starts` for the inputs at these positions, from arrays or in a graph."""
        starts = []
        for position in wanted:
            value, x = self.values[position], inputs[position]
            if isinstance(value, str):
                images = _FOR_IMAGES[value](tf.convert_to_tensor(x))
                paths = tf.stack((images * self.each)[: self.each], axis=1)
                found = tf.reshape(paths, tf.concat([[-1], tf.shape(x)[1:]], 0))
                starts.append(found.numpy() if tf.executing_eagerly() else found)
                continue
            if not self.is_background and len(value) > 1:
                value = value.repeat(self.each, axis=0)
            if isinstance(x, tf.Tensor):
                rows = tf.constant(value, x.dtype)
                found = tf.broadcast_to(rows, tf.concat([[len(value)], tf.shape(x)[1:]], 0))
                starts.append(tf.ensure_shape(found, x.shape))
            else:
                starts.append(np.broadcast_to(value, (len(value), *x.shape[1:])))
        return starts

    def of_rows(self, rows: np.ndarray) -> Baseline:
        """The baseline of some of the examples."""
        if not self.has_rows():
            return self
        values = self.values.items()
        kept = {i: x if isinstance(x, str) or len(x) == 1 else x[rows] for i, x in values}
        return replace(self, values=kept)

    def has_rows(self) -> bool:
        """Whether the baseline was given with a row for each example."""
        arrays = [x for x in self.values.values() if not isinstance(x, str)]
        return not self.is_background and any(len(x) > 1 for x in arrays)


def _background(model: keras.Model, inputs: ModelInputs, background: Any) -> list[np.ndarray]:
    rows = ModelInputs.read(model, _in_column_order(inputs, background), "background")
    if sorted(rows.names) != sorted(inputs.names):
        raise ValueError(
            f"`background` must have the inputs {inputs.names}. Received: {rows.names}"
        )
    arrays = [rows.arrays[rows.names.index(name)] for name in inputs.names]
    for name, array, x in zip(inputs.names, arrays, inputs.arrays, strict=True):
        if array.shape[1:] != x.shape[1:]:
            raise ValueError(
                f"`background` must have the shape of an example in {name!r}, {x.shape[1:]}. "
                f"Received: {array.shape[1:]}"
            )
    return [
        converted(a, "`background`", x.dtype) for a, x in zip(arrays, inputs.arrays, strict=True)
    ]


def _in_column_order(inputs: ModelInputs, values: Any) -> Any:
    """A DataFrame, Series or dict for a table that is one input, in the order of its columns."""
    if inputs.columns is None or not hasattr(values, "keys") or inputs.names[0] in values:
        return values
    if differing := set(inputs.columns) ^ set(values.keys()):
        raise ValueError(
            f"A baseline must have the columns {inputs.columns}. "
            f"It lacks, or adds, {sorted(map(str, differing))}."
        )
    return np.stack([np.asarray(values[column]) for column in inputs.columns], axis=-1)


def _by_input(inputs: ModelInputs, baseline: Any) -> dict[int, Any]:
    if np.isscalar(baseline):
        suited = [i for i, array in enumerate(inputs.arrays) if _suits(baseline, array)]
        if baseline in _FOR_IMAGES:
            # Beside images with channels, an input of three axes is more likely a series.
            suited = [i for i in suited if inputs.arrays[i].ndim == 4] or suited
        if not suited:
            raise ValueError(
                f"`baseline` must be values like the inputs' or, for images, one of "
                f"{list(_FOR_IMAGES)}. Received: {baseline!r}"
            )
        return dict.fromkeys(suited, baseline)
    baseline = _in_column_order(inputs, baseline)
    named = by_name(baseline)
    is_array = len(inputs.names) == 1 and given.is_one_array(baseline)
    if named is not None and not (is_array and inputs.names[0] not in named):
        # A table may have more columns than the model reads, but then it must have all of those.
        is_whole_table = given.is_one_array(baseline) and set(inputs.names) <= set(named)
        if not is_whole_table and (unknown := [key for key in named if key not in inputs.names]):
            raise ValueError(
                f"`baseline` may name only the model's inputs {inputs.names}. Received: {unknown}"
            )
        return {i: named[name] for i, name in enumerate(inputs.names) if name in named}
    is_dict = isinstance(inputs.structure, dict) and isinstance(inputs.given_structure, dict)
    if is_dict and inputs.names != sorted(inputs.names):
        raise ValueError(
            f"`baseline` must be a dict, because the inputs {inputs.names} have no clear order."
        )
    return dict(enumerate(matched(inputs.slots, inputs.structure, baseline, "baseline")[0]))


def _suits(value: Any, array: np.ndarray) -> bool:
    """Whether one value that is given for all inputs is meant for this one."""
    if array.dtype == object:
        return isinstance(value, str) and value not in _FOR_IMAGES
    return not isinstance(value, str) or (value in _FOR_IMAGES and array.ndim in (3, 4))


def _like(value: Any, inputs: ModelInputs, position: int) -> np.ndarray | str:
    """`value` with the rank and type of its input."""
    x, name = inputs.arrays[position], inputs.names[position]
    if isinstance(value, str) and value in _FOR_IMAGES and _suits(value, x):
        return value
    label = "`baseline`" if len(inputs.names) == 1 else f"`baseline[{name!r}]`"
    array = given.as_array(value, label)
    shape = array.shape
    if array.ndim and shape == inputs.given_shapes[position] and array.size == x.size:
        array = array.reshape(x.shape)
    elif array.ndim == x.ndim + 1 and shape[-1] == 1:
        array = array[..., 0]
    array = array.reshape((1,) * (x.ndim - array.ndim) + array.shape)
    if array.ndim != x.ndim or any(
        a not in (1, b) for a, b in zip(array.shape, x.shape, strict=True)
    ):
        raise ValueError(f"{label} must broadcast to the shape {x.shape}. Received: shape {shape}")
    result = converted(array, label, x.dtype)
    # Keras itself rounds for a model that declares integers, but any other would see the floats.
    if inputs.slots[position].shape is None and x.dtype.kind in "biu" and (result != array).any():
        raise ValueError(f"{label} has fractions, so pass its input as floats, not as {x.dtype}.")
    return result
