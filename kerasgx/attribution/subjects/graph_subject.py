"""The zoo's models of nodes and of whole graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.integral.gates import Gated, GatedFunction
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.subjects.methods import GATE_METHODS, GRADIENT_METHODS, Request
from kerasgx.attribution.subjects.subject import Subject, ZooModel, quantity_of
from kerasgx.attribution.taps import recorded_attention
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.neighbourhood import Field, Reach
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.tracing import Traced

_FIELDS_AT_ONCE = 256
_FEATURES_PER_POSITION = 16

Tensors = dict[str, Any]


def edge_outputs(model: ZooModel, gates: tf.Tensor | None, fields: Tensors) -> tf.Tensor:
    """The outputs for padded fields, with the message along each edge scaled by its gate."""
    return model.calibrated_outputs(model.encoder.encode_fields(fields, gates))


def feature_outputs(model: ZooModel, gates: tf.Tensor, fields: Tensors) -> tf.Tensor:
    """The outputs for padded fields, with a gate for each node or for each of its features."""
    gates = gates[..., None] if gates.shape.rank == 2 else gates
    features = tf.ensure_shape(fields["features"] * gates, fields["features"].shape)
    return edge_outputs(model, None, fields | {"features": features})


def edge_feature_outputs(model: ZooModel, gates: tf.Tensor, fields: Tensors) -> tf.Tensor:
    """The outputs for padded fields, with a gate for each value of each edge.

    A weight's share of attention has no gate, and stays.
    """
    data, scaling = fields["edge_data"], model.schema.edge_scaling  # type: ignore[attr-defined]
    num_ungated = 1 if scaling.weighted else 0
    factors = tf.pad(gates, [(0, 0), (0, 0), (0, num_ungated)], constant_values=1)
    return edge_outputs(
        model, None, fields | {"edge_data": tf.ensure_shape(data * factors, data.shape)}
    )


def followed_back(share: tf.Tensor, calls: list[tuple[Any, Any]]) -> tuple[list[Any], tf.Tensor]:
    """Follows attention back from the nodes' shares of the answer.

    A residual layer keeps half of a node's share with the node (Abnar and Zuidema, 2020).

    Args:
        calls: Each layer that ran, with its `EdgeScores` for one graph.

    Returns:
        For each call the flow along its edges, and each node's share where the flows end.
    """
    flows: list[tf.Tensor] = []
    for layer, (links, scores) in reversed(calls):
        kept = 0.5 if layer.residual else 0.0
        attention = tf.reduce_mean(tf.cast(scores, "float32"), axis=1)
        flows.insert(0, (1 - kept) * tf.gather(share, links[:, 1]) * attention)
        share = tf.tensor_scatter_nd_add(kept * share, links[:, :1], flows[0])
    return flows, share


def attention_flow(model: ZooModel, fields: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
    """The attention that flows along each edge of padded fields, and that ends at each node."""
    with recorded_attention(model.network.attention_layers) as calls:
        edge_outputs(model, None, fields)
    share = model.encoder.read_from(fields)
    share /= tf.reduce_sum(share, axis=1, keepdims=True)
    places, listed = model.encoder.unpadded(fields)
    by_layer, share = followed_back(tf.gather_nd(share, places), calls)
    flows = tf.add_n([flow[: tf.shape(listed)[0]] for flow in by_layer])
    return (
        tf.scatter_nd(listed, flows, tf.shape(fields["edges"], "int64")[:2]),
        tf.scatter_nd(places, share, tf.shape(fields["real"], "int64")),
    )


class GraphSubject(Subject):
    """A zoo model of graphs. It scores edges, the nodes' features and any edge features."""

    def __init__(self, model: ZooModel) -> None:
        super().__init__(model)
        spec, quantity = model.encoder.field_spec, quantity_of(model)
        self.methods = (*GATE_METHODS, *model.network.attention_methods)
        self._edges = GatedFunction(partial(edge_outputs, model), quantity, spec)
        self._nodes = GatedFunction(partial(feature_outputs, model), quantity, spec)
        self._features = GatedFunction(partial(feature_outputs, model), quantity, spec, gate_rank=3)
        self._edge_features = GatedFunction(partial(edge_feature_outputs, model), quantity, spec, 3)
        self._flow = Traced(partial(attention_flow, model), spec)

    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        return (gated for gated, _ in self._batches(examples))

    def _batches(self, examples: Sequence[Any]) -> Iterator[tuple[Gated, list[Field]]]:
        for some in in_batches(np.arange(len(examples)), _FIELDS_AT_ONCE):
            fields = [self._model.schema.field(*examples[i]) for i in some]
            sizes = [len(f.edges) + f.features.size // _FEATURES_PER_POSITION for f in fields]
            for rows in length_buckets(sizes, _FIELDS_AT_ONCE):
                bucket = [fields[row] for row in rows]
                graphs = [examples[i][0] for i in some[rows]]
                fixed = pad(list(map(self._arrays, graphs, bucket, strict=True)))
                fixed["focus"] = np.array([field.focus for field in bucket], np.int32)
                counts = np.array([len(field.edges) for field in bucket])
                shape = fixed["edges"].shape[1:2]
                yield Gated(self._edges, fixed, some[rows], counts, shape), bucket

    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        by_feature = request.method in GRADIENT_METHODS
        for edges, fields in self._batches(examples):
            nodes = replace(
                edges,
                function=self._features if by_feature else self._nodes,
                counts=edges.fixed["real"].sum(axis=1),
                shape=edges.fixed["features"].shape[1 : 3 if by_feature else 2],
            )
            scored = [
                request.score(gated, partial(self._look_inside, gated, part))
                for part, gated in enumerate((edges, nodes))
            ]
            of_values: list[Any] = [None] * len(fields)
            if by_feature and (count := self._model.schema.edge_scaling.num_values):
                values = replace(edges, function=self._edge_features, shape=(*edges.shape, count))
                of_values = request.score(values, partial(self._look_inside, values, 0))
            for position, field, *found in zip(
                edges.positions, fields, *scored, of_values, strict=True
            ):
                reach = Reach(field.nodes, field.edges, field.edge_rows)
                yield (
                    position,
                    GraphExplanation.of(self._model.schema, examples[position], reach, *found),
                )

    def _look_inside(self, gated: Gated, part: int) -> np.ndarray:
        return self._flow(gated.fixed)[part].numpy()

    def _arrays(self, graph: Graph, field: Field) -> dict[str, np.ndarray]:
        return {
            "features": field.features,
            "edges": field.edges,
            "edge_data": field.edge_data,
            "degrees": field.degrees,
            "real": np.ones(len(field.nodes), bool),
        } | self._model.schema.per_node(graph, field.nodes)
