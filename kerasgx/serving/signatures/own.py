"""Signatures of a user's own Keras model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model import given_values, model_call
from kerasgx.attribution.any_model.model_call import predicted
from kerasgx.attribution.any_model.model_inputs import ModelInputs, declared_inputs
from kerasgx.attribution.taps import SEQUENCE_ATTENTION, layers_in, recorded, recorded_attention
from kerasgx.layers import EdgeScores, GraphAttention
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.serving.description import EXPORT_ID
from kerasgx.serving.signatures.guards import Input, Limits, Request, Signature, checked, explaining
from kerasgx.serving.signatures.own_explanations import Explainer
from kerasgx.tables.schema import safe_names

_FREE_SIZE = 3
_ATTENTION = (GraphAttention, *SEQUENCE_ATTENTION)


def made_up_example(model: keras.Model) -> Any:
    """Inputs of the shapes that a Sequential or Functional model declares."""
    if (declared := declared_inputs(model)) is None:
        raise ValueError(
            "This model does not declare its inputs. Pass a small batch as `example=`."
        )
    rng = np.random.default_rng(0)

    def made_up(tensor: keras.KerasTensor) -> np.ndarray:
        shape = [size or _FREE_SIZE for size in tensor.shape]
        values = rng.random(shape) if "float" in tensor.dtype else rng.integers(2, size=shape)
        return np.full(shape, "a", object) if tensor.dtype == "string" else values

    return given_values.rebuilt(declared, made_up)


def sample_request(inputs: ModelInputs) -> dict[str, np.ndarray]:
    """The example's arrays, under the names that the export gives its inputs."""
    return dict(zip(safe_names(inputs.names, "input"), inputs.arrays, strict=True))


def answers(model: keras.Model, inputs: ModelInputs) -> Request:
    """The model's own outputs, under the names that its export gives them."""
    return _named(model, predicted(model, inputs.for_model(list(map(tf.constant, inputs.arrays)))))


def has_graph_layers(model: keras.Model) -> bool:
    """Whether the model passes messages, so that its inputs may differ in their number of rows."""
    return bool(layers_in(model, MessagePassing))


def has_rows(model: keras.Model, inputs: ModelInputs) -> bool:
    """Whether each row is an example of its own, and not a node or an edge of one whole."""
    with recorded(layers_in(model, MessagePassing), "prepare") as calls:
        outputs = answers(model, inputs)
    lengths = {tuple(x.shape[:1]) for x in (*inputs.arrays, *outputs.values())}
    if len(lengths) > 1 or any(call.given.ndim == 2 for call in calls):
        return False
    try:
        alone = answers(model, inputs.of_rows([-1]))
    except ValueError, tf.errors.InvalidArgumentError:
        return False
    return all(
        np.allclose(x[0], outputs[name][-1], 2e-2, 2e-2, equal_nan=True)
        for name, x in alone.items()
        if x.dtype.is_floating and x.shape[1:] == outputs[name].shape[1:]
    )


def own_signatures(
    model: keras.Model, inputs: ModelInputs, limits: Limits, options: dict[str, Any]
) -> dict[str, Signature]:
    """The model's signatures: the default one, and `attention` and `explain` where they apply.

    `options` has what the user said about explanations, such as `baseline`.
    """
    by_rows, declared = has_rows(model, inputs), {}
    for name, slot, spec, array in zip(
        sample_request(inputs), inputs.slots, inputs.specs(), inputs.arrays, strict=True
    ):
        shape = tuple(spec.shape)[: array.ndim]
        if not by_rows and slot.shape is None and array.shape == array.shape[:1] * 2:
            # The adjacency of a subclassed model, which declares nothing, grows both ways.
            shape = (None, None)
        declared[name] = Input(shape, spec.dtype, f"The model's input {slot.name!r}.")

    def tensors(request: Request) -> list[tf.Tensor]:
        free = [
            tf.shape(request[name])[axis]
            for name, one in declared.items()
            for axis in range(1, len(one.shape))
            if one.shape[axis] is None
        ]
        message = f"An axis of free length may have at most {limits.max_tokens} entries"
        request = checked(request, (tf.stack([0, *free]) <= limits.max_tokens, message))
        return [request[name] for name in declared]

    def predict(request: Request) -> Request:
        return _named(model, predicted(model, inputs.for_model(tensors(request))))

    def attention(request: Request) -> Request:
        with recorded_attention(layers_in(model, _ATTENTION)) as calls:
            predict(request)
        outputs = {}
        names = safe_names([layer.name for layer, _ in calls], "attention", [EXPORT_ID])
        for name, (_, scores) in zip(names, calls, strict=True):
            if isinstance(scores, EdgeScores):
                outputs[f"{name}_edges"], scores = _by_graph(scores, request) if by_rows else scores
            outputs[name] = tf.cast(scores, "float32")
        return outputs

    plain = Signature(declared, predict, has_rows=by_rows)
    signatures = {"serving_default": plain}
    if layers_in(model, _ATTENTION):
        signatures["attention"] = replace(plain, function=attention)
    try:
        if not by_rows:
            raise ValueError(
                "Rows are explained apart, and this model's are not separate examples."
            )
        explainer = Explainer(model, inputs, list(declared), limits, options)
    except ValueError as error:
        if options:
            raise
        warnings.warn(f"The export has no `explain` signature. {error}", stacklevel=4)
        return signatures
    explain = replace(plain, function=lambda request: explainer(request, tensors(request)))
    return signatures | {"explain": explaining(explain, explainer.num_outputs, limits)}


def _by_graph(attention: EdgeScores, request: Request) -> tuple[tf.Tensor, tf.Tensor]:
    """Each graph's edges, padded with -1, and their scores. A batching server needs such rows."""
    graphs, count = attention.edges[:, 0], tf.shape(next(iter(request.values())))[0]
    edges, scores = (
        tf.ragged.stack_dynamic_partitions(values, graphs, count)
        for values in (attention.edges[:, 1:], attention.scores)
    )
    return edges.to_tensor(-1), scores.to_tensor()


def _named(model: keras.Model, outputs: Any) -> Request:
    """Names a model's outputs for its export. Half precision becomes float32, for REST's sake."""
    named = model_call.named_outputs(model, outputs)
    is_keyed = isinstance(outputs, Mapping)
    if is_keyed:
        named = dict(sorted(named.items()))
    if len(named) == 1 and not is_keyed:
        names = ["outputs"]
    elif named.keys() & _made_up_names(model) and not is_keyed:
        # A name such as dense_7 depends on how many layers the process has made.
        names = [f"output_{position}" for position in range(len(named))]
    else:
        names = safe_names(list(named), "output", [EXPORT_ID])
    return {
        name: tf.cast(x, "float32") if x.dtype in ("float16", "bfloat16") else x
        for name, x in zip(names, named.values(), strict=True)
    }


def _made_up_names(model: keras.Model) -> set[str]:
    """The names that Keras gave to layers, after their classes."""
    return {
        layer.name
        for layer in getattr(model, "operations", ())
        if layer.name.rstrip("0123456789").replace("_", "")
        == type(layer).__name__.lower().rstrip("0123456789")
    }
