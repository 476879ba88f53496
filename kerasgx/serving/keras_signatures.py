"""Signatures of a user's own Keras model."""

import warnings
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model import given_values
from kerasgx.attribution.any_model.model_call import predicted
from kerasgx.attribution.any_model.model_inputs import ModelInputs, declared_inputs
from kerasgx.attribution.taps import SEQUENCE_ATTENTION, layers_in, recorded_attention
from kerasgx.layers import EdgeScores, GraphAttention
from kerasgx.serving.guards import EXPLAIN_SPEC, Limits, Request, Signature, checked
from kerasgx.serving.keras_explanations import Explainer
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
    return dict(zip(safe_names(inputs.names, "input"), inputs.arrays, strict=True))


def keras_signatures(
    model: keras.Model, inputs: ModelInputs, limits: Limits, options: dict[str, Any]
) -> dict[str, Signature]:
    """`options` has what the user said about explanations, such as `baseline`."""
    spec = dict(zip(sample_request(inputs), inputs.specs(), strict=True))

    def tensors(request: Request) -> list[tf.Tensor]:
        free = [
            tf.shape(request[name])[axis]
            for name, own in spec.items()
            for axis in range(1, own.shape.rank)
            if own.shape[axis] is None
        ]
        message = f"An axis of free length may have at most {limits.max_tokens} entries"
        request = checked(request, (tf.stack([0, *free]) <= limits.max_tokens, message))
        return [request[name] for name in spec]

    def predict(request: Request) -> Request:
        return named_outputs(predicted(model, inputs.for_model(tensors(request))))

    def attention(request: Request) -> Request:
        with recorded_attention(layers_in(model, _ATTENTION)) as calls:
            predict(request)
        outputs = {}
        names = safe_names([layer.name for layer, _ in calls], "attention")
        for name, (_, scores) in zip(names, calls, strict=True):
            if isinstance(scores, EdgeScores):
                outputs[f"{name}_edges"], scores = scores
            outputs[name] = tf.cast(scores, "float32")
        return outputs

    signatures = {"serving_default": Signature(spec, predict)}
    if layers_in(model, _ATTENTION):
        signatures["attention"] = Signature(spec, attention)
    try:
        explainer = Explainer(model, inputs, list(spec), limits, options)
    except ValueError as error:
        if options:
            raise
        warnings.warn(f"The export has no `explain` signature. {error}", stacklevel=4)
        return signatures

    def explain(request: Request) -> Request:
        return explainer(request, tensors(request))

    return signatures | {"explain": Signature(spec | EXPLAIN_SPEC, explain)}


def named_outputs(outputs: Any) -> Request:
    """Half-precision ones become float32, which REST can carry."""
    by_key = isinstance(outputs, Mapping) and all(map(tf.is_tensor, outputs.values()))
    if by_key:
        keys = sorted(outputs)
        names, flat = safe_names(keys, "output"), [outputs[key] for key in keys]
    else:
        flat = keras.tree.flatten(outputs)
        names = ["outputs"] if len(flat) == 1 else [f"output_{i}" for i in range(len(flat))]
    return {
        name: tf.cast(x, "float32") if x.dtype in ("float16", "bfloat16") else x
        for name, x in zip(names, flat, strict=True)
    }
