"""Signatures of a user's own Keras model."""

import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gradients import held_inputs
from kerasgx.attribution.any_model.keras_model import DifferentiableModel
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.integral.path_integral import Paths, integrate
from kerasgx.attribution.taps import layers_in, recorded_attention
from kerasgx.layers import EdgeScores, GraphAttention, SeqSelfAttention
from kerasgx.serving.answers import check_of
from kerasgx.serving.guards import EXPLAIN_SPEC, Limits, Request, Signature, checked, known_target
from kerasgx.tables.schema import safe_names

_FREE_SIZE = 3
_ATTENTION = (GraphAttention, SeqSelfAttention, keras.layers.MultiHeadAttention)


def made_up_example(model: keras.Model) -> Any:
    """Inputs of the shapes that a Sequential or Functional model declares."""
    if getattr(model, "inputs", None) is None:
        raise ValueError(
            "This model does not declare its inputs. Pass a small batch as `example=`."
        )
    rng, arrays = np.random.default_rng(0), []
    for tensor in model.inputs:
        shape = [size or _FREE_SIZE for size in tensor.shape]
        values = rng.random(shape) if "float" in tensor.dtype else rng.integers(2, size=shape)
        arrays.append(np.full(shape, "a", object) if tensor.dtype == "string" else values)
    return keras.tree.pack_sequence_as(model.inputs[0] if len(arrays) == 1 else model.input, arrays)


def sample_request(inputs: ModelInputs) -> dict[str, np.ndarray]:
    return dict(zip(safe_names(inputs.names, "input"), inputs.arrays, strict=True))


def keras_signatures(
    model: keras.Model, inputs: ModelInputs, limits: Limits
) -> dict[str, Signature]:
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
        return named_outputs(model(inputs.pack(tensors(request)), training=False))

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
        function = DifferentiableModel(
            model, inputs, inputs.specs(), held_inputs(inputs), None, None
        )
    except ValueError as error:
        warnings.warn(f"The export has no `explain` signature. {error}", stacklevel=3)
        return signatures

    def explain(request: Request) -> Request:
        request = known_target(request, function.num_outputs or 2**31)
        moving, fixed = function.split_tensors(tensors(request))
        paths = Paths(moving, [tf.zeros_like(x[:1]) for x in moving], fixed)
        integral = integrate(
            function.outputs,
            paths,
            request["target"],
            limits.rule(),
            max_steps=request["max_steps"],
        )
        origins = function.origins()
        names = safe_names([list(spec)[source] for source, _ in origins], "input")
        return check_of(integral, "outputs") | {
            f"{name}_scores": tf.reduce_sum(part, list(range(rank, part.shape.rank)))
            for name, (_, rank), part in zip(names, origins, integral.attributions, strict=True)
        }

    return signatures | {"explain": Signature(spec | EXPLAIN_SPEC, explain)}


def named_outputs(outputs: Any) -> Request:
    """Half-precision ones become float32, which REST can carry."""
    flat = [
        tf.cast(x, "float32") if x.dtype in ("float16", "bfloat16") else x
        for x in keras.tree.flatten(outputs)
    ]
    if isinstance(outputs, dict) and len(outputs) == len(flat):
        return dict(zip(safe_names(sorted(outputs), "output"), flat, strict=True))
    return (
        {"outputs": flat[0]} if len(flat) == 1 else {f"output_{i}": x for i, x in enumerate(flat)}
    )
