"""What a user should know of the rows and cells of one file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from kerasgx.wording import Phrase, in_english, say

_LINES_SHOWN, _LINES_KEPT, _CELLS_SHOWN = 12, 10_000, 3


@dataclass
class _Tally:
    remark: Phrase
    count: int = 0
    lines: list[int] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)

    def add(self, lines: list[int], cells: Iterable[str] = ()) -> None:
        self.count += len(lines)
        self.lines += lines[: _LINES_KEPT - len(self.lines)]
        self.cells = list(dict.fromkeys([*self.cells, *cells]))[:_CELLS_SHOWN]

    def where(self, are_files: bool) -> Phrase:
        shown = ", ".join(map(str, self.lines[:_LINES_SHOWN]))
        shown += ", ..." if self.count > _LINES_SHOWN else ""
        if are_files:
            return t"file {shown}" if self.count == 1 else t"files {shown}"
        return t"line {shown}" if self.count == 1 else t"lines {shown}"

    def in_words(self, counted: Phrase, are_files: bool) -> str:
        examples = t", such as {', '.join(map(repr, self.cells))}" if self.cells else ""
        return say(t"{counted} {self.remark}{examples} ({self.where(are_files)})")


class Notes:
    """Remarks by line. However many chunks are read, a column gets one sentence."""

    def __init__(self) -> None:
        self._rows: dict[str, _Tally] = {}
        self._cells: dict[str, dict[str, _Tally]] = defaultdict(dict)

    def on_rows(self, remark: Phrase, lines: Iterable[int]) -> None:
        """Notes whole rows. The remark completes "3 rows ..."."""
        if lines := list(lines):
            self._rows.setdefault(in_english(remark), _Tally(remark)).add(lines)

    def on_cells(self, column: str, remark: Phrase, cells: pd.Series) -> None:
        """Notes cells, which are indexed by their lines. The remark completes "3 cells ..."."""
        if len(cells):
            examples = [str(cell)[:30] for cell in cells.unique()[:_CELLS_SHOWN] if cell != ""]
            tally = self._cells[column].setdefault(in_english(remark), _Tally(remark))
            tally.add(cells.index.tolist(), examples)

    def lines(self) -> dict[str, list[int]]:
        """The first lines that each remark is about."""
        return {remark: tally.lines for remark, tally in self._rows.items()} | {
            f"{column}: {remark}": tally.lines
            for column, tallies in self._cells.items()
            for remark, tally in tallies.items()
        }

    def sentences(self, are_files: bool) -> list[str]:
        """A sentence for each remark on rows and for each column. A folder's rows `are_files`."""
        sentences = [
            tally.in_words(t"1 row" if tally.count == 1 else t"{tally.count:,} rows", are_files)
            for tally in self._rows.values()
        ]
        for column, tallies in self._cells.items():
            parts = (
                one.in_words(t"1 cell" if one.count == 1 else t"{one.count:,} cells", are_files)
                for one in tallies.values()
            )
            sentences.append(say(t"column {column!r}: {'; '.join(parts)}"))
        return sentences
