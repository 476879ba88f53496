"""A user's file, put to the model of a run folder a chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_id
from kerasgx.files.sheet import PROBLEM, Sheet
from kerasgx.graphs import Graph
from kerasgx.graphs.links import Pairs
from kerasgx.kinds import part
from kerasgx.runs.folder import EDGES, MODEL, NODES, SETTINGS, load_model, read_settings
from kerasgx.runs.inputs import graph_files, user_files
from kerasgx.runs.inputs.edge_files import read_edges
from kerasgx.runs.inputs.link_files import LinkColumns, saved_graph
from kerasgx.tables.graph_columns import NodeFeatures
from kerasgx.tables.schema import TableSchema
from kerasgx.wording import say

_CHUNK_ROWS, _CHUNK_CHARACTERS = 5_000, 500_000
_CHUNK_PAIRS = 100_000


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, and the model's inputs for those that can be used."""

    rows: pd.DataFrame
    """Every row that gets an answer or a blank, as the file has it, by line number."""
    lines: np.ndarray
    """The lines of the rows that can be used."""
    inputs: Any


@dataclass(frozen=True)
class Asked:
    """What `kerasgx predict` or `explain` was told."""

    folder: Path
    file: Path
    encoding: str | None = None
    text: str | None = None
    """The column of texts, if it is not the one that training had."""
    edges: Path | None = None
    out: Path | None = None
    sheet: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    """The notations in which this file differs from that of training, by column."""
    smiles: str | None = None
    top: int | None = None
    model: Any = None
    """The run's model, if it has been loaded already."""


class Questions(ABC):
    """Reads a file as training read its own. Each kind of input has a subclass."""

    options: ClassVar[tuple[str, ...]] = ("type",)
    """The options for some kinds only that this kind takes."""
    reported: ClassVar[int] = 1_000
    """How many examples a report shows by default."""
    is_named: ClassVar[bool] = True
    """Whether names that are numbers are still names, if training's file had a header."""
    has_unlabelled_rows: ClassVar[bool] = False
    """Whether it is usual for rows to take part without a label."""

    def __init__(self, asked: Asked, settings: dict[str, Any]) -> None:
        self._asked, self._settings = asked, settings
        given = {name: getattr(asked, name) for name in ("text", "edges", "smiles", "top")}
        for option, value in (given | {"type": asked.types}).items():
            if value and option not in self.options:
                raise ValueError(f"--{option} is not for this {settings['kind']} model.")
        self._names = self._needed_columns()
        named = self.is_named and settings.get("header", True)
        self.sheet = Sheet(
            asked.file,
            self._names,
            asked.encoding,
            named,
            worksheet=asked.sheet,
            expected_encoding=settings.get("encoding"),
        )
        self.sheets = [self.sheet]
        self._schema: TableSchema | None = None

    @cached_property
    def model(self) -> Any:
        """The run's model, which is loaded only once the files have been found."""
        return self._asked.model or load_model(self._asked.folder, compile=False)

    @property
    def columns(self) -> list[str]:
        """The columns of a chunk's `rows`."""
        return self.sheet.columns

    @property
    def label_columns(self) -> list[str]:
        """The columns in which training had its labels."""
        label = self._settings.get("label", "label")
        return [label] if isinstance(label, str) else label

    def notes(self) -> list[str]:
        """All that the user should know of how the files were read."""
        return [note for sheet in self.sheets for note in sheet.notes()]

    def title(self, line: int, row: pd.Series) -> str:
        """How a report names an example."""
        return say(t"Line {line}")

    def chunks(self, times: int = 1) -> Iterator[Chunk]:
        """The file in chunks of `times` the usual size."""
        for rows in self.sheet.chunks(*self._chunk_size(times)):
            self.sheet.require_values(self.sheet.wanted)
            usable = self.sheet.usable(rows)
            pairs = zip(self._names, self.sheet.wanted, strict=True)
            needed = pd.DataFrame({name: usable[found] for name, found in pairs})
            yield self._chunk(rows.drop(columns=PROBLEM), needed)

    def _chunk_size(self, times: int) -> tuple[int, float]:
        return times * _CHUNK_ROWS, times * _CHUNK_CHARACTERS

    @abstractmethod
    def _needed_columns(self) -> list[str]: ...

    @abstractmethod
    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        """`needed` holds the needed columns of the usable rows, under training's names."""

    def _typed(self, rows: pd.DataFrame, schema: TableSchema) -> pd.DataFrame:
        is_start = self._schema is None
        if self._schema is None:
            if self._settings["format_version"] == 1:
                schema = user_files.as_in_format_1(schema, self.sheet, rows)
            self._schema = user_files.in_notations(schema, self._asked.types)
        return user_files.typed_rows(self.sheet, rows, self._schema, is_start)


