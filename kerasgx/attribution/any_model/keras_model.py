"""Any Keras model as a function of the tensors that gradients can reach."""

import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from cachetools import LRUCache

from kerasgx.attribution.any_model.embedding_calls import EmbeddingCalls
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.integral.path_integral import Arrays, Tensors
from kerasgx.tracing import Traced


class DifferentiableModel:
    """Splits a model's inputs into what moves along the path and what stays.

    Float inputs move if a gradient reaches them. Ids stay, so their mask holds, and their
    embeddings move. `moving` is those inputs and then those embeddings; `fixed` is the rest.
    """

    def __init__(
        self,
        model: keras.Model,
        inputs: ModelInputs,
        specs: list[tf.TensorSpec],
        held: frozenset[int],
        layer: Any,
        output: Any,
    ) -> None:
        # This object is cached for as long as the model lives, and must not keep it alive.
        self._model, self._structure, self._output = weakref.proxy(model), inputs.structure, output
        self.specs = specs
        self._embeddings = EmbeddingCalls(model, self._forward, specs, layer)
        calls = self._embeddings.calls
        self._embed = Traced(self._embedded, *specs)
        self._arguments = Traced(self._embedding_arguments, *specs)
        self._positions: LRUCache[Any, np.ndarray] = LRUCache(256)
        self._all_specs = specs + [call.spec for call in calls]
        self._moving = [
            *(i for i, spec in enumerate(specs) if spec.dtype.is_floating and i not in held),
            *(len(specs) + i for i, c in enumerate(calls) if c.moves and c.source not in held),
        ]
        tf.function(self._keep_reached, self._all_specs, autograph=False).get_concrete_function()
        if not self._moving:
            raise ValueError(
                "No gradient reaches any input. Pass float arrays to a model that takes floats. "
                "For ids that go into something other than an `Embedding`, pass `layer=` to name "
                "the layer that turns them into floats."
            )

    def _forward(self, inputs: Tensors) -> Any:
        return self._model(keras.tree.pack_sequence_as(self._structure, inputs), training=False)

    def _embedded(self, *inputs: tf.Tensor) -> Tensors:
        return self._embeddings.arguments_and_outputs(list(inputs))[1]

    def _embedding_arguments(self, *inputs: tf.Tensor) -> Tensors:
        return self._embeddings.arguments_and_outputs(list(inputs), run=False)[0]

    def _keep_reached(self, *tensors: tf.Tensor) -> None:
        moving, fixed = self._split(list(tensors))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(moving)
            outputs = self.outputs(moving, fixed)
        self.num_outputs: int | None = outputs.shape[1]
        gradients = tape.gradient(outputs, moving) if moving else []
        self._moving = [i for i, g in zip(self._moving, gradients, strict=True) if g is not None]

    def _split(self, values: list[Any]) -> tuple[list[Any], list[Any]]:
        fixed = [value for i, value in enumerate(values) if i not in self._moving]
        return [values[i] for i in self._moving], fixed

    def split_specs(self) -> tuple[list[tf.TensorSpec], list[tf.TensorSpec]]:
        return self._split(self._all_specs)

    def split(self, arrays: Arrays) -> tuple[Arrays, Arrays]:
        """Inputs as (moving, fixed)."""
        embedded = self._embed(*arrays) if self._embeddings.calls else []
        return self._split(arrays + [value.numpy() for value in embedded])

    def split_tensors(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return self._split(inputs + self._embedded(*inputs))

    def origins(self) -> list[tuple[int, int]]:
        """For each moving tensor: its input's position, and how many axes it shares with it."""
        own = [(position, spec.shape.rank) for position, spec in enumerate(self.specs)]
        return self._split(own + [(call.source, call.rank) for call in self._embeddings.calls])[0]

    def outputs(self, moving: Tensors, fixed: Tensors) -> tf.Tensor:
        """`(rows, classes)`."""
        sources = iter(moving), iter(fixed)
        values = [next(sources[i not in self._moving]) for i in range(len(self._all_specs))]
        count = len(self.specs)
        output = self._chosen(self._embeddings.replaced(values[:count], values[count:]))
        if output.shape.rank != 2:
            width = output.shape[1:].num_elements()
            output = tf.reshape(output, (tf.shape(output)[0], -1 if width is None else width))
        if output.shape[1] == 1 and _comes_from_sigmoid(output):
            return tf.concat([1 - output, output], axis=1)
        return output

    def _chosen(self, outputs: Any) -> tf.Tensor:
        flat = keras.tree.flatten(outputs)
        names = (
            sorted(outputs)
            if isinstance(outputs, dict)
            else getattr(self._model, "output_names", [])
        )
        known = dict(enumerate(flat)) | dict(zip(names or [], flat, strict=False))
        if self._output is None and len(flat) == 1:
            return flat[0]
        if self._output not in known:
            raise ValueError(
                f"`output` must choose one of the model's outputs: {list(known)}. "
                f"Received: output={self._output!r}"
            )
        return known[self._output]

    def at_inputs(self, parts: Arrays, arrays: Arrays) -> Arrays:
        """The attributions of the moving tensors, added up at the input values they come from."""
        scores: list[Any] = [None] * len(arrays)
        for position, part in zip(self._moving, parts, strict=True):
            if position >= len(arrays):
                call = self._embeddings.calls[position - len(arrays)]
                part = part.sum(axis=tuple(range(call.rank, part.ndim)))
                position, part = call.source, self._at_source(position - len(arrays), part, arrays)
            scores[position] = part if scores[position] is None else scores[position] + part
        return [
            np.zeros(array.shape, parts[0].dtype) if score is None else score
            for score, array in zip(scores, arrays, strict=True)
        ]

    def _at_source(self, index: int, scores: np.ndarray, arrays: Arrays) -> np.ndarray:
        call = self._embeddings.calls[index]
        source = arrays[call.source]
        if call.rearranged and source.dtype != object:
            total = np.zeros((len(source), source[0].size), scores.dtype)
            np.add.at(total.T, self._taken_from(index, arrays), scores.reshape(len(source), -1).T)
            return total.reshape(source.shape)
        if scores[0].size == source[0].size and not self._vectorizers(call.source):
            return scores.reshape(source.shape)
        if source.dtype == object:
            return scores
        raise ValueError(
            f"Layer {call.layer.name!r} takes values of shape {scores.shape}, which cannot be "
            f"traced to those of its input, {source.shape}. Pass a model that starts at that layer."
        )

    def _taken_from(self, index: int, arrays: Arrays) -> np.ndarray:
        """Run on the values' positions, the model shows where a call takes each id from."""
        key = (index, *(array.shape[1:] for array in arrays))
        if key not in self._positions:
            source = self._embeddings.calls[index].source
            numbered = [array[:1] for array in arrays]
            first = numbered[source]
            numbered[source] = np.arange(first.size).reshape(first.shape).astype(first.dtype)
            self._positions[key] = self._arguments(*numbered)[index].numpy().astype(int).ravel()
        return self._positions[key]

    def _vectorizers(self, source: int) -> list[int]:
        calls = self._embeddings.calls
        return [i for i, call in enumerate(calls) if call.source == source and not call.moves]

    def tokens(self, arrays: Arrays) -> list[np.ndarray | None]:
        """For each input that a `TextVectorization` splits: the token that each score is for."""
        found: list[np.ndarray | None] = [None] * len(arrays)
        for source in range(len(arrays)):
            for index in self._vectorizers(source):
                vocabulary = np.array(self._embeddings.calls[index].layer.get_vocabulary(), object)
                found[source] = vocabulary[self._embed(*arrays)[index].numpy()]
        return found


def _comes_from_sigmoid(output: tf.Tensor) -> bool:
    while output.op.type in ("Identity", "Cast", "Reshape", "Squeeze", "StridedSlice"):
        output = output.op.inputs[0]
    return bool(output.op.type == "Sigmoid")
