"""The one list of the kinds of input, and of the part that does each job for each.

A part is named and not imported, because most processes need only a few, and some parts need
TensorFlow. To add a kind, write the parts in which it differs from another, and list it here.
"""

from pkgutil import resolve_name
from typing import Any

_TEXT = {
    # How raw values are read.
    "schema": "kerasgx.text.schema:TextSchema",
    # How a model is put behind gates, to be explained.
    "subject": "kerasgx.attribution.subjects.row_subject:text_subject",
    # The simpler models that a report sets beside it.
    "baselines": "kerasgx.baselines.candidates:for_texts",
    # The models that judge its labels, and the vectors by which examples are alike.
    "judges": "kerasgx.auditing.judges:of_texts",
    "vectors": "kerasgx.auditing.vectors:of_texts",
    # What its export computes, and how that becomes an explanation again.
    "signatures": "kerasgx.serving.signatures.rows:text_signatures",
    "explanation": "kerasgx.serving.explanations:of_text",
    # How the server reads JSON, and the command line a file.
    "instances": "kerasgx.serving.instances.rows:TextInstances",
    "questions": "kerasgx.runs.questions:Texts",
}
_TABLE = {
    "schema": "kerasgx.tables.schema:TableSchema",
    "subject": "kerasgx.attribution.subjects.row_subject:table_subject",
    "baselines": "kerasgx.baselines.candidates:for_table",
    "judges": "kerasgx.auditing.judges:of_baselines",
    "vectors": "kerasgx.auditing.vectors:of_rows",
    "signatures": "kerasgx.serving.signatures.rows:table_signatures",
    "explanation": "kerasgx.serving.explanations:of_row",
    "instances": "kerasgx.serving.instances.rows:RowInstances",
    "questions": "kerasgx.runs.questions:TableRows",
}
_GRAPH = {
    "schema": "kerasgx.graphs.schema:GraphSchema",
    "subject": "kerasgx.attribution.subjects.graph_subject:GraphSubject",
    "baselines": "kerasgx.baselines.candidates:for_graphs",
    "judges": "kerasgx.auditing.judges:of_graphs",
    "vectors": "kerasgx.auditing.vectors:of_graphs",
    "signatures": "kerasgx.serving.signatures.graphs:graph_signatures",
    "explanation": "kerasgx.serving.explanations:of_graph",
    "instances": "kerasgx.serving.instances.graphs:GraphInstances",
    "questions": "kerasgx.runs.questions:of_graphs",
}
KINDS: dict[str, dict[str, str]] = {
    "text": _TEXT,
    "table": _TABLE,
    "text-table": _TABLE
    | {
        "schema": "kerasgx.text_tables:TextTableSchema",
        "subject": "kerasgx.attribution.subjects.row_subject:text_table_subject",
        "explanation": "kerasgx.serving.explanations:of_row_with_texts",
    },
    "graph": _GRAPH,
    "node": _GRAPH
    | {
        "schema": "kerasgx.graphs.schema:NodeSchema",
        "baselines": "kerasgx.baselines.candidates:for_nodes",
        "judges": "kerasgx.auditing.judges:with_network",
        "vectors": "kerasgx.auditing.vectors:of_nodes",
        "instances": "kerasgx.serving.instances.graphs:NodeInstances",
        "questions": "kerasgx.runs.questions:Nodes",
    },
    "link": _GRAPH
    | {
        "schema": "kerasgx.graphs.link_schema:LinkSchema",
        "vectors": "kerasgx.auditing.vectors:of_pairs",
        "instances": "kerasgx.serving.instances.graphs:LinkInstances",
        "questions": "kerasgx.runs.questions:Links",
    },
}


def part(kind: str, job: str) -> Any:
    """The class or function that does a job for a kind of input."""
    if kind not in KINDS:
        raise ValueError(f"This kerasgx knows no models of the kind {kind!r}. Upgrade kerasgx.")
    return resolve_name(KINDS[kind][job])
