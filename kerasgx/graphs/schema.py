"""How a model reads whole graphs, or the nodes of a graph."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kerasgx.graphs.batching import join_features
from kerasgx.graphs.edge_scaling import NO_EDGE_DATA, EdgeScaling
from kerasgx.graphs.examples import Graphs, as_graphs, is_one_node, node_positions
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.features import Features, check_width, dense
from kerasgx.graphs.graph import Graph
from kerasgx.graphs.named_columns import by_name, united
from kerasgx.graphs.neighbourhood import EdgeIndex, Field, Reach
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.schema import Arrays, Batches, Schema, refuse_pair

Focus = int | tuple[int, int] | None
"""The position of the node that is asked about, those of a pair, or None for a whole graph."""
Example = tuple[Graph, Focus]


class Part(NamedTuple):
    """What a request holds of a graph: to explain a node, only what can influence it."""

    graph: Graph
    focus: Any
    reach: Reach


@dataclass(frozen=True, eq=False)
class GraphSchema(Schema):
    """The features of nodes and edges, and how far the model looks. An example is a graph."""

    scaling: FeatureScaling
    rounds: int = 0
    """How many edges a message can travel."""
    hops: int = 0
    """How many edges away a node can influence another, if only through a degree."""
    self_loops: bool = False
    edge_scaling: EdgeScaling = NO_EDGE_DATA
    feature_names: Sequence[str] | None = None
    columns: dict[str, Any] | None = None
    """How the columns of training's files became features, if it read any. See `GraphColumns`."""

    kind = "graph"
    # A server that pads graphs would also pad too few features, and nothing could then tell.
    may_be_joined = False
    focus_name: ClassVar[str] = ""
    """What a request calls an example's focus, if an example is less than a whole graph."""

    @classmethod
    def fitted(cls, graphs: Sequence[Graph], normalize: str | None) -> Self:
        """The schema of these graphs, for a model that passes no messages yet: see `reaching`."""
        names = united(graph.feature_names for graph in graphs)
        features = join_features([_with_features(graph, names) for graph in graphs])
        scaling = FeatureScaling.fitted(features, normalize)
        return cls(scaling, edge_scaling=EdgeScaling.fitted(graphs), feature_names=names)

    def reaching(self, architecture: Any) -> Self:
        """A copy that looks as far into a graph as a network of this `Architecture` does."""
        names = ("rounds", "hops", "self_loops")
        return replace(self, **{name: getattr(architecture, name) for name in names})

    def graphs(self, inputs: Graphs) -> list[Graph]:
        """What a user passed, as a list of graphs with the features that training had."""
        return list(map(self.conformed, as_graphs(inputs, node_labels=bool(self.focus_name))))

    def conformed(self, graph: Graph) -> Graph:
        """The graph with the model's features, in their order."""
        if self.feature_names:
            graph = _with_features(graph, self.feature_names)
        if self.edge_scaling.num_values or graph.has_edge_data:
            return self.edge_scaling.conformed(graph)
        return graph

    def examples(self, inputs: Graphs) -> tuple[list[Example], bool]:
        return [(graph, None) for graph in self.graphs(inputs)], isinstance(inputs, Graph | str)

    def divisible(self, inputs: Graphs) -> list[Any]:
        return self.graphs(inputs)

    def reach(self, graph: Graph, focus: Any, hops: int) -> Reach:
        """The nodes and the listed edges within so many hops of a focus."""
        return EdgeIndex.of(graph).part(focus, hops, self.self_loops, self.edge_scaling)

    def field(self, graph: Graph, focus: Focus) -> Field:
        """All that the answer for a node, a pair or the whole graph depends on."""
        nodes, edges, rows = self.reach(graph, focus, self.rounds)
        return Field(
            nodes,
            edges,
            dense(self.scaling(self.features_of(graph)[nodes])),
            EdgeIndex.of(graph).degrees(nodes, self.self_loops, self.edge_scaling),
            np.searchsorted(nodes, focus or 0),
            rows,
            self.edge_scaling([graph], rows),
        )

    def features_of(self, graph: Graph) -> Features:
        """The nodes' features that the model reads."""
        return graph.features

    def scored_features(self, graph: Graph) -> list[str]:
        """The names of a field's features."""
        count = self.scaling.num_features
        return list(
            self.feature_names or graph.feature_names or map("feature {}".format, range(count))
        )

    def per_node(self, graph: Graph, nodes: np.ndarray) -> Arrays:
        """What else the model reads of these nodes."""
        return {}

    def read(self, examples: Sequence[Any]) -> list[Part]:
        parts = []
        for graph, focus in examples:
            check_width(self.features_of(graph), self.scaling.num_features)
            parts.append(Part(graph, focus, self.reach(graph, focus, self.hops)))
        return parts

    def requests(self, read: Sequence[Part], batch_size: int) -> Batches:
        sizes = np.array([(len(x.reach.nodes), len(x.reach.edges)) for x in read], np.int32)
        for rows in length_buckets(sizes.reshape(-1, 2).sum(axis=1).tolist(), batch_size):
            parts = [read[row] for row in rows]
            arrays = pad([self._request(part) for part in parts])
            arrays["num_nodes"], arrays["num_edges"] = sizes[rows].T
            yield rows, arrays | self._focus_request(parts)

    def _request(self, part: Part) -> Arrays:
        (nodes, edges, rows), scaling = part.reach, self.edge_scaling
        features, values = (
            dense(self.features_of(part.graph)[nodes]),
            scaling.raw([part.graph], rows),
        )
        arrays = {"features": features, "sources": edges[:, 0], "targets": edges[:, 1]}
        if scaling.num_features:
            arrays["edge_features"] = values[:, : scaling.num_features]
        if scaling.weighted:
            arrays["edge_weights"] = values[:, -1]
        return arrays | self.per_node(part.graph, nodes)

    def _focus_request(self, parts: Sequence[Part]) -> Arrays:
        if parts[0].focus is None:
            return {}
        places = [np.searchsorted(part.reach.nodes, part.focus) for part in parts]
        return {self.focus_name: np.array(places, np.int32)}

    def samples(self) -> Any:
        rng, edges = np.random.default_rng(0), [(1, 0), (2, 1), (0, 2), (2, 0)]
        num_features, weighted = self.edge_scaling.num_features, self.edge_scaling.weighted
        return [
            Graph(
                rng.random((n, self.scaling.num_features)),
                edges[:n],
                edge_features=rng.random((n, num_features)) if num_features else None,
                edge_weights=self.edge_scaling.usual_weight * rng.random(n) if weighted else None,
            )
            for n in (4, 3)
        ]

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> dict[str, Any]:
        """The config without means and deviations, because an export scales features by itself."""
        scaling = {"num_features": self.scaling.num_features, "method": self.scaling.method}
        return asdict(self) | {"scaling": scaling}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        values = {one.name: config[one.name] for one in fields(cls) if one.name in config}
        values["scaling"] = FeatureScaling(**config["scaling"])
        values["edge_scaling"] = EdgeScaling(**config.get("edge_scaling", {}))
        return cls(**values)


def _with_features(graph: Graph, names: Sequence[str] | None) -> Graph:
    given = graph.feature_names
    if not (names and given) or given == tuple(names):
        return graph
    return graph.replace(
        features=by_name(graph.features, given, names, "features"), feature_names=names
    )


class NodeSchema(GraphSchema):
    """The schema of a model that gives an answer for each node of a graph."""

    kind = "node"
    focus_name = "node"

    def examples_to_explain(self, inputs: Graphs, node: Any) -> tuple[list[Example], bool]:
        refuse_pair(node)
        graphs = self.graphs(inputs)
        if node is None or len(graphs) != 1:
            raise ValueError("Pass one graph, and `node=` with one of its nodes or a list of them.")
        single = is_one_node(graphs[0], node)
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
