"""Running Python functions as TensorFlow graphs, at the least cost for each call."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from kerasgx.layers.internals import call_flat


class Traced:
    """Runs `function` as a graph, traced once for these `specs` or else once for each shape.

    A `tf.function` binds and hashes its arguments in every call, which takes longer than a small
    model does. It also warns of retracing when several models are each used once.
    """

    def __init__(
        self, function: Callable[..., Any], *specs: Any, jit_compile: bool = False
    ) -> None:
        self._function, self._specs, self._jit_compile = function, specs, jit_compile
        self._dtypes = [spec.dtype for spec in tf.nest.flatten(specs)]
        self._graphs: dict[Any, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        values = tf.nest.flatten(arguments)
        tensors = [
            value if isinstance(value, tf.Tensor) else tf.constant(value, dtype)
            for value, dtype in zip(values, self._dtypes or [None] * len(values), strict=True)
        ]
        graph = self.graph if self._specs else self._for_shapes(arguments, tensors)
        return call_flat(graph, tensors)

    @property
    def graph(self) -> Any:
        """The concrete function for `specs`, traced when it is first needed."""
        if None not in self._graphs:
            self._graphs[None] = self._trace(self._specs, tf.nest.flatten(self._specs))
        return self._graphs[None]

    def _for_shapes(self, arguments: Any, tensors: list[tf.Tensor]) -> Any:
        structure = tf.nest.pack_sequence_as(arguments, [0] * len(tensors))
        key = (repr(structure), *((tuple(x.shape.as_list()), x.dtype) for x in tensors))
        if key not in self._graphs:
            specs = [tf.TensorSpec(x.shape, x.dtype) for x in tensors]
            self._graphs[key] = self._trace(structure, specs)
        return self._graphs[key]

    def _trace(self, structure: Any, specs: list[tf.TensorSpec]) -> Any:
        return tf.function(
            lambda *flat: self._function(*tf.nest.pack_sequence_as(structure, flat)),
            specs,
            autograph=False,
            jit_compile=self._jit_compile,
        ).get_concrete_function()