class Texts(Questions):
    options, is_named = ("text",), False

    def _needed_columns(self) -> list[str]:
        return [self._asked.text or self._settings.get("text", "text")]

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        texts = user_files.text_rows(self.sheet, needed, self._names[0], True).iloc[:, 0]
        return Chunk(rows, texts.index.to_numpy(), texts)


class TableRows(Questions):
    def _needed_columns(self) -> list[str]:
        schema = self.model.schema
        return [*(column.name for column in schema.columns), *schema.texts]

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        texts = list(self.model.schema.texts)
        needed = user_files.short_rows(self.sheet, needed, texts)
        table = self._typed(needed, self.model.schema).join(needed[texts])
        return Chunk(rows, table.index.to_numpy(), table)


class Nodes(Questions):
    """A graph is read whole. By default it has the edges that training had."""

    options, reported, has_unlabelled_rows = ("edges", "type"), 100, True

    def __init__(self, asked: Asked, settings: dict[str, Any]) -> None:
        if "features" not in settings:
            raise ValueError(f"{asked.folder} was not trained from files. Use its model in Python.")
        self._features = NodeFeatures.from_config(settings["features"])
        self._of_edges = graph_files.EdgeColumns.from_config(settings.get("edge_columns"))
        super().__init__(asked, settings)
        encoding = asked.encoding if asked.edges else "utf-8"
        path, expected = asked.edges or asked.folder / EDGES, self.sheet.view.encoding
        self.sheets.append(Sheet(path, [], encoding, expected_encoding=expected))

    def title(self, line: int, row: pd.Series) -> str:
        return say(t"Node {row[self.sheet.wanted[0]]}")

    def _chunk_size(self, times: int) -> tuple[int, float]:
        return 2**62, np.inf

    def _needed_columns(self) -> list[str]:
        return [self._settings["id"], *(column.name for column in self._features.schema.columns)]

    def _read(self, nodes: pd.DataFrame) -> tuple[pd.DataFrame, Any, dict[str, Any]]:
        """The usable nodes, their features, and the other arguments of their `Graph`."""
        ids, table = nodes[self._names[0]], self._typed(nodes, self._features.schema)
        edges = self._of_edges(self.sheets[1], read_edges(self.sheets[1], ids))
        more = {"directed": self._settings["directed"], "feature_names": self._features.names}
        return nodes, self._features(table, ids), edges | more

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        nodes, features, edges = self._read(
            graph_files.node_rows(self.sheet, needed, self._names[0])
        )
        ids = nodes[self._names[0]].tolist()
        graph = Graph(features, node_ids=ids, **edges)
        return Chunk(rows, nodes.index.to_numpy(), graph)


class _Graphs(Nodes):
    """Each graph gets one row: its name, and its label if the file has the column."""

    has_unlabelled_rows = False

    def __init__(self, asked: Asked, settings: dict[str, Any]) -> None:
        if asked.edges is None:
            raise ValueError("New graphs have edges of their own. Pass --edges FILE.")
        super().__init__(asked, settings)

    @property
    def columns(self) -> list[str]:
        labels = [name for name in self.label_columns if name in self.sheet.columns]
        return [self.sheet.wanted[-1], *labels]

    def title(self, line: int, row: pd.Series) -> str:
        return say(t"Graph {row.iloc[0]}")

    def _needed_columns(self) -> list[str]:
        return [*super()._needed_columns(), self._settings["graph"]]

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        key, owner = self._names[0], self._names[-1]
        nodes, features, edges = self._read(graph_files.member_rows(self.sheet, needed, key, owner))
        graphs = graph_files.separate_graphs(features, nodes[key], nodes[owner], **edges)
        # The largest cell is one that is not empty.
        shown = rows.loc[nodes.index, self.columns].groupby(nodes[owner]).transform("max")
        return Chunk(shown.loc[graphs.index], graphs.index.to_numpy(), graphs.tolist())


