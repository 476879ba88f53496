"""Any Keras model as a function of the tensors that gradients can reach."""

import weakref
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.path_integral import Arrays, PathIntegral


class _Tap(keras.layers.Layer):
    """Stands in for an `Embedding` in a private twin of a model, and gives out `value`."""

    def __init__(self, embedding: keras.layers.Embedding) -> None:
        super().__init__(name=embedding.name)
        self.embedding = embedding
        self.value: tf.Tensor | None = None
        self.built = True

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.identity(self.value)

    def compute_mask(self, ids: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        return self.embedding.compute_mask(ids)

    def compute_output_spec(self, ids: keras.KerasTensor) -> keras.KerasTensor:
        return self.embedding.compute_output_spec(ids)


class DifferentiableModel:
    """Splits a model's inputs into those that move along the path and those that stay.

    Float inputs move if a gradient reaches them. Ids that go straight into an `Embedding` stay,
    so their mask holds, and their embeddings move.
    """

    def __init__(self, model: keras.Model, structure: Any, arrays: Arrays) -> None:
        self._structure = keras.tree.map_structure(lambda _: 0, structure)
        # This object is cached for as long as the model lives, and must not keep it alive.
        self._model = weakref.proxy(model)
        self._taps: list[tuple[int, _Tap]] = []
        declared = declared_inputs(model, structure)
        if declared is not None:
            self._tap_embeddings(model, declared)
        self._count = len(arrays)
        self._moving = [i for i, array in enumerate(arrays) if array.dtype.kind == "f"]
        self._moving = self._reached_inputs(arrays)
        if not self._moving and not self._taps:
            raise ValueError(
                "No gradient reaches any input. Pass float arrays. Ids are explained where they "
                "go straight into an `Embedding` of a Sequential or Functional model; otherwise "
                "pass the embedded ids and a model of the layers after the embedding."
            )
        self.positions = self._moving + [position for position, _ in self._taps]
        """The input that each moving tensor belongs to."""
        specs = None
        if declared is not None:
            shapes = [tensor.shape[1:] for tensor in declared]
            specs = self._specs(arrays, shapes)
        self.integral = PathIntegral(self._outputs, specs)

    @property
    def _fixed(self) -> list[int]:
        return [i for i in range(self._count) if i not in self._moving]

    def split(self, arrays: Arrays) -> tuple[Arrays, Arrays]:
        """(moving, fixed), as `integral` takes them."""
        embedded = [tap.embedding(arrays[position]).numpy() for position, tap in self._taps]
        return [arrays[i] for i in self._moving] + embedded, [arrays[i] for i in self._fixed]

    def _tap_embeddings(self, model: keras.Model, declared: list[keras.KerasTensor]) -> None:
        taps = {
            layer.name: (position, _Tap(layer))
            for layer in model.layers
            if isinstance(layer, keras.layers.Embedding)
            for position, tensor in enumerate(declared)
            if _is_only_input(layer, tensor, model)
        }
        if taps:
            self._taps = list(taps.values())
            self._model = keras.models.clone_model(
                model, clone_function=lambda layer: taps.get(layer.name, (0, layer))[1]
            )

    def _specs(self, arrays: Arrays, shapes: list[tuple[int | None, ...]]) -> Any:
        moving, _ = self.split([array[:1] for array in arrays])
        moving_specs = [
            tf.TensorSpec((None, *shapes[i], *array.shape[arrays[i].ndim :]), array.dtype)
            for i, array in zip(self.positions, moving, strict=True)
        ]
        return moving_specs, [
            tf.TensorSpec((None, *shapes[i]), arrays[i].dtype) for i in self._fixed
        ]

    def _reached_inputs(self, arrays: Arrays) -> list[int]:
        first = self.split([array[:1] for array in arrays])
        moving, fixed = tf.nest.map_structure(tf.constant, first)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(moving)
            outputs = self._outputs(moving, fixed)
        gradients = tape.gradient(outputs, moving) if moving else []
        return [i for i, g in zip(self._moving, gradients, strict=False) if g is not None]

    def _outputs(self, moving: list[tf.Tensor], fixed: list[tf.Tensor]) -> tf.Tensor:
        tensors = dict(zip(self._fixed + self._moving, fixed + moving, strict=False))
        for (_, tap), value in zip(self._taps, moving[len(self._moving) :], strict=True):
            tap.value = value
        inputs = keras.tree.pack_sequence_as(self._structure, [tensors[i] for i in sorted(tensors)])
        outputs = keras.tree.flatten(self._model(inputs, training=False))
        if len(outputs) != 1 or outputs[0].shape.rank not in (1, 2):
            raise ValueError(
                "The model must have one output, of shape (batch,) or (batch, classes). "
                f"Received: outputs of shapes {[tuple(output.shape) for output in outputs]}"
            )
        output = outputs[0] if outputs[0].shape.rank == 2 else outputs[0][:, None]
        if output.shape[1] == 1 and _comes_from_sigmoid(output):
            return tf.concat([1 - output, output], axis=1)
        return output


def declared_inputs(model: keras.Model, structure: Any) -> list[keras.KerasTensor] | None:
    """A Sequential or Functional model's inputs, in the order of the flattened `structure`."""
    declared = getattr(model, "inputs", None)
    if declared is None:
        return None
    names = [tensor.name for tensor in declared]
    if isinstance(structure, dict) and sorted(structure) == sorted(names):
        declared = sorted(declared, key=lambda tensor: tensor.name)
    if len(declared) != (received := len(keras.tree.flatten(structure))):
        raise ValueError(
            f"`inputs` must hold one array for each of the model's inputs {names}. "
            f"Received: {received} values"
        )
    return declared


def _is_only_input(layer: keras.Layer, tensor: keras.KerasTensor, model: keras.Model) -> bool:
    # Keras has no public record of a layer's calls within one model.
    graph = getattr(model, "_functional", None) or model
    nodes = [node for level in graph._nodes_by_depth.values() for node in level]
    calls = [node.input_tensors[0] for node in nodes if node.operation is layer]
    return len(calls) == 1 and calls[0] is tensor


def _comes_from_sigmoid(output: tf.Tensor) -> bool:
    if not tf.is_symbolic_tensor(output):
        return False
    while output.op.type in ("Identity", "Cast", "Reshape", "Squeeze", "StridedSlice"):
        output = output.op.inputs[0]
    return bool(output.op.type == "Sigmoid")
