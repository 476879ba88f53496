"""A Keras stack of Dense layers as plain matrices."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import keras
import numpy as np
from keras import layers as kinds

from kerasgx.drawing import check_count
from kerasgx.layers.internals import calls_by_depth
from kerasgx.tasks import Task

_IDLE = (
    *(kinds.InputLayer, kinds.Identity, kinds.Flatten, kinds.ActivityRegularization),
    *(kinds.Dropout, kinds.AlphaDropout, kinds.GaussianDropout, kinds.GaussianNoise),
)
_ACTIVATIONS = (
    kinds.Activation,
    kinds.ELU,
    kinds.LeakyReLU,
    kinds.PReLU,
    kinds.ReLU,
    kinds.Softmax,
)
_USE_LAYERS = "To take only the dense head, pass its layers as `layers=`."


@runtime_checkable
class TableModel(Protocol):
    """What is needed of a table model from `gx.models`."""

    task: Task
    feature_names: list[str]

    def encode(self, table: Any) -> np.ndarray:
        """The inputs of the first Dense layer, for these rows."""

    def dense_stack(self) -> tuple[keras.Sequential, list[str]]:
        """The Dense layers from `encode` to the outputs, and notes on what they leave out."""

    def network_at(self, table: Any) -> tuple[keras.Model, np.ndarray, np.ndarray]:
        """The whole network, its inputs for these rows, and which belong to each feature."""

    def output_factors(self) -> np.ndarray:
        """What each output of the last layer is multiplied by, to be logits or target values."""


@dataclass(frozen=True)
class _Affine:
    """`x * scale + shift`, after taking away the mean over units if `centres`."""

    name: str
    scale: Any
    shift: Any
    centres: bool = False

    def _centred(self, x: np.ndarray, axis: int) -> np.ndarray:
        return x - x.mean(axis, keepdims=True) if self.centres else x

    def after(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel, bias = self._centred(kernel, 1), self._centred(bias, 0)
        return kernel * self.scale, bias * self.scale + self.shift

    def before(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scale, shift = (np.broadcast_to(value, len(kernel)) for value in (self.scale, self.shift))
        return self._centred(scale[:, None] * kernel, 0), bias + shift @ kernel


@dataclass(frozen=True)
class DenseStack:
    """Each Dense layer's weights, with the normalisation layers beside it folded in."""

    model: Any
    """The Keras model that the weights are from."""
    kernels: list[np.ndarray]
    biases: list[np.ndarray]
    input_labels: list[str] | None
    output_labels: list[str] | None
    notes: list[str]

    @classmethod
    def of(
        cls,
        model: Any,
        layers: Sequence[Any] | None,
        input_labels: Sequence[Any] | None,
        output_labels: Sequence[Any] | None,
    ) -> DenseStack:
        """The stack of a whole model, or of some of its layers."""
        notes: list[str] = []
        if isinstance(model, TableModel):
            if layers is None:
                input_labels = model.feature_names if input_labels is None else input_labels
                output_labels = model.task.names if output_labels is None else output_labels
            model, notes = model.dense_stack()
        chosen = [model] if layers is None else [_find(model, layer) for layer in layers]
        pairs, folded = _fold([step for part in chosen for step in _in_order(part)])
        kernels, biases = (list(arrays) for arrays in zip(*pairs, strict=True))
        if folded:
            notes.append(f"Folded in: {', '.join(affine.name for affine in folded)}")
        if any(affine.centres for affine in folded):
            notes.append("Layer normalisation also divides by each example's own spread")
        return cls(
            model,
            kernels,
            biases,
            _labels("input_labels", input_labels, len(kernels[0]), "inputs"),
            _labels("output_labels", output_labels, len(biases[-1]), "outputs"),
            notes,
        )


def _labels(name: str, labels: Sequence[Any] | None, count: int, things: str) -> list[str] | None:
    if labels is None:
        return None
    check_count(name, len(labels), count, things)
    return [str(label) for label in labels]


def _find(model: Any, layer: Any) -> Any:
    return model.get_layer(layer) if isinstance(layer, str) else layer


