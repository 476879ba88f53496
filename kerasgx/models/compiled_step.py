from collections.abc import Callable
from typing import Any

import tensorflow as tf


class CompiledStep:
    """A step, compiled for each shape of its data.

    A `tf.function` binds and hashes its arguments in every call, which is a fifth of a small step.
    """

    def __init__(self, step: Callable[[Any], Any], jit_compile: bool) -> None:
        self._step, self._jit_compile = step, jit_compile
        self._functions: dict[Any, Any] = {}

    def __call__(self, data: Any) -> Any:
        tensors = [x if tf.is_tensor(x) else tf.constant(x) for x in tf.nest.flatten(data)]
        inputs = data if isinstance(data, dict) else data[0]
        key = (tuple(inputs), *((tuple(x.shape.as_list()), x.dtype) for x in tensors))
        if key not in self._functions:
            structure = tf.nest.map_structure(lambda _: 0, data)
            self._functions[key] = tf.function(
                lambda *flat: self._step(tf.nest.pack_sequence_as(structure, flat)),
                [tf.TensorSpec(x.shape, x.dtype) for x in tensors],
                autograph=False,
                jit_compile=self._jit_compile,
            ).get_concrete_function()
        function = self._functions[key]
        return function._call_flat(tensors, function.captured_inputs)
