"""A user's files, read and split for training. Mistakes show before TensorFlow is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.files.cells import plain
from kerasgx.files.sheet import Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.splits import hold_out
from kerasgx.runs import user_files
from kerasgx.runs.folder import EDGES
from kerasgx.runs.graph_files import NodeFeatures, node_rows, read_edges

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Files:
    train: Path
    test: Path | None = None
    encoding: str | None = None
    seed: int = 0


@dataclass(frozen=True)
class Prepared:
    train: Any
    test: Any
    settings: dict[str, Any]
    sheets: list[Sheet]
    remarks: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def notes(self) -> list[str]:
        return self.remarks + [note for sheet in self.sheets for note in sheet.notes()]


def prepare_texts(files: Files, text: str, label: str) -> Prepared:
    if plain(text) == plain(label):
        raise ValueError(f"--text and --label must name different columns. Both name {text!r}.")

    def read(path: Path, classes: Sequence[str] | None) -> tuple[Sheet, pd.DataFrame]:
        sheet = Sheet(path, [text, label], files.encoding)
        rows = user_files.text_rows(sheet, sheet.read(), sheet.wanted[0], keep_empty=False)
        rows = user_files.labelled_rows(sheet, rows, sheet.wanted[1], classes)
        return sheet, rows[sheet.wanted].set_axis(["text", "label"], axis=1)

    sheet, rows = read(files.train, None)
    sheets, train, test = _split(files, sheet, rows, "label", read, rows.text.map(plain).tolist())
    if files.test:
        repeated = train.text.map(plain).isin(test.text.map(plain))
        train = sheet.without(train, repeated, "the same text is in the test file")
        test = sheets[1].without(
            test, ~test.label.isin(train.label), "a label that training does not have"
        )
    parts = [(part.text.tolist(), part.label.tolist()) for part in (train, test)]
    return Prepared(parts[0], parts[1], {"text": text, "label": sheet.wanted[1]}, sheets)


def prepare_table(files: Files, label: str, ignore: Sequence[str]) -> Prepared:
    sheet = Sheet(files.train, [label, *ignore], files.encoding)
    target = sheet.wanted[0]
    rows = user_files.labelled_rows(sheet, sheet.read(), target)
    numeric, remarks = user_files.find_features(sheet, rows, sheet.wanted)
    if not numeric:
        raise ValueError(
            f"{files.train} has no column to learn from besides {label!r}. "
            "For texts, use `kerasgx train text-graph`."
        )
    columns, numbers = [*numeric, target], [name for name in numeric if numeric[name]]

    def read(path: Path, classes: Sequence[str] | None) -> tuple[Sheet, pd.DataFrame]:
        other = Sheet(path, columns, files.encoding, sheet.has_header)
        own = other.read()[other.wanted].set_axis(columns, axis=1)
        own = user_files.labelled_rows(other, own, target, classes)
        return other, user_files.typed_rows(other, own, numbers)

    rows = user_files.typed_rows(sheet, rows[columns], numbers)
    sheets, *parts = _split(files, sheet, rows, target, read, None)
    train, test = ((part[list(numeric)], part[target].tolist()) for part in parts)
    return Prepared(train, test, {"label": target, "header": sheet.has_header}, sheets, remarks)


def prepare_nodes(
    files: Files, edges: Path, node_id: str, label: str, ignore: Sequence[str], directed: bool
) -> Prepared:
    """Nodes with no label take part too. A test file lists ids and their labels."""
    sheet = Sheet(files.train, [node_id, label, *ignore], files.encoding)
    key, target = sheet.wanted[:2]
    rows = node_rows(sheet, sheet.read(), key)
    numeric, remarks = user_files.find_features(sheet, rows, sheet.wanted)
    rows = user_files.typed_rows(sheet, rows, [name for name in numeric if numeric[name]])
    features = NodeFeatures.of(rows[list(numeric)], rows[key])
    edge_sheet = Sheet(edges, [], files.encoding)
    pairs = read_edges(edge_sheet, rows[key])

    def read(path: Path, classes: Sequence[str] | None) -> tuple[Sheet, pd.DataFrame]:
        other = Sheet(path, [node_id, label], files.encoding)
        own = node_rows(other, other.read()[other.wanted].set_axis([key, target], axis=1), key)
        own = other.without(own, ~own[key].isin(rows[key]), "an id that no node has")
        return other, user_files.labelled_rows(other, own, target, classes)

    labelled = user_files.labelled_rows(sheet, rows[rows[target].str.strip() != ""], target)
    sheets, train, test = _split(files, sheet, labelled[[key, target]], target, read, None)
    known = pd.concat([train, test]).drop_duplicates(key, keep="last").set_index(key)[target]
    graph = Graph(
        features(rows),
        pairs,
        known.reindex(rows[key]).astype(object).tolist(),
        test_mask=rows[key].isin(test[key]).to_numpy(),
        directed=directed,
        node_ids=rows[key].tolist(),
    )
    settings = {
        "id": node_id,
        "label": target,
        "header": sheet.has_header,
        "directed": directed,
        "features": features.get_config(),
    }
    listed = pd.DataFrame(rows[key].to_numpy()[pairs]).to_csv(header=False, index=False)
    return Prepared(graph, None, settings, [*sheets, edge_sheet], remarks, {EDGES: listed})


def _split(
    files: Files,
    sheet: Sheet,
    rows: pd.DataFrame,
    label: str,
    read: Callable[[Path, Sequence[str]], tuple[Sheet, pd.DataFrame]],
    keys: list[str] | None,
) -> tuple[list[Sheet], pd.DataFrame, pd.DataFrame]:
    """By the test file, or else a fifth of each class; equal `keys` stay on one side."""
    if files.test:
        other, test = read(files.test, rows[label].unique().tolist())
        if test.empty:
            raise ValueError(f"{files.test} has no row that can be used.\n{other.notes()[0]}")
        return [sheet, other], rows, test
    classes = rows[label].factorize(sort=True)[0]
    held = hold_out(classes, _TEST_SHARE, np.random.default_rng(files.seed), keys)
    if not held.any():
        raise ValueError(
            f"{files.train} has too few different rows to set some aside for a test: {len(rows)}. "
            "Add more, or give a test file with --test."
        )
    return [sheet], rows[~held], rows[held]
