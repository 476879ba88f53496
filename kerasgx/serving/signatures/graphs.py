"""Signatures of the models of graphs, nodes and links. A request is a padded batch of graphs."""

from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf
from keras import ops

from kerasgx.attribution.integral.gates import integrate_gates
from kerasgx.attribution.integral.path_integral import Integral
from kerasgx.attribution.subjects.graph_subject import (
    attention_flow,
    edge_feature_outputs,
    edge_outputs,
    feature_outputs,
)
from kerasgx.attribution.subjects.subject import quantity_of
from kerasgx.serving.signatures.answers import check_of, prediction
from kerasgx.serving.signatures.graph_columns import with_raw_columns
from kerasgx.serving.signatures.guards import (
    Input,
    Inputs,
    Limits,
    Request,
    Screened,
    Signature,
    counted,
    explaining,
    within,
)

_PER_ROW, _PER_ITEM = (None,), (None, None)
_FOCUS: dict[str, Inputs] = {
    "": {},
    "node": {"node": Input(_PER_ROW, "int32", "The position of the node that is asked about.")},
    "pair": {"pair": Input((None, 2), "int32", "The positions of the two nodes of a pair.")},
}
"""The input that names what is asked about, by a schema's `focus_name`."""
_PAIRS = {
    "pairs": Input((None, None, 2), "int32", "The pairs to score, as positions of nodes, padded."),
    "num_pairs": Input(_PER_ROW, "int32", "How many of the pairs are real."),
}
_NAMES_OF_FOCUS = ("node", "pair", "pairs")
_COUNTED = {
    "num_nodes": ("features", "node_numbers"),
    "num_edges": ("sources", "targets", "edge_features", "edge_weights"),
    "num_pairs": ("pairs",),
}
"""For each input that is a count, the padded inputs whose real length it gives."""
_NAMES_SHOWN = 8


def _inputs(model: Any) -> Inputs:
    schema, of_edges = model.schema, model.schema.edge_scaling

    def features(whose: str, count: int, names: Any) -> Input:
        listed = f" They start with {list(names[:_NAMES_SHOWN])}." if names else ""
        meaning = f"Each {whose}'s features as in training's Graph, unscaled, padded.{listed}"
        return Input((None, None, count), "float32", meaning)

    sources = "The position of each edge's source, padded. List an undirected edge both ways."
    inputs = {
        "features": features("node", schema.scaling.num_features, schema.feature_names),
        "sources": Input(_PER_ITEM, "int32", sources),
        "targets": Input(_PER_ITEM, "int32", "The position of the node that gets its message."),
        "num_nodes": Input(_PER_ROW, "int32", "How many of the nodes are real."),
        "num_edges": Input(_PER_ROW, "int32", "How many of the edges are real."),
    }
    if of_edges.num_features:
        inputs["edge_features"] = features("edge", of_edges.num_features, of_edges.names)
    if of_edges.weighted:
        inputs["edge_weights"] = Input(_PER_ITEM, "float32", "Each edge's weight, unscaled.")
    if "node_numbers" in model.encoder.field_spec:
        numbers = "Each node's place in the description's `known_nodes`, or -1 if it is new."
        inputs["node_numbers"] = Input(_PER_ITEM, "int32", numbers)
    return inputs


def graph_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """The signatures of a model of graphs, nodes or links.

    A request for an explanation or for attention also names its node or pair, if any.
    """
    schema, inputs = model.schema, _inputs(model)

    def predict(request: Request) -> Request:
        return prediction(model, edge_outputs(model, None, _fields(model, request)))

    def explain(request: Request) -> Request:
        fields, quantity = _fields(model, request), quantity_of(model)

        def integral(outputs: Any, gates: tf.Tensor) -> Integral:
            rest = fields, request["target"], limits.rule(), request["max_steps"]
            return integrate_gates(partial(outputs, model), quantity, gates, *rest)

        edges = integral(edge_outputs, tf.cast(fields["edges"][..., 0] >= 0, "float32"))
        nodes = integral(feature_outputs, tf.ones_like(fields["features"]))
        answer = check_of(edges, model.task.explained_as) | {
            "edge_scores": edges.attributions[0],
            "feature_scores": nodes.attributions[0],
            "node_scores": tf.reduce_sum(nodes.attributions[0], axis=2),
            "node_delta": nodes.delta,
            "node_completeness_gap": nodes.completeness_gap,
            "converged": edges.converged & nodes.converged,
        }
        if not (count := schema.edge_scaling.num_values):
            return answer
        values = integral(edge_feature_outputs, tf.ones_like(fields["edge_data"][..., :count]))
        return answer | {
            "edge_feature_scores": values.attributions[0],
            "edge_feature_delta": values.delta,
            "converged": answer["converged"] & values.converged,
        }

    def attention(request: Request) -> Request:
        edges, nodes = attention_flow(model, _fields(model, request))
        return {"edge_scores": edges, "node_scores": nodes}

    plain = Signature(inputs | (_PAIRS if schema.focus_name == "pair" else {}), predict)
    plain = replace(plain, screen=partial(_screen, schema))
    focused = replace(plain, inputs=inputs | _FOCUS[schema.focus_name])
    signatures = {
        "serving_default": plain,
        "explain": explaining(replace(focused, function=explain), len(model.task.names), limits),
    }
    if model.network.attention_methods:
        signatures["attention"] = replace(focused, function=attention)
    return with_raw_columns(signatures, schema, limits)


