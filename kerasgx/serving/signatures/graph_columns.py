"""The signatures of a graph model that was trained from files, which take those files' columns."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.encoders.string_ids import StringIds
from kerasgx.serving.description import OF_FEATURES
from kerasgx.serving.signatures.columns import column_input, joined
from kerasgx.serving.signatures.guards import (
    Condition,
    Limits,
    Request,
    Screened,
    Signature,
    checked,
    counted,
)
from kerasgx.tables.columns import MISSING
from kerasgx.tables.features import Features
from kerasgx.tables.graph_columns import GraphColumns, NodeFeatures, raw_columns


class _Encoding:
    """What `NodeFeatures` computes, for padded columns inside the graph."""

    def __init__(self, features: NodeFeatures, names: list[str], count: str, whose: str) -> None:
        self._features, self._count = Features(features.schema.columns), count
        self._fills = np.array(features.fills) * self._features.is_measure
        self.ids = [StringIds(known, any_case=True) for known in self._features.categories]
        self.inputs = {
            name: column_input(column, (None, None), f"Each {whose}'s")
            for name, column in zip(names, features.schema.columns, strict=True)
        }

    def __call__(self, request: Request, limits: Limits) -> tuple[tf.Tensor, list[Condition]]:
        """The `(rows, nodes or edges, features)` of a request, and the conditions on its rows."""
        features = self._features
        request, real, fits = counted(request, self._count, list(self.inputs))
        conditions = [fits] + [
            (~tf.math.is_inf(request[name]), f"{name} may not be infinite")
            for name, one in self.inputs.items()
            if one.dtype == "float64"
        ]
        # One category can become thousands of features.
        request = checked(request, limits.of_values(tf.size(real, "int64") * len(features.names)))
        arrays = joined([tf.reshape(request[name], [-1]) for name in self.inputs], tf.size(real))
        names = arrays["categories"]
        codes = [tf.cast(ids(names[:, i]), "float64") for i, ids in enumerate(self.ids)]
        signals = features.signals_of(arrays["numbers"], codes, names == MISSING, tf)
        values = features.of(tf.gather(signals, features.sources, axis=1), tf)
        values = tf.cast(tf.where(tf.math.is_nan(values), self._fills, values), "float32")
        return tf.reshape(values, [*tf.unstack(tf.shape(real)), len(features.names)]), conditions


def with_raw_columns(
    signatures: dict[str, Signature], schema: Any, limits: Limits
) -> dict[str, Signature]:
    """Adds signatures that take the files' columns, if the model has any.

    They get the usual names, and those that take features get the suffix `OF_FEATURES`.
    """
    if (columns := raw_columns(schema)) is None:
        return signatures
    node_names, edge_names = columns.input_names
    nodes = _Encoding(columns.nodes, node_names, "num_nodes", "node")
    edges = _Encoding(columns.edges, edge_names, "num_edges", "edge")
    tables = [ids.table for ids in (*nodes.ids, *edges.ids) if ids.strings]

    def screen(signature: Signature, request: Request) -> Screened:
        encoded = {name: request[name] for name in signature.inputs if name in request}
        conditions = []
        if nodes.inputs:
            encoded["features"], more = nodes(request, limits)
            conditions += more
        if edges.inputs:
            values, more = edges(request, limits)
            encoded, conditions = encoded | _edge_data(columns, values), conditions + more
        screened, more = signature.screen(encoded)
        return screened, conditions + more + ([] if columns.directed else [_both_ways(screened)])

    raw, of_features = {}, {}
    for name, signature in signatures.items():
        kept = {key: one for key, one in signature.inputs.items() if key not in columns.replaced}
        shared = replace(signature, function=_traced_once(signature.function))
        inputs = nodes.inputs | edges.inputs | kept
        raw[name] = replace(shared, inputs=inputs, screen=partial(screen, signature), tables=tables)
        of_features[name + OF_FEATURES] = shared
    return raw | of_features


def _traced_once(function: Callable[[Request], Request]) -> Callable[[Request], Request]:
    """Lets two signatures share one trace of a function, which halves the time of an export."""

    @cache
    def traced(*specs: tuple[str, tf.TensorSpec]) -> Any:
        return tf.function(function, autograph=False).get_concrete_function(dict(specs))

    return lambda request: traced(
        *((name, tf.TensorSpec(x.shape, x.dtype)) for name, x in sorted(request.items()))
    )(request)


def _edge_data(columns: GraphColumns, values: tf.Tensor) -> Request:
    names, data = columns.edges.names or [], {}
    if others := [place for place, name in enumerate(names) if name != columns.weight]:
        data["edge_features"] = tf.gather(values, others, axis=2)
    if columns.weight:
        data["edge_weights"] = values[..., names.index(columns.weight)]
    return data


def _both_ways(request: Request) -> Condition:
    """The condition that every edge is listed in both directions.

    A file lists an undirected edge once. If it were sent so, half of the messages would be lost.
    """
    sources, targets = (tf.cast(request[name], "int64") for name in ("sources", "targets"))
    forth, back = (tf.sort(a * 2**31 + b) for a, b in [(sources, targets), (targets, sources)])
    return tf.equal(forth, back), "Training's edges had no direction: list each both ways"
