"""A user's files of nodes and edges, or of molecules, read and split for training."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import graph_keys
from kerasgx.runs.folder import EDGES
from kerasgx.runs.inputs import graph_files
from kerasgx.runs.inputs.edge_files import EdgeRows, read_edges
from kerasgx.runs.inputs.graph_files import EdgeColumns
from kerasgx.runs.inputs.reading import Examples, Files, Origin, Prepared, Reading
from kerasgx.splits import hashed
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.graph_columns import NodeFeatures


def _has_label(rows: pd.DataFrame, targets: list[str]) -> pd.Series:
    return rows[targets].map(str.strip).ne("").any(axis=1)


def _read_edges(
    reading: Reading, sheet: Sheet, ids: pd.Series, weight: str | None
) -> tuple[EdgeRows, EdgeColumns]:
    """--ignore and --type may name the edges' columns too."""
    rows = read_edges(sheet, ids)
    reading.check_known(list(rows.cells))
    # A label or a graph's name that is repeated among the edges is no feature.
    named = reading.sheet.wanted if reading.sheet.has_header else []
    unread = set(map(plain, [*named, *reading.elsewhere]))
    cells = rows.cells[[name for name in rows.cells if plain(name) not in unread]]
    return rows, EdgeColumns.of(sheet, cells, weight, reading.files.types)


def _summary(features: NodeFeatures, columns: EdgeColumns) -> str:
    return "\n".join(filter(None, [features.schema.summary(), columns.summary()]))


def prepare_nodes(
    files: Files,
    edges: Path,
    node_id: str,
    ignore: Sequence[str] = (),
    directed: bool = False,
    weight: str | None = None,
) -> Prepared:
    """Nodes with no label take part too. A test file lists ids and their labels."""
    reading, test = Reading(files, [node_id], ignore), None
    key, edge_sheet = reading.others[0], reading.open_beside(edges, [])
    reading.sheet.require_values([key])
    rows = graph_files.node_rows(reading.sheet, reading.rows, key)
    schema, table = reading.find_schema(rows)
    ids, features = rows[key], NodeFeatures.of(schema, table, rows[key].tolist())
    links, of_edges = _read_edges(reading, edge_sheet, ids, weight)
    known = Examples.of(
        reading.sheet, ids, reading.find_labels(rows[_has_label(rows, reading.targets)])
    )
    if files.test:
        sheet, listed, labels = reading.test_rows([key])
        listed = graph_files.node_rows(sheet, listed, key)
        listed = sheet.without(listed, ~listed[key].isin(ids), t"an id that no node has")
        test = Examples.of(sheet, listed[key], labels)
    task, train, test = reading.split(known, test, hashed)
    targets = task.encode(train.labels.tolist(), len(train.labels))
    reading.origin = Origin(reading.sheet, ids.index, reading.targets)
    reading.remarks += giveaways(table.loc[train.labels.index], task, targets)
    by_id = {
        name: label
        for part in (train, test)
        for name, label in zip(part.inputs, part.labels, strict=True)
    }
    graph = Graph(
        features(table, ids),
        labels=[by_id.get(name) for name in ids],
        test_mask=ids.isin(test.inputs).to_numpy(),
        directed=directed,
        node_ids=ids.tolist(),
        unlabelled=None,
        feature_names=features.names,
        **of_edges(edge_sheet, links),
    )
    return reading.prepared(
        task,
        (graph,),
        None,
        {
            "id": node_id,
            "directed": directed,
            "features": features.get_config(),
            "edge_columns": of_edges.get_config(),
        },
        test.sheet,
        edge_sheet,
        lines=ids.index,
        summary=_summary(features, of_edges),
        options={"normalize": features.normalize},
        files={EDGES: links.as_csv(ids, of_edges.columns)},
    )


def prepare_graphs(
    files: Files,
    edges: Path,
    node_id: str,
    graph_id: str,
    ignore: Sequence[str] = (),
    directed: bool = False,
    weight: str | None = None,
) -> Prepared:
    """The column `graph_id` names each node's graph. A graph's label is on any of its rows."""
    reading = Reading(files, [node_id, graph_id], ignore)
    (key, owner), edge_sheet = reading.others[:2], reading.open_beside(edges, [])
    reading.sheet.require_values([key, owner])
    rows = graph_files.member_rows(reading.sheet, reading.rows, key, owner)
    schema, table = reading.find_schema(rows)
    features = NodeFeatures.of(schema, table)
    links, of_edges = _read_edges(reading, edge_sheet, rows[key], weight)
    arguments: dict[str, Any] = of_edges(edge_sheet, links) | {
        "directed": directed,
        "feature_names": features.names,
    }
    graphs = graph_files.separate_graphs(
        features(table, rows[key]), rows[key], rows[owner], **arguments
    )
    labelled = rows[_has_label(rows, reading.targets)].drop_duplicates([owner, *reading.targets])
    if (conflicts := labelled[owner].duplicated()).any():
        raise ValueError(
            f"Line {labelled.index[conflicts][0]} of {reading.sheet.name} gives its graph a "
            "second label."
        )
    firsts = rows.loc[graphs.index, [owner]]
    cells = firsts.join(labelled.set_index(owner)[reading.targets], on=owner).fillna("")
    known, test = Examples.of(reading.sheet, graphs, reading.find_labels(cells)), None
    if files.test:
        sheet, listed, labels = reading.test_rows([owner])
        listed = graph_files.node_rows(sheet, listed, owner)
        listed = sheet.without(listed, ~listed[owner].isin(firsts[owner]), t"a graph with no nodes")
        test = Examples.of(
            sheet, listed[owner].map(dict(zip(firsts[owner], graphs, strict=True))), labels
        )
    task, train, test = reading.split(known, test, lambda some: graph_keys(some.tolist()))
    parts = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    reading.origin = Origin(test.sheet, test.labels.index, reading.targets, only=[owner])
    settings = {
        "id": node_id,
        "graph": graph_id,
        "directed": directed,
        "features": features.get_config(),
        "edge_columns": of_edges.get_config(),
    }
    options = {"normalize": features.normalize}
    return reading.prepared(
        task,
        parts[0],
        parts[1],
        settings,
        test.sheet,
        edge_sheet,
        lines=train.labels.index,
        summary=_summary(features, of_edges),
        options=options,
    )


def prepare_molecules(files: Files, smiles: str, by_scaffold: bool = False) -> Prepared:
    """One molecule a row, in the column `smiles`. Any spellings of one molecule are copies."""
    from kerasgx.graphs.molecules import scaffold

    reading, test = Reading(files, [smiles]), None
    [column] = reading.others
    reading.sheet.require_values([column])
    graphs = graph_files.molecule_rows(reading.sheet, reading.rows[column], must_have_some=True)
    known = Examples.of(reading.sheet, graphs, reading.find_labels(reading.rows.loc[graphs.index]))
    if by_scaffold:
        if files.group or files.time or files.test:
            raise ValueError("--scaffold chooses the test rows. Give no --group, --time or --test.")
        reading.group_by("scaffold", graphs.map(lambda graph: scaffold(graph.smiles)))
        reading.remarks.append(
            t"No molecule of the test has the scaffold of one that is trained on."
        )
    if files.test:
        sheet, rows, labels = reading.test_rows([column])
        test = Examples.of(sheet, graph_files.molecule_rows(sheet, rows[column]), labels)
    task, train, test = reading.split(known, test, lambda some: graph_keys(some.tolist()))
    parts = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    return reading.prepared(
        task, parts[0], parts[1], {"smiles": column}, test.sheet, lines=train.labels.index
    )
