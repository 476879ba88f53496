"""Signatures of the models of graphs and nodes. A request is a padded batch of graphs."""

from functools import partial
from typing import Any

import tensorflow as tf

from kerasgx.attribution.integral.gates import integrate_gates
from kerasgx.attribution.subjects.graph_subject import attention_flow, edge_outputs, feature_outputs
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


def graph_signatures(model: Any, limits: Limits, by_node: bool = False) -> dict[str, Signature]:
    """With `by_node`, a request for an explanation or for attention also names a node."""
    per_edge = tf.TensorSpec((None, None), "int32")
    spec = {
        "features": model.encoder.field_spec["features"],
        "sources": per_edge,
        "targets": per_edge,
        "num_nodes": PER_ROW,
        "num_edges": PER_ROW,
    }
    focused = spec | ({"node": PER_ROW} if by_node else {})

    def predict(request: Request) -> Request:
        return prediction(model, edge_outputs(model, None, _fields(model, request)))

    def explain(request: Request) -> Request:
        request = known_target(request, len(model.task.names))
        fields, quantity = _fields(model, request), quantity_of(model)
        rest = fields, request["target"], limits.rule(), request["max_steps"]
        edge_gates = tf.cast(fields["edges"][..., 0] >= 0, "float32")
        edges = integrate_gates(partial(edge_outputs, model), quantity, edge_gates, *rest)
        nodes = integrate_gates(
            partial(feature_outputs, model), quantity, tf.ones_like(fields["features"]), *rest
        )
        return check_of(edges, model.task.explained_as) | {
            "edge_scores": edges.attributions[0],
            "feature_scores": nodes.attributions[0],
            "node_scores": tf.reduce_sum(nodes.attributions[0], axis=2),
            "node_delta": nodes.delta,
            "node_completeness_gap": nodes.completeness_gap,
            "converged": edges.converged & nodes.converged,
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
    """A request as padded `Field`s. Of a repeated edge only the first counts, as in a `Graph`."""
    count, size = tf.unstack(tf.shape(request["features"])[:2])
    width = tf.shape(request["sources"])[1]
    request = checked(
        request,
        same_size(request, ["sources", "targets"], 1),
        within(request, "num_nodes", 1, size, "1 to the length of features"),
        within(request, "num_edges", 0, width, "0 to the length of sources"),
    )
    real = tf.sequence_mask(request["num_nodes"], size)
    listed = tf.sequence_mask(request["num_edges"], width)
    request |= {name: tf.where(listed, request[name], 0) for name in ("sources", "targets")}
    request["features"] = tf.where(real[..., None], request["features"], 0.0)
    last, bounds = request["num_nodes"] - 1, "0 to num_nodes - 1"
    request = checked(
        request,
        (tf.math.is_finite(request["features"]), "features must be finite"),
        *(within(request, name, 0, last[:, None], bounds) for name in ("sources", "targets")),
        *([within(request, "node", 0, last, bounds)] if "node" in request else []),
    )
    sources, targets = request["sources"], request["targets"]
    if model.schema.self_loops:
        listed &= sources != targets
    receivers = targets + size * tf.range(count)[:, None]
    keys = tf.cast(receivers, "int64") * tf.cast(size, "int64") + tf.cast(sources, "int64")
    distinct, kinds = tf.unique(tf.reshape(tf.where(listed, keys, -1), [-1]))
    places = tf.range(tf.size(kinds))
    firsts = tf.gather(tf.math.unsorted_segment_min(places, kinds, tf.size(distinct)), kinds)
    listed &= tf.reshape(firsts == places, tf.shape(listed))
    degrees = tf.math.unsorted_segment_sum(tf.cast(listed, "float32"), receivers, count * size)
    fields = {
        "features": tf.where(real[..., None], model.encoder.scaled(request["features"]), 0.0),
        "edges": tf.where(listed[..., None], tf.stack([sources, targets], axis=-1), -1),
        "degrees": tf.reshape(degrees, (count, size)) + float(model.schema.self_loops),
        "real": real,
    }
    return fields | ({"focus": request["node"]} if "node" in request else {})
