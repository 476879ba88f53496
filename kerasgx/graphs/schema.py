"""How a model reads whole graphs, or the nodes of a graph."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from kerasgx.graphs.examples import Graphs, as_graphs, node_positions
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.features import check_width, dense
from kerasgx.graphs.graph import Graph
from kerasgx.graphs.neighbourhood import EdgeIndex, Field
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.schema import Arrays, Batches, Schema

Example = tuple[Graph, int | None]
"""A graph, and the position of the node that is asked about or None."""


class Part(NamedTuple):
    """What a request holds of a graph: to explain a node, only what can influence it."""

    graph: Graph
    node: int | None
    nodes: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class GraphSchema(Schema):
    """The scale of the nodes' features, and how far the model looks. An example is a graph."""

    scaling: FeatureScaling
    rounds: int
    """How many edges a message can travel."""
    hops: int
    """How many edges away a node can influence another, if only through a degree."""
    self_loops: bool

    kind = "graph"

    def graphs(self, inputs: Graphs) -> list[Graph]:
        """What a user passed, as a list of graphs."""
        return as_graphs(inputs, node_labels=False)

    def examples(self, inputs: Graphs) -> tuple[list[Example], bool]:
        return [(graph, None) for graph in self.graphs(inputs)], isinstance(inputs, Graph)

    def divisible(self, inputs: Graphs) -> list[Graph]:
        return self.graphs(inputs)

    def field(self, graph: Graph, node: int | None) -> Field:
        """All that the answer for a node, or for the whole graph, depends on."""
        index = EdgeIndex.of(graph)
        nodes, edges = index.part(node, self.rounds, self.self_loops)
        features = dense(self.scaling(graph.features[nodes]))
        focus = 0 if node is None else int(np.searchsorted(nodes, node))
        return Field(nodes, edges, features, index.degrees(nodes, self.self_loops), focus)

    def read(self, examples: Sequence[Example]) -> list[Part]:
        parts = []
        for graph, node in examples:
            check_width(graph.features, self.scaling.num_features)
            nodes, edges = EdgeIndex.of(graph).part(node, self.hops, self.self_loops)
            parts.append(Part(graph, node, nodes, edges))
        return parts

    def requests(self, read: Sequence[Part], batch_size: int) -> Batches:
        for rows in length_buckets([len(p.nodes) + len(p.edges) for p in read], batch_size):
            parts = [read[row] for row in rows]
            arrays = pad([_request(part) for part in parts])
            arrays["num_nodes"] = np.array([len(part.nodes) for part in parts], np.int32)
            arrays["num_edges"] = np.array([len(part.edges) for part in parts], np.int32)
            if parts[0].node is not None:
                focus = [np.searchsorted(part.nodes, part.node or 0) for part in parts]
                arrays["node"] = np.array(focus, np.int32)
            yield rows, arrays

    def samples(self) -> list[Graph]:
        rng, edges = np.random.default_rng(0), [(1, 0), (2, 1), (0, 2), (2, 0)]
        return [Graph(rng.random((n, self.scaling.num_features)), edges[:n]) for n in (4, 3)]

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> dict[str, Any]:
        """Features are scaled inside the export, so a client needs only their number."""
        return asdict(self) | {"scaling": {"num_features": self.scaling.num_features}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scaling = FeatureScaling(**config["scaling"])
        return cls(scaling, config["rounds"], config["hops"], config["self_loops"])


class NodeSchema(GraphSchema):
    """The same where each node gets an answer."""

    kind = "node"

    def graphs(self, inputs: Graphs) -> list[Graph]:
        return as_graphs(inputs, node_labels=True)

    def examples_to_explain(self, inputs: Graphs, node: Any) -> tuple[list[Example], bool]:
        graphs = self.graphs(inputs)
        if node is None or len(graphs) != 1:
            raise ValueError("Pass one graph, and `node=` with one of its nodes or a list of them.")
        single = not isinstance(node, list | range | np.ndarray)
        positions = node_positions(graphs[0], [node] if single else node)
        return [(graphs[0], position) for position in positions], single

    def collect(self, answers: Sequence[np.ndarray], read: Sequence[Part]) -> np.ndarray:
        pairs = zip(answers, read, strict=True)
        return np.concatenate([rows[: part.graph.num_nodes] for rows, part in pairs])

    def arrange(self, rows: Any, inputs: Graphs) -> Any:
        """The rows of one graph as they are, and of several as a list with an item a graph."""
        if not isinstance(inputs, list | tuple) and len(getattr(inputs, "graphs", [inputs])) == 1:
            return rows
        bounds = np.cumsum([0, *(graph.num_nodes for graph in self.graphs(inputs))])
        return [rows[start:end] for start, end in pairwise(bounds)]


def _request(part: Part) -> Arrays:
    features = dense(part.graph.features[part.nodes])
    return {"features": features, "sources": part.edges[:, 0], "targets": part.edges[:, 1]}