class _Molecules(Questions):
    options, reported = ("smiles",), 100

    def _needed_columns(self) -> list[str]:
        return [self._asked.smiles or self._settings.get("smiles", "smiles")]

    def title(self, line: int, row: pd.Series) -> str:
        return f"{super().title(line, row)}: {row[self.sheet.wanted[0]]}"

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        graphs = graph_files.molecule_rows(self.sheet, needed.iloc[:, 0])
        return Chunk(rows, graphs.index.to_numpy(), graphs.tolist())


class Links(Questions):
    """Each row is a pair or, with `--top`, a node. The graph is that of training by default."""

    options, reported = ("edges", "top"), 30

    def __init__(self, asked: Asked, settings: dict[str, Any]) -> None:
        if "ends" not in settings:
            raise ValueError(f"{asked.folder} was not trained from files. Use its model in Python.")
        self._columns = LinkColumns.from_config(settings)
        super().__init__(asked, settings)
        if asked.edges:
            ends = self._columns.ends
            self.sheets.append(Sheet(asked.edges, ends, asked.encoding, settings["header"]))

    @cached_property
    def graph(self) -> Graph:
        """The graph that carries the messages."""
        return saved_graph(self._asked.folder, self._settings, *self.sheets[1:])

    @property
    def label_columns(self) -> list[str]:
        return []

    def title(self, line: int, row: pd.Series) -> str:
        first, second = row[self.sheet.wanted]
        return f"{super().title(line, row)}: {say(t'{first} and {second}')}"

    def _chunk_size(self, times: int) -> tuple[int, float]:
        return _CHUNK_PAIRS, np.inf

    def _needed_columns(self) -> list[str]:
        return list(self._columns.ends[: 1 if self._asked.top else 2])

    def _chunk(self, rows: pd.DataFrame, needed: pd.DataFrame) -> Chunk:
        names, known = self._columns.node_ids(needed.map(as_id)), pd.Index(self.graph.node_ids)
        places = np.stack([known.get_indexer(own) for _, own in names.items()], axis=1)
        is_known = (places >= 0).all(axis=1)
        self.sheet.note_unused(t"an id that no node has", needed.index[~is_known])
        return Chunk(rows, needed.index[is_known].to_numpy(), Pairs(self.graph, places[is_known]))

    def top_rows(self, chunk: Chunk) -> list[list[str]]:
        """Each row once for each of its node's best candidates, or with blanks if it has none."""
        ids, prefix = self.graph.node_ids or (), self._columns.prefixes[1]
        asked = {
            line: ids[node] for line, [node] in zip(chunk.lines, chunk.inputs.pairs, strict=True)
        }
        best = self.model.top_k(self.graph, list(dict.fromkeys(asked.values())), self._asked.top)
        cells: dict[Any, list[list[str]]] = {}
        for node, rank, candidate, probability in best.itertuples(index=False):
            row = [str(rank), candidate.removeprefix(prefix), f"{probability:.4f}"]
            cells.setdefault(node, []).append(row)
        rows = zip(chunk.rows.index, chunk.rows.to_numpy().tolist(), strict=True)
        return [row + more for line, row in rows for more in cells.get(asked.get(line), [[""] * 3])]


def of_graphs(asked: Asked, settings: dict[str, Any]) -> Questions:
    """A model of whole graphs was trained on SMILES, or on files of nodes and edges."""
    if "smiles" in settings:
        return _Molecules(asked, settings | {"kind": "molecule"})
    return _Graphs(asked, settings)


def open_questions(asked: Asked) -> Questions:
    """The questions in a file. An `out` that would replace one of the inputs is refused."""
    settings = read_settings(asked.folder)
    questions: Questions = part(settings["kind"], "questions")(asked, settings)
    inputs = [asked.folder / name for name in (MODEL, SETTINGS, EDGES, NODES)]
    for path in [*inputs, *(sheet.source.path for sheet in questions.sheets)]:
        if asked.out and asked.out.exists() and path.exists() and asked.out.samefile(path):
            raise ValueError(f"--out would replace {path}, which is an input. Choose another.")
    return questions
