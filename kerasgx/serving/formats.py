"""Users' examples as requests, and answers as explanations. Nothing here imports TensorFlow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kerasgx.attribution.results.explanation import Explanation, ScoreFields
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.examples import graph_examples
from kerasgx.graphs.features import check_width, dense
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.padding import length_buckets, pad
from kerasgx.tables.columns import Column, is_one_row, to_rows
from kerasgx.text import TextGraph, get_parser
from kerasgx.text.parser import as_texts
from kerasgx.text.reader import TextReader

Arrays = dict[str, np.ndarray]
Batches = Iterator[tuple[np.ndarray, Arrays]]
_RESERVED = ("target", "max_steps")


def safe_names(names: Sequence[str], kind: str) -> list[str]:
    """The names themselves if all can name tensors, and otherwise `kind_0`, `kind_1` and so on."""
    plain = all(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) for name in names)
    distinct = len({name.lower() for name in names}.difference(_RESERVED)) == len(names)
    return list(names) if plain and distinct else [f"{kind}_{i}" for i in range(len(names))]


def input_names(columns: Sequence[Column]) -> list[str]:
    return safe_names([column.name for column in columns], "column")


class TextFormat:
    scores = "scores"

    def __init__(self, description: Mapping[str, Any], parser: Any) -> None:
        self._reader, self._inputs = TextReader(**description["reader"]), description["inputs"]
        if parser is not None:
            self._reader.parser = get_parser(parser)

    def read(self, inputs: Any, node: Any, focused: bool) -> tuple[list[TextGraph], bool]:
        return self._reader.to_graphs(as_texts(inputs)), isinstance(inputs, str)

    def batches(self, graphs: Sequence[TextGraph], size: int) -> Batches:
        lengths = np.array([len(graph) for graph in graphs], np.int32)
        for rows in length_buckets(lengths.tolist(), size):
            yield rows, pad([self._arrays(graphs[row]) for row in rows]) | {"length": lengths[rows]}

    def _arrays(self, graph: TextGraph) -> Arrays:
        arrays = {
            "words": np.array(graph.words, object),
            "heads": graph.heads,
            "dependencies": np.array(graph.dependencies, object),
        }
        if "neighbours" in self._inputs:
            sources, targets = graph.edges.T
            arrays["neighbours"] = np.full((len(graph), self._reader.num_neighbors), -1, np.int32)
            arrays["neighbours"][
                targets, np.arange(len(targets)) - np.searchsorted(targets, targets)
            ] = sources
        return {name: array for name, array in arrays.items() if name in self._inputs}

    def explanation(self, graph: TextGraph, fields: ScoreFields, answer: Arrays) -> Explanation:
        return TextExplanation(graph, **fields | {"scores": fields["scores"][: len(graph)]})


class TableFormat:
    scores = "scores"

    def __init__(self, description: Mapping[str, Any], parser: Any) -> None:
        self._columns = [Column(**column) for column in description["columns"]]

    def read(self, inputs: Any, node: Any, focused: bool) -> tuple[list[dict[str, Any]], bool]:
        return to_rows(inputs, self._columns), is_one_row(inputs)

    def batches(self, rows: Sequence[dict[str, Any]], size: int) -> Batches:
        arrays = {
            name: np.array([row[column.name] for row in rows], float)
            if column.categories is None
            else np.array([row[column.name] or "" for row in rows], object)
            for name, column in zip(input_names(self._columns), self._columns, strict=True)
        }
        for some in in_batches(np.arange(len(rows)), size):
            yield some, {name: array[some] for name, array in arrays.items()}

    def explanation(self, row: dict[str, Any], fields: ScoreFields, answer: Arrays) -> Explanation:
        return TableExplanation(row, **fields)


GraphPart = tuple[Graph, int | None, np.ndarray, np.ndarray]
"""(graph, node, the nodes to send, their edges)."""


class GraphFormat:
    """To explain a node, only what can influence it is sent."""

    scores = "edge_scores"

    def __init__(self, description: Mapping[str, Any], parser: Any) -> None:
        self._graph, self._by_node = description["graph"], description["kind"] == "node"

    def read(self, inputs: Any, node: Any, focused: bool) -> tuple[list[GraphPart], bool]:
        examples, single = graph_examples(inputs, node, focused and self._by_node)
        return [
            (*example, *self._part(*example, self._graph["hops"])) for example in examples
        ], single

    def _part(self, graph: Graph, node: int | None, hops: int) -> tuple[np.ndarray, np.ndarray]:
        check_width(graph.features, self._graph["num_features"])
        return EdgeIndex.of(graph).part(node, hops, self._graph["self_loops"])

    def batches(self, parts: Sequence[GraphPart], size: int) -> Batches:
        for rows in length_buckets([len(nodes) + len(edges) for *_, nodes, edges in parts], size):
            own = [parts[row] for row in rows]
            arrays = pad([_graph_arrays(graph, nodes, edges) for graph, _, nodes, edges in own])
            counts = np.array([(len(nodes), len(edges)) for *_, nodes, edges in own], np.int32)
            arrays |= {"num_nodes": counts[:, 0], "num_edges": counts[:, 1]}
            if own[0][1] is not None:
                focus = [np.searchsorted(nodes, node or 0) for _, node, nodes, _ in own]
                arrays["node"] = np.array(focus, np.int32)
            yield rows, arrays

    def explanation(self, part: GraphPart, fields: ScoreFields, answer: Arrays) -> Explanation:
        graph, node, sent, sent_edges = part
        # A ring of nodes was sent only for the degrees of those inside it.
        nodes, edges = self._part(graph, node, self._graph["rounds"])
        scored = np.isin(sent[sent_edges[:, 1]], nodes[edges[:, 1]])
        features = answer["feature_scores"][np.searchsorted(sent, nodes)].astype(float)
        return GraphExplanation(
            graph,
            node,
            nodes,
            nodes[edges],
            features.sum(axis=1),
            features,
            float(answer["node_delta"]),
            **fields | {"scores": fields["scores"][: len(scored)][scored]},
        )


def _graph_arrays(graph: Graph, nodes: np.ndarray, edges: np.ndarray) -> Arrays:
    features = dense(graph.features[nodes])
    return {"features": features, "sources": edges[:, 0], "targets": edges[:, 1]}


FORMATS: dict[str, Any] = {
    "text": TextFormat,
    "table": TableFormat,
    "node": GraphFormat,
    "graph": GraphFormat,
}