def _fields(model: Any, request: Request) -> Request:
    """Converts rows that passed `_screen` to the encoder's input: a padded `Field` for each."""
    schema, scaling = model.schema, model.schema.edge_scaling
    real = tf.sequence_mask(request["num_nodes"], tf.shape(request["features"])[1])
    listed = tf.sequence_mask(request["num_edges"], tf.shape(request["sources"])[1])
    sources, targets = request["sources"], request["targets"]
    count, size = tf.unstack(tf.shape(real))
    receivers = targets + size * tf.range(count)[:, None]
    data = tf.zeros([*tf.unstack(tf.shape(listed)), 0])
    if scaling.num_values:
        parts = [request["edge_features"]] if scaling.num_features else []
        parts += [request["edge_weights"][..., None]] if scaling.weighted else []
        data = tf.where(listed[..., None], scaling.scaled(tf.concat(parts, -1), ops), 0.0)
    else:
        listed = _firsts(listed, receivers, sources, size)
    if schema.focus_name == "pair" or (schema.self_loops and not scaling.num_values):
        listed &= sources != targets
    factors = tf.cast(listed, "float32") * (data[..., -1] if scaling.weighted else 1)
    degrees = tf.math.unsorted_segment_sum(factors, receivers, count * size)
    fields = {
        "features": tf.where(real[..., None], model.encoder.scaled(request["features"]), 0.0),
        "edges": tf.where(listed[..., None], tf.stack([sources, targets], axis=-1), -1),
        "edge_data": data,
        "degrees": tf.reshape(degrees, (count, size)) + float(schema.self_loops),
        "real": real,
    }
    for name in request.keys() & _NAMES_OF_FOCUS:
        fields["focus"] = request[name]
    return fields | {name: request[name] for name in ["node_numbers"] if name in request}


def _screen(schema: Any, request: Request) -> Screened:
    """Sets a request's padding to zero, and lists the conditions that each row must meet."""
    conditions = []
    for count, names in _COUNTED.items():
        if count in request:
            present = [name for name in names if name in request]
            least = 1 if count == "num_nodes" else 0
            request, _, fits = counted(request, count, present, least=least)
            conditions.append(fits)
    conditions += [
        (tf.math.is_finite(values), f"{name} must be finite")
        for name, values in request.items()
        if values.dtype.is_floating
    ]
    for name in ("sources", "targets", *_NAMES_OF_FOCUS):
        if name in request:
            last = tf.reshape(request["num_nodes"] - 1, [-1] + [1] * (request[name].shape.rank - 1))
            conditions.append(within(request, name, 0, last, "0 to num_nodes - 1"))
    if "edge_weights" in request:
        conditions.append((request["edge_weights"] >= 0, "edge_weights must be at least 0"))
    if "node_numbers" in request:
        last = len(schema.known_nodes) - 1
        conditions.append(within(request, "node_numbers", -1, last, f"0 to {last}, or -1 if new"))
    return request, conditions


def _firsts(
    listed: tf.Tensor, receivers: tf.Tensor, sources: tf.Tensor, size: tf.Tensor
) -> tf.Tensor:
    """Marks the first copy of each edge. As in a `Graph`, a repeat without data does not count."""
    keys = tf.cast(receivers, "int64") * tf.cast(size, "int64") + tf.cast(sources, "int64")
    distinct, kinds = tf.unique(tf.reshape(tf.where(listed, keys, -1), [-1]))
    places = tf.range(tf.size(kinds))
    firsts = tf.gather(tf.math.unsorted_segment_min(places, kinds, tf.size(distinct)), kinds)
    return listed & tf.reshape(firsts == places, tf.shape(listed))
