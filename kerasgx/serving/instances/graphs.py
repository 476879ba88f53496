"""Instances that are molecules, graphs, nodes of a graph, or pairs of nodes."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from kerasgx.graphs import Graph
from kerasgx.graphs.edge_scaling import WEIGHT
from kerasgx.graphs.examples import node_positions
from kerasgx.graphs.features import check_width
from kerasgx.serving.instances.base import (
    BatchFactors,
    FieldError,
    Fields,
    Instance,
    Instances,
    blaming,
)
from kerasgx.serving.instances.graph_objects import GraphObject, GraphReader
from kerasgx.serving.instances.rows import unwrapped
from kerasgx.serving.versions import Version

_ASPIRIN = "CC(=O)Oc1ccccc1C(=O)O"
_OF_MOLECULES = {"element = C", "logP part"}


class GraphInstances(Instances):
    """An instance is a `GraphObject` or, for a model of molecules, a SMILES."""

    plural = "graphs or SMILES"

    @cached_property
    def _reader(self) -> GraphReader:
        return GraphReader(self.schema, self.max_values)

    @cached_property
    def _takes_smiles(self) -> bool:
        """Whether the model answers for whole molecules, and a SMILES gives all that it reads."""
        schema, names = self.schema, set(self.schema.feature_names or ())
        if schema.focus_name or schema.columns is not None or not names >= _OF_MOLECULES:
            return False
        from kerasgx.graphs.molecules import ATOM_FEATURES, BOND_FEATURES

        of_bonds = set(schema.edge_scaling.names or ()) <= set(BOND_FEATURES)
        return of_bonds and names <= set(ATOM_FEATURES) and not schema.edge_scaling.weighted

    def read(self, values: Sequence[Any], to_explain: bool) -> list[Instance]:
        return [self._read(value, to_explain) for value in values]

    def _read(self, value: Any, to_explain: bool) -> Instance:
        if self._takes_smiles:
            if not isinstance(smiles := unwrapped(value, "smiles"), str):
                raise FieldError("", "This must be a SMILES, as a JSON string.")
            return Instance((self.schema.conformed(Graph.from_smiles(smiles)), None))
        given = self._object(value, "node", "pair")
        graph, notes = self._graph(given)
        return Instance((graph, None), notes)

    def _object(self, value: Any, *foreign: str) -> GraphObject:
        given = GraphObject.of(value)
        for name in foreign:
            if getattr(given, name) is not None:
                raise FieldError(f".{name}", f"This is not for a model of {self.schema.kind}s.")
        return given

    def _graph(self, given: GraphObject, needs_nodes: bool = True) -> tuple[Graph, list[str]]:
        graph, notes = self._reader.read(given, needs_nodes)
        notes += self._passed_over(graph)
        graph = self.schema.conformed(graph)
        with blaming(".features"):
            check_width(self.schema.features_of(graph), self.schema.scaling.num_features)
        return graph, notes

    def _passed_over(self, graph: Graph) -> list[str]:
        """Notes on what the model will not read, of which a caller in Python would be warned."""
        of_edges, notes = self.schema.edge_scaling, []
        has_weights = of_edges.weighted or WEIGHT in (of_edges.names or ())
        if graph.edge_weights is not None and not has_weights:
            notes.append("The model was trained without `edge_weights`, and passes over them.")
        if graph.edge_features is not None and not of_edges.num_features:
            notes.append("The model was trained without `edge_features`, and passes over them.")
        for given, known in (
            (graph.feature_names, self.schema.feature_names),
            (graph.edge_feature_names, of_edges.names),
        ):
            if known and (unknown := sorted(set(given or ()).difference(known))):
                notes.append(f"The model does not know {unknown[:5]}, and passes over them.")
        return notes

    def _position(self, graph: Graph, value: Any, path: str, side: int | None = None) -> int:
        name = self._reader.node_name(value, path, side)
        try:
            return node_positions(graph, [value if graph.node_ids is None else name])[0]
        except ValueError as error:
            raise FieldError(path, "The graph has no such node.") from error

    def sample(self) -> Any:
        return _ASPIRIN if self._takes_smiles else self._reader.sample()

    def json_schema(self) -> dict[str, Any]:
        if self._takes_smiles:
            return {"type": "string", "description": "SMILES"}
        return GraphObject.model_json_schema()


class NodeInstances(GraphInstances):
    """An instance is a graph, and is answered for its `node` or else for each of its nodes."""

    plural = "graphs"

    def _read(self, value: Any, to_explain: bool) -> Instance:
        given = self._object(value, "pair")
        if given.node is None and to_explain:
            raise FieldError(".node", "This field is absent. It names the node to explain.")
        graph, notes = self._graph(given)
        node = None if given.node is None else self._position(graph, given.node, ".node")
        return Instance((graph, node if to_explain else None), notes, node)

    def predict(self, version: Version, instances: Sequence[Instance]) -> list[np.ndarray]:
        rows = version.predict_rows(self.schema.read([one.example for one in instances]))
        ends = np.cumsum([one.example[0].num_nodes for one in instances])
        pairs = zip(instances, np.split(rows, ends[:-1]), strict=True)
        return [nodes if one.node is None else nodes[[one.node]] for one, nodes in pairs]

    def answer(self, instance: Instance, rows: list[Fields]) -> Fields:
        graph = instance.example[0]
        ids = graph.node_ids or range(graph.num_nodes)
        if instance.node is not None:
            return {"node": ids[instance.node]} | rows[0]
        return {"nodes": [{"node": name} | row for name, row in zip(ids, rows, strict=True)]}

    def sample(self) -> Any:
        graph = self._reader.sample()
        return graph | {"node": graph["nodes"][0][self._reader.id_name] if "nodes" in graph else 0}


class LinkInstances(GraphInstances):
    """An instance has a `pair`. It also has a graph, unless the server has the training graph."""

    plural = "pairs of nodes"

    @property
    def factors(self) -> BatchFactors:
        """A batch of pairs costs one pass over the graph, however many they are."""
        return BatchFactors(predict=4)

    def _read(self, value: Any, to_explain: bool) -> Instance:
        ends = self._reader.columns.ends if self._reader.columns else ()
        if ends and isinstance(value, dict) and all(name in value for name in ends):
            # The row's other columns are passed over, but not a graph that comes with it.
            graph_fields = (GraphObject.model_fields.keys() & value.keys()) - {*ends, "node"}
            value = {key: value[key] for key in graph_fields} | {"pair": [value[x] for x in ends]}
        given = self._object(value, "node")
        if given.pair is None:
            raise FieldError(".pair", "This field is absent. It names the two nodes.")
        if given.model_fields_set == {"pair"} and self.graph is not None:
            graph, notes = self.schema.conformed(self.graph), list[str]()
        else:
            graph, notes = self._graph(given, needs_nodes=self.schema.reads_features)
        pair = [self._position(graph, x, f".pair[{i}]", i) for i, x in enumerate(given.pair)]
        return Instance((graph, tuple(pair)), notes)

    def predict(self, version: Version, instances: Sequence[Instance]) -> list[np.ndarray]:
        """Scores the pairs. Consecutive pairs of one graph share a request, and one copy of it."""
        rows: list[np.ndarray] = []
        for graph, examples in groupby((one.example for one in instances), lambda one: one[0]):
            pairs = np.array([pair for _, pair in examples])
            rows += list(version.predict_rows(self.schema.read([(graph, pairs)]))[:, None])
        return rows

    def sample(self) -> Any:
        columns = self._reader.columns
        if self.graph is not None and columns is not None:
            names = [str((self.graph.node_ids or ())[end]) for end in sorted(self.graph.edges[0])]
            return {"pair": list(map(str.removeprefix, names, columns.prefixes, strict=True))}
        graph = self._reader.sample()
        if columns is not None:
            edges = {"edges": graph["edges"], "pair": ["a", "b"]}
            return graph | edges if self.schema.reads_features else edges
        if not self.schema.by_id:
            return graph | {"pair": [0, 1]}
        return graph | {"ids": ["a", "b"], "edges": [["a", "b"], ["b", "a"]], "pair": ["a", "b"]}
