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
from kerasgx.serving.signatures.answers import check_of, prediction
from kerasgx.serving.signatures.columns import column_input, joined
from kerasgx.serving.signatures.guards import Limits, Request, Screened, Signature, explaining
from kerasgx.serving.signatures.texts import Texts, padded

Step = Callable[[Request], Request]


def _predict(model: Model, encode: Step, request: Request) -> Request:
    return prediction(model, model.calibrated_outputs(encode(request)))


def _explain(model: Model, encode: Step, limits: Limits, request: Request) -> Request:
    encoded = encode(request)
    integral = integrate_gates(
        partial(gated_outputs, model),
        quantity_of(model),
        tf.cast(encoded["real"], "float32"),
        encoded,
        request["target"],
        limits.rule(),
        request["max_steps"],
    )
    return {"scores": integral.attributions[0]} | check_of(integral, model.task.explained_as)


def table_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """The signatures of a model of tables.

    A request has one input for each plain column, and a text's inputs for all text columns.
    """
    schema = model.schema
    columns = {
        name: column_input(column, (None,))
        for name, column in zip(schema.input_names, schema.columns, strict=True)
    }
    texts = Texts(model.encoder.texts, limits, schema.texts) if schema.texts else None
    inputs = columns | (texts.inputs if texts else {})

    def screen(request: Request) -> Screened:
        count = tf.shape(next(iter(request.values())))[0]
        arrays = joined([request[name] for name in columns], count)
        finite = ~tf.math.is_inf(arrays["numbers"]), "No number may be infinite"
        of_texts, conditions = texts.screen(request) if texts else ({}, [])
        return arrays | of_texts, [finite, *conditions]

    def encode(request: Request) -> Request:
        arrays = {name: request[name] for name in ("numbers", "categories")}
        return model.encoder.encode_raw(arrays | (texts.arrays(request) if texts else {}))

    def widened(answer: Request, width: tf.Tensor) -> Request:
        count = len(columns) + len(schema.texts) * width
        return answer | {"scores": padded(answer["scores"], count, [1])}

    predict: Step = partial(_predict, model, encode)
    explain: Step = partial(_explain, model, encode, limits)
    if texts:
        predict, explain = texts.by_length(predict), texts.by_length(explain, widened)
    return {
        "serving_default": Signature(inputs, predict, screen),
        "explain": explaining(Signature(inputs, explain, screen), len(model.task.names), limits),
    }


def text_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """The signatures of a model of texts.

    A request has padded words and their number, and whatever else the encoder needs.
    """
    texts = Texts(model.encoder, limits)

    def encode(request: Request) -> Request:
        return model.encoder.encode_raw(texts.arrays(request))

    def signature(function: Step, **axes: list[int]) -> Signature:
        """Makes a signature. For each output, `axes` lists the axes that run over the tokens."""

        def widened(answer: Request, width: tf.Tensor) -> Request:
            return answer | {name: padded(answer[name], width, x) for name, x in axes.items()}

        return Signature(texts.inputs, texts.by_length(function, widened), texts.screen)

    def attention(request: Request) -> Request:
        encoded = encode(request)
        return {
            "scores": attention_matrices(model, encoded),
            "received": attention_scores(model, "attention", encoded),
        }

    explain = signature(partial(_explain, model, encode, limits), scores=[1])
    signatures = {
        "serving_default": signature(partial(_predict, model, encode)),
        "explain": explaining(explain, len(model.task.names), limits),
    }
    if model.network.attention_methods:
        function = signature(attention, scores=[3, 4], received=[1]).function
        signatures["attention"] = Signature(texts.inputs, function, texts.screen_for_attention)
    return signatures
