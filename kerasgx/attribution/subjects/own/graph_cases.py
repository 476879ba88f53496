"""Each graph or node that is asked about, with the least of the inputs that gives its answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.integral.paths import Arrays
from kerasgx.attribution.subjects.own.seen_graphs import SeenGraphs
from kerasgx.graphs.neighbourhood import EdgeIndex

# Below this many nodes, cutting a graph down takes longer than it saves.
_WORTH_CUTTING = 64


@dataclass(frozen=True)
class Case:
    """One graph or node to explain. Nodes go by their positions in the user's arrays."""

    inputs: Arrays
    """The model's inputs for this case, each with a first axis of size 1."""
    present: np.ndarray
    """The nodes that `inputs` has, in order."""
    edges: np.ndarray
    """All edges among the `present` nodes, sorted by target."""
    focus: int | None
    """The row of the output that is about this case, if there are several."""
    row: int
    """The row of a padded batch that it is from."""
    members: np.ndarray
    """The nodes of its whole graph."""
    node: int | None
    field: tuple[np.ndarray, np.ndarray]
    """The nodes and edges that should be all that its answer depends on."""


def cases_of(
    seen: SeenGraphs, call: ModelCall, node: Any, may_cut: bool
) -> tuple[list[Case], bool]:
    """The graphs or nodes that a call asks about, and whether the user means just one."""
    finder = _Finder(seen, call, may_cut)
    rows = seen.output.shape[1:] if seen.is_padded_batch else seen.output.shape
    is_by_node = rows[:1] == (seen.num_nodes,) and seen.graph_ids is None
    if node is not None:
        nodes = np.atleast_1d(node)
        if not is_by_node or (seen.is_padded_batch and len(seen.output) > 1):
            raise ValueError(
                "`node` needs one graph, and an output with a row for each of its nodes. "
                f"Received: an output of shape {seen.output.shape} for {seen.num_nodes} nodes"
            )
        if nodes.dtype.kind not in "iu" or not np.isin(nodes, seen.real_nodes(0)).all():
            raise ValueError(
                f"`node` must be from 0 to {seen.num_nodes - 1}, and not masked. Received: {node=}"
            )
        return [finder.of_node(one, one) for one in nodes.tolist()], np.ndim(node) == 0
    if is_by_node and len(rows) > 1 and seen.num_nodes > 1:
        raise ValueError("This model answers for each node. Pass `node=` with one or a list.")
    if seen.is_padded_batch:
        return [finder.of_row(row) for row in range(len(seen.output))], False
    if seen.graph_ids is not None:
        return list(finder.of_disjoint_graphs()), False
    if len(rows) == 1:
        return [finder.of_row(0)], True
    # A model that holds its graph is often given the nodes to answer for.
    asked = [x.ravel() for x in seen.inputs if x.dtype.kind in "iu" and x.size == len(x) == rows[0]]
    if len(asked) == len(seen.inputs) == 1 and np.isin(asked[0], seen.real_nodes(0)).all():
        return [finder.of_node(one, row) for row, one in enumerate(asked[0].tolist())], False
    return [finder.of_row(0, focus) for focus in range(rows[0])], rows[0] == 1


class _Finder:
    """Makes cases, with the inputs cut down wherever that leaves the model's answer the same."""

    def __init__(self, seen: SeenGraphs, call: ModelCall, may_cut: bool) -> None:
        self._seen, self._call = seen, call
        self._may_cut = may_cut and "per_node" in seen.roles
        self._index = EdgeIndex(seen.edges(0), seen.num_nodes)
        # All cases share these, or their memory would grow with their number times the graph.
        self._everyone, self._members = np.arange(seen.num_nodes), seen.real_nodes(0)

    def of_row(self, row: int, focus: int | None = None) -> Case:
        members, edges = self._seen.real_nodes(row), self._seen.edges(row)
        return Case(
            self._whole(row), self._everyone, edges, focus, row, members, None, (members, edges)
        )

    def of_node(self, node: int, focus: int) -> Case:
        hops, members = self._seen.hops, self._members
        nodes, edges, _ = self._index.receptive_field(np.array([node]), hops)
        # One more hop keeps the degrees of the nodes at the rim.
        around = self._index.receptive_field(np.array([node]), hops + 1)[0]
        place = int(np.searchsorted(around, node))
        is_large = self._seen.num_nodes >= _WORTH_CUTTING
        inputs = self._cut(around, None, focus, place) if is_large else None
        if inputs is None:
            inputs, around, place = self._whole(0), self._everyone, focus
        return Case(
            inputs, around, self._among(around), place, 0, members, node, (nodes, nodes[edges])
        )

    def of_disjoint_graphs(self) -> Iterator[Case]:
        for graph in range(len(self._seen.output)):
            members = present = np.flatnonzero(self._seen.graph_ids == graph)
            inputs, focus = self._cut(members, graph, graph, 0), 0
            if inputs is None:
                inputs, present, focus = self._whole(0), self._everyone, graph
            field = members, self._among(members)
            yield Case(inputs, present, self._among(present), focus, 0, members, None, field)

    def _whole(self, row: int) -> Arrays:
        is_batch = self._seen.is_padded_batch
        return [x[row : row + 1] if is_batch else x[None] for x in self._seen.inputs]

    def _among(self, nodes: np.ndarray) -> np.ndarray:
        if nodes is self._everyone:
            return self._index.edges
        edges = self._index.edges[self._index.rows_into(nodes)]
        return edges[np.isin(edges[:, 0], nodes)]

    def _cut(self, nodes: np.ndarray, graph: int | None, row: int, new_row: int) -> Arrays | None:
        """The inputs for these nodes alone, if a plain call on them gives the same answer."""
        if not self._may_cut:
            return None
        is_batch = self._seen.is_padded_batch
        try:
            inputs = self._seen.cut(nodes, graph)
            output = self._call.chosen([tf.constant(x if is_batch else x[0]) for x in inputs])
            found = np.asarray(output[0] if is_batch else output, float)[new_row]
        except ValueError, IndexError, tf.errors.InvalidArgumentError:
            # The model takes only a fixed number of nodes, or an input is not what it seemed.
            self._may_cut = False
            return None
        whole = (self._seen.output[0] if is_batch else self._seen.output)[row]
        return inputs if is_same(found, whole) else None


def is_same(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two outputs differ by no more than the order of a sum can make them."""
    return one.shape == other.shape and np.allclose(one, other, 0, 1e-5 * np.abs(other).max())
