"""A user's files, read and split for training. Mistakes show before TensorFlow is loaded."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import graph_keys
from kerasgx.runs import graph_files, user_files
from kerasgx.runs.edge_files import read_edges
from kerasgx.runs.folder import EDGES
from kerasgx.runs.graph_files import NodeFeatures
from kerasgx.runs.reading import Examples, Files, Prepared, Reading
from kerasgx.splits import hashed
from kerasgx.tables.giveaways import giveaways
from kerasgx.tables.kinds import TEXT
from kerasgx.tables.rows import row_keys
from kerasgx.text.schema import text_keys


def prepare_texts(files: Files, text: str) -> Prepared:
    """One text a row, in the column `text`."""
    reading, test = Reading(files, [text]), None
    [column] = reading.others
    reading.sheet.require_values([column])
    rows = user_files.text_rows(reading.sheet, reading.rows, column, keep_empty=False)
    known = Examples.of(reading.sheet, rows[column], reading.find_labels(rows))
    if files.test:
        sheet, rows, labels = reading.test_rows([column])
        test = Examples.of(sheet, user_files.text_rows(sheet, rows, column, False)[column], labels)
    task, train, test = reading.split(known, test, text_keys)
    pairs = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    return reading.prepared(
        task, pairs[0], pairs[1], {"text": text}, test.sheet, lines=train.labels.index
    )


def prepare_table(files: Files, ignore: Sequence[str] = (), text: Sequence[str] = ()) -> Prepared:
    """Every column is learned from, except labels, ids, `ignore`, and free text not in `text`."""
    reading, test = Reading(files, [*text, *ignore]), None
    texts = reading.others[: len(text)]
    reading.sheet.require_values(texts)
    reading.rows = user_files.short_rows(reading.sheet, reading.rows, texts)
    labels = reading.find_labels(reading.rows)
    schema, table = reading.find_schema(reading.rows.loc[labels.index])
    plain, table = list(table), table.join(reading.rows[texts])
    if unread := [
        name for name, kind in schema.left_out.items() if kind == TEXT and name not in files.types
    ]:
        reading.remarks.append(f"To learn from the words of {unread[0]!r}, pass it to --text.")
    # The cells of a large file take more memory than all the rest.
    del reading.rows
    if table.columns.empty:
        why = f": {schema.why_nothing()}" if schema.left_out else ""
        raise ValueError(
            f"{reading.sheet.name} has no column to learn from besides {reading.targets[0]!r}{why}."
            "\nFor texts, use --text or `kerasgx train text`. --type overrules a column's kind."
        )
    known = Examples.of(reading.sheet, table, labels)
    if files.test:
        sheet, rows, labels = reading.test_rows(list(table))
        rows = user_files.short_rows(sheet, rows, texts)
        typed = user_files.typed_rows(sheet, rows, schema).join(rows[texts])
        test = Examples.of(sheet, typed, labels)
    task, train, test = reading.split(known, test, row_keys)
    pairs = [(part.inputs, part.labels.tolist()) for part in (train, test)]
    targets = task.encode(pairs[0][1], len(train.labels))
    reading.remarks += giveaways(train.inputs[plain], task, targets)
    schema = schema.learned(train.inputs)
    more = {"options": {"schema": schema, "text": texts}, "summary": schema.summary(texts)}
    return reading.prepared(
        task, pairs[0], pairs[1], {}, test.sheet, lines=train.labels.index, **more
    )


def _has_label(rows: pd.DataFrame, targets: list[str]) -> pd.Series:
    return rows[targets].map(str.strip).ne("").any(axis=1)


def prepare_nodes(
    files: Files, edges: Path, node_id: str, ignore: Sequence[str] = (), directed: bool = False
) -> Prepared:
    """Nodes with no label take part too. A test file lists ids and their labels."""
    reading, test = Reading(files, [node_id, *ignore]), None
    key, edge_sheet = reading.others[0], reading.open_beside(edges, [])
    reading.sheet.require_values([key])
    rows = graph_files.node_rows(reading.sheet, reading.rows, key)
    schema, table = reading.find_schema(rows)
    ids, features = rows[key], NodeFeatures.of(schema, table, rows[key].tolist())
    pairs = read_edges(edge_sheet, ids)
    known = Examples.of(
        reading.sheet, ids, reading.find_labels(rows[_has_label(rows, reading.targets)])
    )
    if files.test:
        sheet, listed, labels = reading.test_rows([key])
        listed = graph_files.node_rows(sheet, listed, key)
        listed = sheet.without(listed, ~listed[key].isin(ids), "an id that no node has")
        test = Examples.of(sheet, listed[key], labels)
    task, train, test = reading.split(known, test, hashed)
    targets = task.encode(train.labels.tolist(), len(train.labels))
    reading.remarks += giveaways(table.loc[train.labels.index], task, targets)
    by_id = {
        name: label
        for part in (train, test)
        for name, label in zip(part.inputs, part.labels, strict=True)
    }
    graph = Graph(
        features(table, ids),
        pairs,
        [by_id.get(name) for name in ids],
        test_mask=ids.isin(test.inputs).to_numpy(),
        directed=directed,
        node_ids=ids.tolist(),
        unlabelled=None,
    )
    return reading.prepared(
        task,
        (graph,),
        None,
        {"id": node_id, "directed": directed, "features": features.get_config()},
        test.sheet,
        edge_sheet,
        lines=ids.index,
        summary=features.schema.summary(),
        options={"normalize": features.normalize},
        files={EDGES: pd.DataFrame(ids.to_numpy()[pairs]).to_csv(header=False, index=False)},
    )


def prepare_graphs(
    files: Files,
    edges: Path,
    node_id: str,
    graph_id: str,
    ignore: Sequence[str] = (),
    directed: bool = False,
) -> Prepared:
    """The column `graph_id` names each node's graph. A graph's label is on any of its rows."""
    reading = Reading(files, [node_id, graph_id, *ignore])
    (key, owner), edge_sheet = reading.others[:2], reading.open_beside(edges, [])
    reading.sheet.require_values([key, owner])
    rows = graph_files.member_rows(reading.sheet, reading.rows, key, owner)
    schema, table = reading.find_schema(rows)
    features = NodeFeatures.of(schema, table)
    pairs = read_edges(edge_sheet, rows[key])
    graphs = graph_files.separate_graphs(
        features(table, rows[key]), pairs, rows[key], rows[owner], directed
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
        listed = sheet.without(listed, ~listed[owner].isin(firsts[owner]), "a graph with no nodes")
        test = Examples.of(
            sheet, listed[owner].map(dict(zip(firsts[owner], graphs, strict=True))), labels
        )
    task, train, test = reading.split(known, test, lambda some: graph_keys(some.tolist()))
    parts = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    settings = {
        "id": node_id,
        "graph": graph_id,
        "directed": directed,
        "features": features.get_config(),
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
        summary=features.schema.summary(),
        options=options,
    )
