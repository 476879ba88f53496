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
    PER_ROW,
    Limits,
    Request,
    Signature,
    checked,
    known_target,
    same_size,
    within,
)
from kerasgx.text.graphs import BEFORE, REVERSED, SIMILAR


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
    """A request has one input for each column."""
    spec = {
        name: tf.TensorSpec([None], "string" if column.kind == "category" else "float64")
        for name, column in zip(model.schema.input_names, model.schema.columns, strict=True)
    }

    def to_batch(request: Request) -> Request:
        count = tf.size(request[next(iter(spec))])
        batch = {}
        for kind, dtype in (("numbers", "float64"), ("categories", "string")):
            own = [request[name][:, None] for name in spec if spec[name].dtype == dtype]
            batch[kind] = tf.concat([tf.zeros((count, 0), dtype), *own], axis=1)
        return checked(batch, (~tf.math.is_inf(batch["numbers"]), "No number may be infinite"))

    return _signatures(model, spec, to_batch, limits)


def text_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """A request has padded words and their number, and whatever the graph rule needs."""
    rule, count = model.schema.graph, model.schema.num_neighbors
    per_token = {"words": tf.TensorSpec((None, None), "string")}
    if rule == "dependency":
        per_token["heads"] = tf.TensorSpec((None, None), "int32")
        if model.schema.uses_relations:
            per_token["dependencies"] = tf.TensorSpec((None, None), "string")
    elif rule == "similarity":
        per_token["neighbours"] = tf.TensorSpec((None, None, count), "int32")

    def to_batch(request: Request) -> Request:
        width = tf.shape(request["words"])[1]
        request = checked(
            request,
            same_size(request, list(per_token), 1),
            (width <= limits.max_tokens, f"A text may have at most {limits.max_tokens} tokens"),
            within(request, "length", 0, width, "0 to the length of words"),
        )
        # A batching server pads with copies of a request's first value, so only `length` tells.
        real = tf.sequence_mask(request["length"], width)
        request = checked(request, ((request["words"] != "") | ~real, "No word may be empty"))
        batch = {"words": tf.where(real, request["words"], "")}
        if rule is not None:
            batch |= _links(rule, count, request, real)
        return {name: batch[name] for name in model.schema.fields}

    return _signatures(model, per_token | {"length": PER_ROW}, to_batch, limits)


def _links(rule: str, count: int, request: Request, real: tf.Tensor) -> Request:
    """The edges of `to_graphs`, from a few sources for each token; -1 is none."""
    own = tf.broadcast_to(tf.range(tf.shape(real)[1]), tf.shape(real))[..., None]
    if rule == "static":
        sources = own - tf.range(1, count + 1)
        labels = tf.constant([BEFORE.format(distance + 1) for distance in range(count)])
    else:
        name, lowest = ("heads", 0) if rule == "dependency" else ("neighbours", -1)
        given = request[name][..., None] if rule == "dependency" else request[name]
        given = {name: tf.where(real[..., None], given, own)}
        last = tf.where(real, request["length"][:, None] - 1, own[..., 0])[..., None]
        sources = checked(given, within(given, name, lowest, last, f"{lowest} to length - 1"))[name]
        labels = request["dependencies"][..., None] if "dependencies" in request else SIMILAR
    linked = real[..., None] & (sources >= 0) & (sources != own)
    edges = tf.where(linked[..., None], tf.stack([sources, own + 0 * sources], axis=-1), -1)
    relations = tf.broadcast_to(labels, tf.shape(sources))
    if rule == "dependency":
        edges = tf.concat([edges, edges[..., ::-1]], axis=2)
        relations = tf.concat([relations, tf.strings.join([REVERSED, relations])], axis=2)
        repeated = linked & (tf.gather(sources, sources[..., 0], batch_dims=1) == own)
    else:
        ordered = tf.sort(tf.where(linked, sources, -1))
        repeated = (ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] >= 0)
    rows = tf.shape(real)[0]
    links = {
        "edges": tf.reshape(edges, (rows, -1, 2)),
        "relations": tf.reshape(relations, (rows, -1)),
    }
    return checked(links, (~repeated, "Two tokens may be linked only once"))
