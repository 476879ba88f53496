"""Calling a user's model, and taking from its outputs the one that is explained."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model import given_values as given
from kerasgx.attribution.any_model.model_inputs import preprocesses_images
from kerasgx.attribution.integral.paths import Tensors
from kerasgx.attribution.taps import layers_in

_KEEP_MEANING = ("Identity", "Cast", "Reshape", "Squeeze", "StridedSlice", "GatherV2", "ExpandDims")


def predicted(model: keras.Model, inputs: Any) -> Any:
    """What `predict` would give for one batch."""
    if preprocesses_images(model) and tf.is_tensor(inputs):
        inputs = model.preprocess_samples(inputs)
    return model(inputs, training=False)


def named_outputs(model: keras.Model, outputs: Any) -> dict[str, tf.Tensor]:
    """Each output by its key, by the name of its layer, or else by its position."""
    found = given.leaves(outputs)
    names = list(getattr(model, "output_names", None) or ())
    has_keys = any(isinstance(key, str) for path, _ in found for key in path)
    if hasattr(outputs, "_asdict") and not has_keys:
        names = list(outputs._asdict())
    if has_keys or isinstance(outputs, Mapping):
        names = [".".join(map(str, path)) for path, _ in found]
    if len(set(names)) != len(found):
        names = [f"output_{position}" for position in range(len(found))]
    return {name: tensor for name, (_, tensor) in zip(names, found, strict=True)}


class ModelCall:
    """A function from a model's flat inputs to `(rows, outputs)`, with no tap and no gate.

    Args:
        structure: How the model takes its inputs, with a `Place` for each.
        output: The name or position of the output, if there are several.
        takes_batches: False gives the model one row at a time, with a static batch size of 1.
    """

    def __init__(
        self,
        model: keras.Model,
        structure: Any,
        output: str | int | None,
        takes_batches: bool = True,
    ) -> None:
        # This object is cached for as long as the model lives, and must not keep it alive.
        self.model, self._structure, self._output = weakref.proxy(model), structure, output
        self.activation: str | None = None
        """The operation that the output comes from, once it has been traced."""
        self.is_paired = False
        """Whether the output is one sigmoid, which is given as the two classes `1 - p` and `p`."""
        self.name, self.takes_batches = "output", takes_batches

    def __call__(self, inputs: Tensors) -> tf.Tensor:
        if not self.takes_batches:
            inputs = [tf.ensure_shape(x, (1, *x.shape[1:])) for x in inputs]
        output = self.chosen(inputs)
        if tf.is_symbolic_tensor(output):
            self.activation = _last_operation(output)
        if output.shape.rank != 2:
            width = output.shape[1:].num_elements()
            output = tf.reshape(output, (tf.shape(output)[0], -1 if width is None else width))
        self.is_paired = output.shape[1] == 1 and self.activation == "Sigmoid"
        return tf.concat([1 - output, output], axis=1) if self.is_paired else output

    def chosen(self, inputs: Tensors) -> tf.Tensor:
        """The output in the shape that the model gives it."""
        outputs = predicted(self.model, given.filled(self._structure, inputs))
        named = named_outputs(self.model, outputs)
        # Positions are Keras's, which counts the keys of a plain dict in sorted order.
        in_order = sorted(named) if type(outputs) is dict else list(named)
        names: dict[Any, str] = dict(enumerate(in_order)) | {name: name for name in in_order}
        if self._output not in names and (self._output is not None or len(named) > 1):
            raise ValueError(
                f"`output` must choose one of the model's outputs: {list(names)}. "
                f"Received: output={self._output!r}"
            )
        name = names[self._output or 0]
        self.name = name if len(named) > 1 or isinstance(outputs, Mapping) else "output"
        output = named[name]
        if not (isinstance(output, tf.Tensor) and output.dtype.is_floating and output.shape.rank):
            raise ValueError(
                f"The output {name!r} must be floats, with a row an example. Received: {output}"
            )
        return output


def _last_operation(output: tf.Tensor) -> str:
    while output.op.type in _KEEP_MEANING:
        output = output.op.inputs[0]
    return str(output.op.type)


def in_half_precision(model: keras.Model) -> list[keras.Layer]:
    """The layers that compute in 16 bits from weights of 32."""
    return [x for x in (model, *layers_in(model)) if x.dtype_policy.name.startswith("mixed_")]


@contextmanager
def in_full_precision(model: keras.Model) -> Iterator[None]:
    """Makes mixed precision float32 for a while, because small gradients vanish in 16 bits."""
    policies = [(layer, layer.dtype_policy) for layer in in_half_precision(model)]
    try:
        for layer, _ in policies:
            layer.dtype_policy = "float32"
        yield
    finally:
        for layer, policy in policies:
            layer.dtype_policy = policy
