"""Finding where a model embeds its inputs, and which input values each embedding stands for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.integral.path_integral import Tensors
from kerasgx.attribution.taps import Tap, layers_in, tapped

_SHAPE_ONLY = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
_REARRANGING = {
    *("Identity", "Cast", "EnsureShape", "Reshape", "Squeeze", "ExpandDims", "Transpose"),
    *("StridedSlice", "Slice", "Split", "SplitV", "Unpack", "ReverseV2"),
}

Forward = Callable[[Tensors], Any]


@dataclass(frozen=True)
class Call:
    """One call of a tapped layer, whose first argument comes from the input at `source`."""

    layer: keras.Layer
    number: int
    """Among all calls of tapped layers."""
    source: int
    rearranged: bool
    """Whether the argument is that input's own values, perhaps sliced or reshaped."""
    rank: int
    spec: tf.TensorSpec
    """Of the layer's output."""

    @property
    def moves(self) -> bool:
        """A `TextVectorization`'s ids stay as they are along the path."""
        return bool(self.spec.dtype.is_floating)


class _AllSeenError(BaseException):
    """Ends a forward pass early. Keras would rewrite an `Exception`."""


class EmbeddingCalls:
    """The calls of a model's `Embedding`s (or of `layer`) and `TextVectorization`s."""

    def __init__(
        self, model: keras.Model, forward: Forward, specs: list[tf.TensorSpec], layer: Any
    ) -> None:
        self._forward = forward
        chosen = layers_in(model, keras.layers.Embedding) if layer is None else _named(model, layer)
        self._layers = [*chosen, *layers_in(model, keras.layers.TextVectorization)]
        self.calls: list[Call] = []
        if self._layers:
            tf.function(self._discover, specs, autograph=False).get_concrete_function()

    def _discover(self, *inputs: tf.Tensor) -> None:
        def note(number: int, layer: keras.Layer, ids: Any, output: Any) -> None:
            if not (tf.is_tensor(ids) and isinstance(output, tf.Tensor)):
                raise ValueError(
                    f"Layer {layer.name!r} must take and give one dense tensor. Pass `layer=` to "
                    "name another."
                )
            sources = _sources(ids, inputs)
            if len(sources) > 1:
                raise ValueError(
                    f"What goes into layer {layer.name!r} mixes several inputs. Pass a model that "
                    "starts at that layer, or name an earlier one with `layer=`."
                )
            # With no source they are positions or the like, and stay as they are.
            for source in sources:
                spec = tf.TensorSpec((None, *output.shape[1:]), output.dtype)
                rearranged = _is_rearranged(ids, inputs[source])
                self.calls.append(Call(layer, number, source, rearranged, ids.shape.rank, spec))

        def tap(number: int, layer: keras.Layer, ids: Any, call: Callable[[], Any]) -> Any:
            note(number, layer, ids, output := call())
            return output

        self._run(list(inputs), tap)

    def _run(self, inputs: Tensors, tap: Callable[..., Any]) -> Any:
        """A forward pass, with `tap(number, layer, first argument, call)` for each tapped call."""
        numbers = iter(range(2**31))

        def through(layer: keras.Layer) -> Tap:
            return lambda call, *args, **kwargs: tap(
                next(numbers), layer, [*args, *kwargs.values()][0], lambda: call(*args, **kwargs)
            )

        with tapped({layer: through(layer) for layer in self._layers}):
            return self._forward(inputs)

    def arguments_and_outputs(self, inputs: Tensors, run: bool = True) -> tuple[Tensors, Tensors]:
        """Of each call; nothing after the last is run. Unless `run`, the outputs are zeros."""
        wanted = {call.number: call for call in self.calls}
        arguments, outputs = [], []

        def tap(number: int, layer: keras.Layer, ids: Any, call: Callable[[], Any]) -> Any:
            if number not in wanted:
                return call()
            spec = wanted[number].spec
            arguments.append(ids)
            if run or not wanted[number].moves:
                outputs.append(call())
            else:
                shape = [*tf.unstack(tf.shape(ids)), *spec.shape[ids.shape.rank :]]
                outputs.append(tf.zeros(shape, spec.dtype))
            if len(outputs) == len(wanted):
                raise _AllSeenError
            return outputs[-1]

        if wanted:
            with suppress(_AllSeenError):
                self._run(inputs, tap)
        return arguments, outputs

    def replaced(self, inputs: Tensors, values: Tensors) -> Any:
        """The model's outputs, where the calls give `values`."""
        given = {call.number: value for call, value in zip(self.calls, values, strict=True)}
        return self._run(
            inputs,
            lambda number, _, __, call: tf.identity(given[number]) if number in given else call(),
        )


def _named(model: keras.Model, wanted: Any) -> list[keras.Layer]:
    layers = layers_in(model)
    found = [layer for layer in layers if layer is wanted or wanted in (layer.name, layer.path)]
    if len(found) != 1:
        raise ValueError(
            f"`layer` must be one of the model's layers, or the name of one. {wanted!r} matches "
            f"{len(found)} of: {[layer.name for layer in layers]}"
        )
    return found


def _sources(tensor: tf.Tensor, inputs: tuple[tf.Tensor, ...]) -> set[int]:
    """The positions of the inputs whose values, not just shapes, reach `tensor`."""
    seen, waiting = set(), [tensor.op] if tf.is_symbolic_tensor(tensor) else []
    while waiting:
        if (op := waiting.pop()) not in seen and op.type not in _SHAPE_ONLY:
            seen.add(op)
            waiting += [earlier.op for earlier in op.inputs]
    return {position for position, x in enumerate(inputs) if x.op in seen}


def _is_rearranged(tensor: tf.Tensor, source: tf.Tensor) -> bool:
    while tensor.op.type in _REARRANGING:
        tensor = tensor.op.inputs[tensor.op.type == "Split"]
    return tensor is source
