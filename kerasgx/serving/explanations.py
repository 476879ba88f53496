"""An export's answers as explanations. Nothing here imports TensorFlow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerasgx.attribution.results.explanation import Explanation, ScoreFields, checked_fields
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.results.text_table_explanation import TextTableExplanation
from kerasgx.graphs.neighbourhood import EdgeIndex
from kerasgx.graphs.schema import GraphSchema, Part
from kerasgx.schema import Arrays, Schema
from kerasgx.tables.schema import Row
from kerasgx.tasks import Task
from kerasgx.text import TextGraph
from kerasgx.text_tables import RowWithTexts


def _fields(task: Task, scores: np.ndarray, answer: Arrays) -> ScoreFields:
    batch: dict[str, Any] = {name: [value] for name, value in answer.items()}
    batch |= {"attributions": [[scores]], "outputs": batch[task.explained_as]}
    return checked_fields(task, [len(scores)], batch)[0]


def _of_text(schema: Schema, task: Task, graph: TextGraph, answer: Arrays) -> Explanation:
    return TextExplanation(graph, **_fields(task, answer["scores"][: len(graph)], answer))


def _of_row(schema: Schema, task: Task, row: Row, answer: Arrays) -> Explanation:
    return TableExplanation(row, **_fields(task, answer["scores"], answer))


def _of_row_with_texts(
    schema: Schema, task: Task, row: RowWithTexts, answer: Arrays
) -> Explanation:
    count = len(row.cells) - len(row.texts) + sum(map(len, row.texts.values()))
    return TextTableExplanation.of(row, **_fields(task, answer["scores"][:count], answer))


def _of_graph(schema: GraphSchema, task: Task, sent: Part, answer: Arrays) -> Explanation:
    # A ring of nodes was sent only for the degrees of those inside it.
    nodes, edges = EdgeIndex.of(sent.graph).part(sent.node, schema.rounds, schema.self_loops)
    scored = np.isin(sent.nodes[sent.edges[:, 1]], nodes[edges[:, 1]])
    features = answer["feature_scores"][np.searchsorted(sent.nodes, nodes)].astype(float)
    return GraphExplanation(
        sent.graph,
        sent.node,
        nodes,
        nodes[edges],
        features.sum(axis=1),
        features,
        float(answer["node_delta"]),
        **_fields(task, answer["edge_scores"][: len(scored)][scored], answer),
    )


EXPLANATIONS: dict[str, Callable[[Any, Task, Any, Arrays], Explanation]] = {
    "text": _of_text,
    "table": _of_row,
    "text-table": _of_row_with_texts,
    "graph": _of_graph,
    "node": _of_graph,
}
"""By kind of input: makes an explanation from one example that the schema read, and its answer."""
