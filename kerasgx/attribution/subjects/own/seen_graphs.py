"""The graphs that a user's model works on, as its graph layers see them in one plain call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.graph_gating import edge_keys
from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.integral.paths import Arrays
from kerasgx.attribution.taps import Call, layers_in, recorded
from kerasgx.layers import GraphPooling
from kerasgx.layers.checks import is_sparse
from kerasgx.layers.message_passing import MessagePassing

_OF_EDGES = ("edge_features", "edge_weights")


@dataclass(frozen=True)
class SeenGraphs:
    """A padded batch of graphs, or one graph that may be a disjoint batch of several."""

    inputs: Arrays
    output: np.ndarray
    calls: list[Call]
    """The recorded calls of the graph layers' `prepare`."""
    graph_ids: np.ndarray | None

    @classmethod
    def of(cls, call: ModelCall, inputs: Arrays) -> SeenGraphs:
        with (
            recorded(layers_in(call.model, MessagePassing), "prepare") as calls,
            recorded(layers_in(call.model, GraphPooling)) as poolings,
        ):
            output = np.asarray(call.chosen(list(map(tf.constant, inputs))), float)
        for one in calls:
            if one.arguments.get("x_target") is not None or is_sparse(one.arguments["adjacency"]):
                raise ValueError(
                    "Edges are scored in edge lists and dense adjacencies of one kind of node, but "
                    f"layer {one.layer.name!r} is given a bipartite or a sparse one."
                )
        if len(shapes := {tuple(one.given.shape[:-1]) for one in calls}) != 1:
            raise ValueError(
                "The model's graph layers must all run on the same nodes, for edges to be scored. "
                f"They ran on {sorted(shapes)}. `gx.integrated_gradients` scores the inputs alone."
            )
        ids = [one.arguments.get("graph_ids") for one in poolings]
        return cls(inputs, output, calls, next((np.asarray(x) for x in ids if x is not None), None))

    @property
    def is_padded_batch(self) -> bool:
        return bool(self.calls[0].given.ndim == 3)

    @property
    def num_nodes(self) -> int:
        return int(self.calls[0].given.shape[-2])

    @property
    def hops(self) -> int:
        return len(self.calls)

    @cached_property
    def _edges(self) -> np.ndarray:
        """Rows of (graph, source, target), sorted by graph, less the loops that a layer adds."""
        found = []
        for layer, _, (_, graph) in self.calls:
            rows = np.stack(graph.ends(), axis=-1)[np.asarray(graph.present)[..., 0]]
            found.append(rows[rows[:, 1] != rows[:, 2]] if layer.self_loops else rows)
        rows = np.concatenate(found).astype(np.int64)
        return rows[np.argsort(rows[:, 0], kind="stable")]

    def edges(self, row: int) -> np.ndarray:
        """The distinct (source, target) pairs of one row of a batch, sorted by target."""
        start, end = np.searchsorted(self._edges[:, 0], [row, row + 1])
        return pairs_of(np.unique(edge_keys(*self._edges[start:end, 1:].T)))

    def real_nodes(self, row: int) -> np.ndarray:
        mask = self.calls[0].arguments["mask"]
        if mask is None:
            return np.arange(self.num_nodes)
        return np.flatnonzero(np.asarray(mask).reshape(-1, self.num_nodes)[row])

    @cached_property
    def roles(self) -> list[str | None]:
        """What each input is: a layer's argument, a row for each node, edge or graph, or None."""
        return list(map(self._role, self.inputs))

    def _role(self, array: np.ndarray) -> str | None:
        arguments: dict[str, Any] = {"graph_ids": self.graph_ids}
        for call in self.calls:
            arguments |= {key: x for key, x in call.arguments.items() if x is not None}
            for name in (
                "graph_ids",
                "adjacency",
                "edges",
                "edge_features",
                "edge_weights",
                "mask",
            ):
                if arguments.get(name) is not None and np.array_equal(array, arguments[name]):
                    return name
            if array.ndim > 1 and np.array_equal(
                array.swapaxes(-1, -2), arguments.get("edges", ())
            ):
                return "transposed_edges"
        sizes = {"per_node": self.num_nodes}
        if "edges" in arguments:
            sizes["per_edge"] = arguments["edges"].shape[-2]
        if self.graph_ids is not None:
            sizes["per_graph"] = len(self.output)
            if array.ndim == 0 and array == len(self.output):
                return "num_graphs"
        length = array.shape[1:2] if self.is_padded_batch else array.shape[:1]
        return next((role for role, size in sizes.items() if length == (size,)), None)

    def cut(self, nodes: np.ndarray, graph: int | None) -> Arrays:
        """The inputs for some nodes and the edges among them, with a first axis of size 1.

        Args:
            graph: Their graph in a disjoint batch, which becomes a batch of that one alone.
        """
        arrays = [x[0] if self.is_padded_batch else x for x in self.inputs]
        numbers, kept = np.full(self.num_nodes + 1, -1), None
        numbers[nodes] = np.arange(len(nodes))
        if (edges := self.calls[0].arguments["edges"]) is not None:
            kept = (numbers[np.asarray(edges).reshape(-1, 2)] >= 0).all(axis=1)

        def part(array: np.ndarray, role: str | None) -> Any:
            if role in ("per_node", "mask"):
                return array[nodes]
            if role == "adjacency" or (role in _OF_EDGES and kept is None):
                return array[np.ix_(nodes, nodes)]
            if role in ("per_edge", *_OF_EDGES):
                return array[kept]
            if role in ("edges", "transposed_edges"):
                return numbers[(array[kept] if role == "edges" else array[:, kept]).astype(int)]
            if graph is not None and role in ("graph_ids", "per_graph", "num_graphs"):
                alone = {"graph_ids": np.zeros(len(nodes)), "num_graphs": 1}
                return array[[graph]] if role == "per_graph" else alone[role]
            return array

        pairs = zip(arrays, self.roles, strict=True)
        return [np.asarray(part(array, role), array.dtype)[None] for array, role in pairs]


def pairs_of(keys: np.ndarray) -> np.ndarray:
    """The (source, target) rows of these `edge_keys`."""
    return np.stack(np.divmod(keys, edge_keys(0, 1))[::-1], axis=1)
