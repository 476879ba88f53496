"""Signatures of the text and table models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from kerasgx.attribution.integral.gates import integrate_gates
from kerasgx.attribution.subjects.row_subject import (
    attention_matrices,
    attention_scores,
    gated_outputs,
)
from kerasgx.attribution.subjects.subject import quantity_of
from kerasgx.models import Model
from kerasgx.serving.answers import check_of, prediction
from kerasgx.serving.guards import (
    EXPLAIN_SPEC,
    Limits,
    Request,
    Signature,
    checked,
    known_target,
)
from kerasgx.serving.text_requests import read_texts, text_spec


def _signatures(
    model: Model,
    spec: dict[str, tf.TensorSpec],
    to_batch: Callable[[Request], Request],
    limits: Limits,
) -> dict[str, Signature]:
    def encode(request: Request) -> Request:
        return model.encoder.encode_raw(to_batch(request))

    def predict(request: Request) -> Request:
        return prediction(model, model.calibrated_outputs(encode(request)))

    def explain(request: Request) -> Request:
        request = known_target(request, len(model.task.names))
        encoded = encode(request)
        gates, forward = tf.cast(encoded["real"], "float32"), partial(gated_outputs, model)
        integral = integrate_gates(
            forward,
            quantity_of(model),
            gates,
            encoded,
            request["target"],
            limits.rule(),
            request["max_steps"],
        )
        return {"scores": integral.attributions[0]} | check_of(integral, model.task.explained_as)

    def attention(request: Request) -> Request:
        count, length = tf.unstack(tf.shape(request["words"], "int64"))
        message = f"Attention may have at most {limits.max_values} pairs of tokens in a request"
        request = checked(request, (count * length**2 <= limits.max_values, message))
        encoded = encode(request)
        return {
            "scores": attention_matrices(model, encoded),
            "received": attention_scores(model, "attention", encoded),
        }

    signatures = {
        "serving_default": Signature(spec, predict),
        "explain": Signature(spec | EXPLAIN_SPEC, explain),
    }
    return signatures | (
        {"attention": Signature(spec, attention)} if model.network.attention_methods else {}
    )


def table_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """A request has one input for each plain column, and a text's inputs for all text columns."""
    spec = {
        name: tf.TensorSpec([None], "string" if column.kind == "category" else "float64")
        for name, column in zip(model.schema.input_names, model.schema.columns, strict=True)
    }

    texts = model.encoder.texts if model.schema.texts else None

    def to_batch(request: Request) -> Request:
        count = tf.shape(next(iter(request.values())))[0]
        batch = {}
        for kind, dtype in (("numbers", "float64"), ("categories", "string")):
            own = [request[name][:, None] for name in spec if spec[name].dtype == dtype]
            batch[kind] = tf.concat([tf.zeros((count, 0), dtype), *own], axis=1)
        batch = checked(batch, (~tf.math.is_inf(batch["numbers"]), "No number may be infinite"))
        return batch | (read_texts(request, texts, limits) if texts else {})

    return _signatures(model, spec | (text_spec(texts) if texts else {}), to_batch, limits)


def text_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """A request has padded words and their number, and whatever else the encoder needs."""
    to_batch = partial(read_texts, encoder=model.encoder, limits=limits)
    return _signatures(model, text_spec(model.encoder), to_batch, limits)
