"""How a model reads pairs of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse

from kerasgx.graphs.edge_scaling import WEIGHT
from kerasgx.graphs.examples import as_graphs
from kerasgx.graphs.features import Features
from kerasgx.graphs.graph import Graph
from kerasgx.graphs.links import Pairs, pair_positions, with_edges
from kerasgx.graphs.neighbourhood import Field
from kerasgx.graphs.schema import Example, Focus, GraphSchema, Part
from kerasgx.schema import Arrays, AskedPairs

IDENTITY = "which node it is"
_UNDIRECTED: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()


def one_graph(inputs: Any) -> Graph:
    """The graph of a model of links."""
    if len(graphs := as_graphs(inputs, node_labels=True)) != 1:
        raise ValueError(f"Links are predicted in one graph. Received: {len(graphs)} graphs")
    return graphs[0]


def has_features(graph: Graph) -> bool:
    """Whether the nodes' features say more than which node is which."""
    x = graph.features
    stored = np.count_nonzero(x) if isinstance(x, np.ndarray) else x.nnz
    is_identity = x.shape[0] == x.shape[1] == stored and (x.diagonal() == 1).all()
    spread = x.max(axis=0) - x.min(axis=0)
    return not is_identity and bool(
        np.any(spread.toarray() if scipy.sparse.issparse(spread) else spread)
    )


def _undirected(graph: Graph) -> Graph:
    """The graph with its edges in both directions, and without self-loops.

    A weight becomes a feature, and the model learns what it is worth.
    """
    has_loops = (is_loop := graph.edges[:, 0] == graph.edges[:, 1]).any()
    if not (graph.directed or has_loops or graph.edge_weights is not None):
        return graph
    if graph not in _UNDIRECTED:
        plain, changes = with_edges(graph, ~is_loop), dict[str, Any]()
        if plain.edge_weights is not None:
            own = [] if plain.edge_features is None else [plain.edge_features]
            names = plain.edge_feature_names or [
                f"edge feature {i}" for x in own for i in range(x.shape[1])
            ]
            changes = {
                "edge_features": np.column_stack([*own, plain.edge_weights]),
                "edge_feature_names": [*names, WEIGHT],
                "edge_weights": None,
            }
        _UNDIRECTED[graph] = plain.replace(directed=False, **changes)
    return _UNDIRECTED[graph]


@dataclass(frozen=True, eq=False)
class LinkSchema(GraphSchema):
    """The schema of a model of links, for which an example is a pair of nodes.

    Messages pass both ways, and a pair has no direction.
    """

    reads_features: bool = True
    known_nodes: Sequence[str] = ()
    """The nodes that have a learned vector of their own, by id or position."""
    items: Sequence[str] | None = None
    """The items that training had, if the graph has users and items."""
    by_id: bool = False

    kind = "link"
    focus_name = "pair"

    @classmethod
    def of(cls, graph: Graph, normalize: str | None, is_item: np.ndarray | None) -> Self:
        """The schema of a graph, with no known nodes yet."""
        graph, reads = _undirected(graph), has_features(graph)
        seen = graph if reads else graph.replace(features=np.zeros((graph.num_nodes, 1)))
        items = None if is_item is None else np.array(node_names(graph), object)[is_item].tolist()
        schema = cls.fitted([seen], normalize if reads else None)
        return replace(schema, reads_features=reads, items=items, by_id=graph.node_ids is not None)

    def conformed(self, graph: Graph) -> Graph:
        if (self.known_nodes or self.items) and self.by_id != (graph.node_ids is not None):
            has = "with" if self.by_id else "without"
            raise ValueError(
                f"This model knows the nodes of a graph {has} `node_ids`. Pass such a one."
            )
        return super().conformed(_undirected(graph))

    def graph(self, inputs: Any) -> Graph:
        """The one graph that a user passed, as the model reads it."""
        return self.conformed(one_graph(inputs))

    def is_item(self, graph: Graph) -> np.ndarray | None:
        """Marks the items of training, and every other node that a user of one is linked to."""
        if self.items is None:
            return None
        items, names = set(self.items), node_names(graph)
        is_item = np.array([name in items for name in names])
        sources, targets = graph.edges.T
        is_user = np.isin(np.arange(graph.num_nodes), sources[is_item[targets]]) & ~is_item
        is_item[targets[is_user[sources]]] = True
        return is_item

    def features_of(self, graph: Graph) -> Features:
        return graph.features if self.reads_features else np.zeros((graph.num_nodes, 1), np.float32)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.known_nodes)}

    def per_node(self, graph: Graph, nodes: np.ndarray) -> Arrays:
        """Each node's place in `known_nodes`, or -1."""
        if not self.known_nodes:
            return {}
        ids = graph.node_ids or range(graph.num_nodes)
        numbers = [self._numbers.get(str(ids[node]), -1) for node in nodes.tolist()]
        return {"node_numbers": np.array(numbers, np.int32)}

    def field(self, graph: Graph, focus: Focus) -> Field:
        """All that the answer for a pair depends on.

        A last feature of 1 stands for a node's learned vector, so that it gets a score too.
        """
        field = super().field(graph, focus)
        if not self.known_nodes:
            return field
        return field._replace(features=np.pad(field.features, [(0, 0), (0, 1)], constant_values=1))

    def scored_features(self, graph: Graph) -> list[str]:
        names = super().scored_features(graph) if self.reads_features else ["no features"]
        return [*names, IDENTITY] if self.known_nodes else names

    def examples(self, inputs: Any) -> tuple[list[Any], bool]:
        """Makes all pairs one example, so that an export gets only one copy of the graph."""
        if not isinstance(inputs, Pairs):
            raise TypeError("A model of links takes a graph and pairs of its nodes.")
        return [(self.graph(inputs.graph), inputs.pairs)] if len(inputs.pairs) else [], False

    def divisible(self, inputs: Any) -> list[Any]:
        """Leaves nothing to share out, because one pass over the graph answers for all pairs."""
        return []

    def examples_to_explain(self, inputs: Any, node: Any) -> tuple[list[Example], bool]:
        if not isinstance(node, AskedPairs):
            raise ValueError(
                "Pass the graph, and `pair=` with two of its nodes or a list of pairs."
            )
        graph, single = self.graph(inputs), node.is_single
        pairs = pair_positions(graph, [node.given] if single else node.given)
        return [(graph, (first, second)) for first, second in pairs.tolist()], single

    def _focus_request(self, parts: Sequence[Part]) -> Arrays:
        [places] = super()._focus_request(parts).values()
        if places.ndim == 2:
            return {"pair": places}
        return {"pairs": places, "num_pairs": np.array([places.shape[1]], np.int32)}

    def collect(self, answers: Sequence[np.ndarray], read: Sequence[Part]) -> np.ndarray:
        return np.asarray(answers[0][: len(read[0].focus)])

    def samples(self) -> Pairs:
        graph = super().samples()[0]
        ids = list("abcd") if self.by_id else None
        return Pairs(graph.replace(node_ids=ids), np.array([[0, 3], [1, 3]]))


def node_names(graph: Graph) -> list[str]:
    """What a model remembers each node by."""
    return list(map(str, graph.node_ids or range(graph.num_nodes)))
