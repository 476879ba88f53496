"""A user's file, put to the model of a run folder a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.files.sheet import PROBLEM, Sheet
from kerasgx.graphs import Graph
from kerasgx.runs import user_files
from kerasgx.runs.folder import EDGES, MODEL, SETTINGS, load_model, read_settings
from kerasgx.runs.graph_files import NodeFeatures, node_rows, read_edges

_CHUNK_ROWS, _CHUNK_CHARACTERS = 5_000, 500_000


@dataclass(frozen=True)
class Chunk:
    rows: pd.DataFrame
    """Every row as the file has it, by line number."""
    lines: np.ndarray
    """Of the rows that can be used."""
    inputs: Any
    """Those rows, as the model takes them."""

    def asking(self, positions: Any) -> dict[str, Any]:
        """The arguments of `gx.explain` for some of the usable rows."""
        if isinstance(self.inputs, Graph):
            ids = self.inputs.node_ids or ()
            return {"inputs": self.inputs, "node": [ids[i] for i in positions]}
        return {"inputs": self.inputs.iloc[positions]}


class Questions:
    """`text` and `edges` take the place of the text column and the edges that training had.

    `out`, where the answers will go, is refused if it is one of the inputs.
    """

    def __init__(
        self,
        folder: Path,
        file: Path,
        encoding: str | None = None,
        text: str | None = None,
        edges: Path | None = None,
        out: Path | None = None,
    ) -> None:
        self.folder, self._settings = folder, read_settings(folder)
        self.kind = self._settings["kind"]
        if (text and self.kind != "text") or (edges and self.kind != "node"):
            raise ValueError(
                f"{'--text' if text else '--edges'} is not for this {self.kind} model."
            )
        self.label_column = self._settings.get("label", "label")
        self._model, self.sheets = None, []
        if self.kind == "text":
            self._names = [text or self._settings.get("text", "text")]
        elif self.kind == "table":
            self._columns = self.model.columns
            self._names = [column.name for column in self._columns]
        elif "features" in self._settings:
            self._features = NodeFeatures.from_config(self._settings["features"])
            self._columns = self._features.columns
            self._names = [self._settings["id"], *(column.name for column in self._columns)]
            self.sheets.append(Sheet(edges or folder / EDGES, [], encoding if edges else "utf-8"))
        else:
            raise ValueError(f"{folder} was not trained from files. Use its model in Python.")
        named = self.kind != "text" and self._settings.get("header", True)
        self.sheet = Sheet(file, self._names, encoding, named)
        self.sheets.insert(0, self.sheet)
        if out is not None and out.exists():
            self._refuse_as_output(out)

    @property
    def model(self) -> Any:
        if self._model is None:
            self._model = load_model(self.folder)
        return self._model

    def _refuse_as_output(self, out: Path) -> None:
        own = [self.folder / name for name in (MODEL, SETTINGS, EDGES)]
        for path in [*own, *(sheet.path for sheet in self.sheets)]:
            if path.exists() and out.samefile(path):
                raise ValueError(f"--out would replace {path}, which is an input. Choose another.")

    def notes(self) -> list[str]:
        return [note for sheet in self.sheets for note in sheet.notes()]

    def chunks(self, times: int = 1) -> Iterator[Chunk]:
        """A graph comes whole, in one chunk. Others are `times` the usual size."""
        sheet = self.sheet
        size = (2**62,) if self.kind == "node" else (times * _CHUNK_ROWS, times * _CHUNK_CHARACTERS)
        for chunk in sheet.chunks(*size):
            usable = sheet.usable(chunk)
            rows = pd.DataFrame(
                {new: usable[old] for new, old in zip(self._names, sheet.wanted, strict=True)}
            )
            if self.kind == "text":
                inputs = user_files.text_rows(sheet, rows, self._names[0], True).iloc[:, 0]
            else:
                if self.kind == "node":
                    rows = node_rows(sheet, rows, self._names[0])
                numeric = [column.name for column in self._columns if column.categories is None]
                inputs = user_files.typed_rows(sheet, rows, numeric)
                sheet.note(
                    "with an empty cell", inputs.index[(inputs.isna() | (inputs == "")).any(axis=1)]
                )
            lines = inputs.index.to_numpy()
            yield Chunk(
                chunk.drop(columns=PROBLEM),
                lines,
                self._graph(inputs) if self.kind == "node" else inputs,
            )

    def _graph(self, rows: pd.DataFrame) -> Graph:
        ids = rows[self._names[0]]
        edges = read_edges(self.sheets[1], ids)
        return Graph(
            self._features(rows), edges, directed=self._settings["directed"], node_ids=ids.tolist()
        )
