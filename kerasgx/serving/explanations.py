"""An export's answers as explanations. Nothing here imports TensorFlow.

Each function takes one example that the schema read, and the outputs for it.
"""

from typing import Any

import numpy as np

from kerasgx.attribution.results.explanation import Explanation, ScoreFields, checked_fields
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.attribution.results.text_table_explanation import TextTableExplanation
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


def of_text(schema: Schema, task: Task, graph: TextGraph, answer: Arrays) -> Explanation:
    return TextExplanation(graph, **_fields(task, answer["scores"][: len(graph)], answer))


def of_row(schema: Schema, task: Task, row: Row, answer: Arrays) -> Explanation:
    return TableExplanation(row, **_fields(task, answer["scores"], answer))


def of_row_with_texts(schema: Schema, task: Task, row: RowWithTexts, answer: Arrays) -> Explanation:
    count = len(row.cells) - len(row.texts) + sum(map(len, row.texts.values()))
    return TextTableExplanation.of(row, **_fields(task, answer["scores"][:count], answer))


def of_graph(schema: GraphSchema, task: Task, sent: Part, answer: Arrays) -> Explanation:
    # The outermost nodes that were sent only give the others their degrees, and get no scores.
    reach = schema.reach(sent.graph, sent.focus, schema.rounds)
    nodes = np.searchsorted(sent.reach.nodes, reach.nodes)
    edges = np.searchsorted(sent.reach.edge_rows, reach.edge_rows)

    def other(name: str, rows: np.ndarray, delta: str) -> ScoreFields:
        return {
            "scores": answer[name][rows].astype(float),
            "delta": float(answer[delta]),
            "converged": True,
        }

    has_values = "edge_feature_scores" in answer
    return GraphExplanation.of(
        schema,
        (sent.graph, sent.focus),
        reach,
        _fields(task, answer["edge_scores"][edges], answer),
        other("feature_scores", nodes, "node_delta"),
        other("edge_feature_scores", edges, "edge_feature_delta") if has_values else None,
    )