def _in_order(part: Any) -> Iterator[Any]:
    """The layers and operations that data passes through, with nested models opened."""
    if not getattr(part, "built", True):
        raise ValueError(f"{part.name!r} is not built. Give it an `Input`, or call it once.")
    if isinstance(part, keras.Sequential):
        steps = part.layers
    elif isinstance(part, keras.Function):
        levels = calls_by_depth(part)
        for nodes in reversed(levels):
            if len(nodes) > 1 or len(nodes[0].input_tensors) > 1:
                names = " and ".join(repr(node.operation.name) for node in nodes)
                raise ValueError(f"The model branches at {names}. {_USE_LAYERS}")
        steps = [nodes[0].operation for nodes in levels]
    elif isinstance(part, keras.Model):
        raise ValueError(f"The order of the subclassed {part.name!r} is not known. {_USE_LAYERS}")
    else:
        yield part
        return
    for step in steps:
        yield from _in_order(step)


def _fold(steps: list[Any]) -> tuple[list[tuple[np.ndarray, np.ndarray]], list[_Affine]]:
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    waiting: list[_Affine] = []
    folded, linear = [], False
    for step in steps:
        if isinstance(step, kinds.Dense):
            pair = _weights(step, len(pairs[-1][1]) if pairs else None)
            while waiting:
                pair = waiting.pop().before(*pair)
            pairs.append(pair)
            linear = step.activation is keras.activations.linear
        elif (affine := _as_affine(step)) is not None:
            folded.append(affine)
            if linear:
                pairs[-1] = affine.after(*pairs[-1])
            else:
                waiting.append(affine)
        elif _is_activation(step):
            linear = False
            if waiting:
                break
        elif not isinstance(step, _IDLE):
            raise ValueError(
                f"Layer {step.name!r} ({type(step).__name__}) is not dense. {_USE_LAYERS}"
            )
    if waiting:
        raise ValueError(
            f"Layer {waiting[0].name!r} has no Dense layer beside it to be folded into."
        )
    if not pairs:
        raise ValueError("The model has no Dense layer.")
    return pairs, folded


def _weights(layer: Any, num_inputs: int | None) -> tuple[np.ndarray, np.ndarray]:
    kernel = np.asarray(layer.kernel, float)
    bias = np.asarray(layer.bias, float) if layer.use_bias else np.zeros(layer.units)
    if layer.quantization_mode not in (None, "float8"):
        kernel = _real_kernel(layer) - bias
    if num_inputs not in (None, len(kernel)):
        raise ValueError(
            f"Layer {layer.name!r} takes {len(kernel)} inputs, but follows {num_inputs} units."
        )
    if not (np.isfinite(kernel).all() and np.isfinite(bias).all()):
        raise ValueError(f"Layer {layer.name!r} has weights that are NaN or infinite.")
    return kernel, bias


def _real_kernel(layer: Any) -> np.ndarray:
    """A quantised layer's kernel, with its bias in each row. `kernel` holds integer codes.

    Each mode of quantising scales them in its own way, so the layer itself is asked.
    """
    activation, layer.activation = layer.activation, None
    try:
        size = layer.get_build_config()["input_shape"][-1]
        return np.asarray(
            layer.quantized_call(keras.ops.eye(size, dtype=layer.compute_dtype)), float
        )
    finally:
        layer.activation = activation


def _is_activation(step: Any) -> bool:
    if isinstance(step, keras.Layer):
        return isinstance(step, _ACTIVATIONS)
    return hasattr(keras.activations, re.sub(r"_\d+$", "", step.name))


def _as_affine(layer: Any) -> _Affine | None:
    def flat(value: Any, default: float = 0) -> np.ndarray:
        return np.asarray(default if value is None else value, float).ravel()

    if isinstance(layer, kinds.Rescaling):
        return _Affine(layer.name, flat(layer.scale), flat(layer.offset))
    if isinstance(layer, kinds.LayerNormalization):
        return _Affine(layer.name, flat(layer.gamma, 1), flat(layer.beta), centres=True)
    if isinstance(layer, kinds.BatchNormalization):
        scale = flat(layer.gamma, 1) / np.sqrt(flat(layer.moving_variance) + layer.epsilon)
        return _Affine(layer.name, scale, flat(layer.beta) - flat(layer.moving_mean) * scale)
    if isinstance(layer, kinds.Normalization):
        mean, spread = (
            flat(layer.mean),
            np.maximum(np.sqrt(flat(layer.variance)), keras.config.epsilon()),
        )
        return _Affine(
            layer.name, *(spread, mean) if layer.invert else (1 / spread, -mean / spread)
        )
    return None
