"""A user's files, read and split for training. Mistakes show before TensorFlow is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.batching import graph_keys
from kerasgx.runs import graph_files, user_files
from kerasgx.runs.folder import EDGES
from kerasgx.runs.graph_files import NodeFeatures
from kerasgx.runs.label_cells import LabelCells, find_label_cells, without_stray_header
from kerasgx.splits import hashed, hold_out_by_key
from kerasgx.tables.columns import row_keys
from kerasgx.tasks import Task
from kerasgx.text.schema import text_keys

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Files:
    """What every `kerasgx train` is told about its data."""

    train: Path
    labels: Sequence[str] = ("label",)
    """The columns of the labels or targets."""
    test: Path | None = None
    task: str | None = None
    encoding: str | None = None
    seed: int = 0

    def open(self, others: Sequence[str]) -> Sheet:
        """The training file. Its `wanted` columns are the labels, and then these others."""
        names = [*self.labels, *others]
        if len(set(map(plain, names))) < len(names):
            raise ValueError(f"Each option must name a different column. Received: {names}")
        return Sheet(self.train, names, self.encoding)


@dataclass(frozen=True)
class Prepared:
    """Data that is ready for `from_data`, `fit` and `write_run`."""

    task: Task
    train: tuple[Any, ...]
    test: tuple[Any, ...] | None
    settings: dict[str, Any]
    """What `predict` must know of the columns, for run.json."""
    sheets: list[Sheet]
    remarks: list[str]
    options: dict[str, Any] = field(default_factory=dict)
    """More arguments of `from_data`."""
    files: dict[str, str] = field(default_factory=dict)
    """More files for the run folder, by name."""

    def notes(self) -> list[str]:
        """All that the user should know of how the files were read."""
        return self.remarks + [note for sheet in self.sheets for note in sheet.notes()]


class _Examples(NamedTuple):
    """Inputs and their labels, both indexed by their lines in one file."""

    sheet: Sheet
    inputs: Any
    labels: pd.Series

    def select(self, mask: np.ndarray) -> "_Examples":
        return _Examples(self.sheet, self.inputs[mask], self.labels[mask])


class _Reading:
    """The training file of one job, and the task that its labels call for."""

    def __init__(self, files: Files, others: Sequence[str]) -> None:
        self.files, self.sheet = files, files.open(others)
        count = len(files.labels)
        self.targets, self.others = self.sheet.wanted[:count], self.sheet.wanted[count:]
        self.rows = without_stray_header(self.sheet, self.sheet.read(), self.targets[0])
        self.remarks: list[str] = []
        self.cells: LabelCells

    def find_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Settles the task by these rows, and returns the labels of those that have one."""
        self.cells = find_label_cells(self.sheet, rows[self.targets], self.files.task)
        hint = "" if self.files.task else " --task overrules that."
        self.remarks.insert(0, f"The task is {self.cells.announce()}.{hint}")
        return self.cells.read(self.sheet, rows[self.targets])

    def typed_features(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The columns that no option names and that can be learned from, and which are numeric."""
        numeric, remarks = user_files.find_features(self.sheet, rows, self.sheet.wanted)
        self.remarks += remarks
        numbers = [name for name in numeric if numeric[name]]
        return user_files.typed_rows(self.sheet, rows[list(numeric)], numbers), numbers

    def test_rows(self, columns: list[str]) -> tuple[Sheet, pd.DataFrame, pd.Series]:
        """These columns of the test file's labelled rows, and their labels."""
        assert self.files.test is not None
        names = [*self.targets, *columns]
        sheet = Sheet(self.files.test, names, self.files.encoding, self.sheet.has_header)
        rows = sheet.read()[sheet.wanted].set_axis(names, axis=1)
        labels = self.cells.read(sheet, rows[self.targets])
        return sheet, rows.loc[labels.index, columns], labels

    def split(
        self, known: _Examples, test: _Examples | None, keys: Callable[[Any], np.ndarray]
    ) -> tuple[Task, _Examples, _Examples]:
        """By the test file, or else a fifth of each class. Equal `keys` stay on one side."""
        if test is None:
            task = self.cells.task(known.labels.tolist())
            strata = task.strata(task.encode(known.labels.tolist(), len(known.labels)))
            held = hold_out_by_key(strata, _TEST_SHARE, hashed(keys(known.inputs), self.files.seed))
            if not held.any():
                raise ValueError(
                    f"{self.files.train} has too few different rows to set some aside for a test: "
                    f"{len(held)}. Add more, or give a test file with --test."
                )
            train, test = known.select(~held), known.select(held)
        elif test.labels.empty:
            raise ValueError(
                f"{self.files.test} has no row that can be used.\n{test.sheet.notes()[0]}"
            )
        else:
            both = keys(pd.concat([known.inputs, test.inputs]))
            repeated = np.isin(both[: len(known.labels)], both[len(known.labels) :])
            if repeated.all():
                raise ValueError(f"Every row of {self.files.train} is in the test file too.")
            self.sheet.note("not used: it is in the test file too", known.labels.index[repeated])
            train = known.select(~repeated)
        task = self.cells.task(train.labels.tolist(), test.labels.tolist())
        if task.is_exclusive:
            lone = ~known.labels.duplicated(keep=False)
            self.sheet.note("with a label that no other row has", known.labels.index[lone])
        return task, train, test

    def prepared(
        self,
        task: Task,
        train: Any,
        test: Any,
        settings: dict[str, Any],
        *others: Sheet,
        **more: Any,
    ) -> Prepared:
        """The result, with the settings that all jobs share."""
        label = self.targets[0] if len(self.targets) == 1 else self.targets
        settings = settings | {"label": label, "header": self.sheet.has_header}
        sheets = list(dict.fromkeys([self.sheet, *others]))
        return Prepared(task, train, test, settings, sheets, self.remarks, **more)


def _examples(sheet: Sheet, inputs: Any, labels: pd.Series) -> _Examples:
    """The rows that have both usable inputs and a label."""
    inputs = inputs[inputs.index.isin(labels.index)]
    return _Examples(sheet, inputs, labels[inputs.index])


def prepare_texts(files: Files, text: str) -> Prepared:
    """One text a row, in the column `text`."""
    reading, test = _Reading(files, [text]), None
    [column] = reading.others
    rows = user_files.text_rows(reading.sheet, reading.rows, column, keep_empty=False)
    known = _examples(reading.sheet, rows[column], reading.find_labels(rows))
    if files.test:
        sheet, rows, labels = reading.test_rows([column])
        test = _examples(sheet, user_files.text_rows(sheet, rows, column, False)[column], labels)
    task, train, test = reading.split(known, test, text_keys)
    pairs = [(part.inputs.tolist(), part.labels.tolist()) for part in (train, test)]
    return reading.prepared(task, pairs[0], pairs[1], {"text": text}, test.sheet)


def prepare_table(files: Files, ignore: Sequence[str] = ()) -> Prepared:
    """Every column is learned from, except the labels, ids, free text and those in `ignore`."""
    reading, test = _Reading(files, ignore), None
    labels = reading.find_labels(reading.rows)
    table, numbers = reading.typed_features(reading.rows.loc[labels.index])
    if table.columns.empty:
        raise ValueError(
            f"{files.train} has no column to learn from besides {reading.targets[0]!r}. "
            "For texts, use `kerasgx train text-attention`."
        )
    known = _examples(reading.sheet, table, labels)
    if files.test:
        sheet, rows, labels = reading.test_rows(list(table))
        test = _examples(sheet, user_files.typed_rows(sheet, rows, numbers), labels)
    task, train, test = reading.split(known, test, _table_keys)
    pairs = [(part.inputs, part.labels.tolist()) for part in (train, test)]
    return reading.prepared(task, pairs[0], pairs[1], {}, test.sheet)


def _table_keys(table: pd.DataFrame) -> np.ndarray:
    """The model reads a category without the spaces around it, so copies may differ in those."""
    words = table.select_dtypes(exclude="number")
    return row_keys(table.assign(**{name: words[name].str.strip() for name in words}))


def _has_label(rows: pd.DataFrame, targets: list[str]) -> pd.Series:
    return rows[targets].map(str.strip).ne("").any(axis=1)


def prepare_nodes(
    files: Files, edges: Path, node_id: str, ignore: Sequence[str] = (), directed: bool = False
) -> Prepared:
    """Nodes with no label take part too. A test file lists ids and their labels."""
    reading, test = _Reading(files, [node_id, *ignore]), None
    key, edge_sheet = reading.others[0], Sheet(edges, [], files.encoding)
    rows = graph_files.node_rows(reading.sheet, reading.rows, key)
    table, _ = reading.typed_features(rows)
    rows = rows.loc[table.index]
    ids, features = rows[key], NodeFeatures.of(table, rows[key].tolist())
    pairs = graph_files.read_edges(edge_sheet, ids)
    known = _examples(
        reading.sheet, ids, reading.find_labels(rows[_has_label(rows, reading.targets)])
    )
    if files.test:
        sheet, listed, labels = reading.test_rows([key])
        listed = graph_files.node_rows(sheet, listed, key)
        listed = sheet.without(listed, ~listed[key].isin(ids), "an id that no node has")
        test = _examples(sheet, listed[key], labels)
    task, train, test = reading.split(known, test, hashed)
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
    reading = _Reading(files, [node_id, graph_id, *ignore])
    (key, owner), edge_sheet = reading.others[:2], Sheet(edges, [], files.encoding)
    rows = graph_files.member_rows(reading.sheet, reading.rows, key, owner)
    table, _ = reading.typed_features(rows)
    rows, features = rows.loc[table.index], NodeFeatures.of(table)
    pairs = graph_files.read_edges(edge_sheet, rows[key])
    graphs = graph_files.separate_graphs(
        features(table, rows[key]), pairs, rows[key], rows[owner], directed
    )
    labelled = rows[_has_label(rows, reading.targets)].drop_duplicates([owner, *reading.targets])
    if (conflicts := labelled[owner].duplicated()).any():
        raise ValueError(
            f"Line {labelled.index[conflicts][0]} of {files.train} gives its graph a second label."
        )
    firsts = rows.loc[graphs.index, [owner]]
    cells = firsts.join(labelled.set_index(owner)[reading.targets], on=owner).fillna("")
    known, test = _examples(reading.sheet, graphs, reading.find_labels(cells)), None
    if files.test:
        sheet, listed, labels = reading.test_rows([owner])
        listed = graph_files.node_rows(sheet, listed, owner)
        listed = sheet.without(listed, ~listed[owner].isin(firsts[owner]), "a graph with no nodes")
        test = _examples(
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
        task, parts[0], parts[1], settings, test.sheet, edge_sheet, options=options
    )
