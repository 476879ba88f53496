"""Signatures of the models of graphs, nodes and links. A request is a padded batch of graphs."""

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

_FOCUS: dict[str, dict[str, tf.TensorSpec]] = {
    "graph": {},
    "node": {"node": PER_ROW},
    "link": {"pair": tf.TensorSpec((None, 2), "int32")},
}
_NAMES_OF_FOCUS = ("node", "pair", "pairs")
_COUNTED = {
    "num_nodes": ("features", "node_numbers"),
    "num_edges": ("sources", "targets", "edge_features", "edge_weights"),
    "num_pairs": ("pairs",),
}
"""The inputs whose real length each of these gives."""


def graph_signatures(model: Any, limits: Limits) -> dict[str, Signature]:
    """A request for an explanation or for attention also names its node or pair, if any."""
    schema, per_item = model.schema, tf.TensorSpec((None, None), "int32")
    spec = {
        "features": tf.TensorSpec((None, None, schema.scaling.num_features)),
        "sources": per_item,
        "targets": per_item,
        "num_nodes": PER_ROW,
        "num_edges": PER_ROW,
    }
    if count := schema.edge_scaling.num_features:
        spec["edge_features"] = tf.TensorSpec((None, None, count))
    if schema.edge_scaling.weighted:
        spec["edge_weights"] = tf.TensorSpec((None, None))
    if "node_numbers" in model.encoder.field_spec:
        spec["node_numbers"] = per_item
    focused = spec | _FOCUS[schema.kind]
    if schema.kind == "link":
        spec |= {"pairs": tf.TensorSpec((None, None, 2), "int32"), "num_pairs": PER_ROW}

    def predict(request: Request) -> Request:
        return prediction(model, edge_outputs(model, None, _fields(model, request)))

    def explain(request: Request) -> Request:
        request = known_target(request, len(model.task.names))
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

    signatures = {
        "serving_default": Signature(spec, predict),
        "explain": Signature(focused | EXPLAIN_SPEC, explain),
    }
    return signatures | (
        {"attention": Signature(focused, attention)} if model.network.attention_methods else {}
    )


def _fields(model: Any, request: Request) -> Request:
    """A request as padded `Field`s."""
    schema, scaling = model.schema, model.schema.edge_scaling
    request, real, listed = _checked_graphs(schema, request)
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
    if schema.kind == "link" or (schema.self_loops and not scaling.num_values):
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


def _checked_graphs(schema: Any, request: Request) -> tuple[Request, tf.Tensor, tf.Tensor]:
    """The request with zeros for padding, and which of its nodes and edges are real."""
    groups = {
        count: [name for name in names if name in request]
        for count, names in _COUNTED.items()
        if count in request
    }
    sizes = {count: tf.shape(request[names[0]])[1] for count, names in groups.items()}
    conditions = [same_size(request, names, 1) for names in groups.values()]
    for count, (first, *_) in groups.items():
        least = int(count == "num_nodes")
        bounds = f"{least} to the length of {first}"
        conditions.append(within(request, count, least, sizes[count], bounds))
    request = checked(request, *conditions)
    masks = {count: tf.sequence_mask(request[count], size) for count, size in sizes.items()}
    for count, names in groups.items():
        for name in names:
            mask = masks[count][..., None] if request[name].shape.rank == 3 else masks[count]
            request[name] = tf.where(mask, request[name], tf.zeros((), request[name].dtype))

    conditions = [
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
    return checked(request, *conditions), masks["num_nodes"], masks["num_edges"]


def _firsts(
    listed: tf.Tensor, receivers: tf.Tensor, sources: tf.Tensor, size: tf.Tensor
) -> tf.Tensor:
    """Of a repeated edge without data only the first counts, as in a `Graph`."""
    keys = tf.cast(receivers, "int64") * tf.cast(size, "int64") + tf.cast(sources, "int64")
    distinct, kinds = tf.unique(tf.reshape(tf.where(listed, keys, -1), [-1]))
    places = tf.range(tf.size(kinds))
    firsts = tf.gather(tf.math.unsorted_segment_min(places, kinds, tf.size(distinct)), kinds)
    return listed & tf.reshape(firsts == places, tf.shape(listed))
