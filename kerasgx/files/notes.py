"""What a user should know of the rows and cells of one file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

_LINES_SHOWN, _LINES_KEPT, _CELLS_SHOWN = 12, 10_000, 3


@dataclass
class _Tally:
    count: int = 0
    lines: list[int] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)

    def add(self, lines: list[int], cells: Iterable[str] = ()) -> None:
        self.count += len(lines)
        self.lines += lines[: _LINES_KEPT - len(self.lines)]
        self.cells = list(dict.fromkeys([*self.cells, *cells]))[:_CELLS_SHOWN]

    def counted(self, thing: str) -> str:
        return f"1 {thing}" if self.count == 1 else f"{self.count:,} {thing}s"

    def where(self, unit: str) -> str:
        shown = [str(line) for line in self.lines[:_LINES_SHOWN]]
        more = ", ..." if self.count > len(shown) else ""
        return f"({unit if self.count == 1 else f'{unit}s'} {', '.join(shown)}{more})"


class Notes:
    """Remarks by line. However many chunks are read, a column gets one sentence."""

    def __init__(self) -> None:
        self._rows: dict[str, _Tally] = defaultdict(_Tally)
        self._cells: dict[str, dict[str, _Tally]] = defaultdict(lambda: defaultdict(_Tally))

    def on_rows(self, remark: str, lines: Iterable[int]) -> None:
        """Notes whole rows. The remark completes "3 rows ..."."""
        if lines := list(lines):
            self._rows[remark].add(lines)

    def on_cells(self, column: str, remark: str, cells: pd.Series) -> None:
        """Notes cells, which are indexed by their lines. The remark completes "3 cells ..."."""
        if len(cells):
            examples = [str(cell)[:30] for cell in cells.unique()[:_CELLS_SHOWN] if cell != ""]
            self._cells[column][remark].add(cells.index.tolist(), examples)

    def lines(self) -> dict[str, list[int]]:
        """The first lines that each remark is about."""
        return {remark: tally.lines for remark, tally in self._rows.items()} | {
            f"{column}: {remark}": tally.lines
            for column, tallies in self._cells.items()
            for remark, tally in tallies.items()
        }

    def sentences(self, unit: str) -> list[str]:
        """A sentence for each remark on rows and for each column. `unit` is a line's name."""
        sentences = [
            f"{tally.counted('row')} {remark} {tally.where(unit)}"
            for remark, tally in self._rows.items()
        ]
        for column, tallies in self._cells.items():
            parts = []
            for remark, tally in tallies.items():
                examples = f", such as {', '.join(map(repr, tally.cells))}" if tally.cells else ""
                parts.append(f"{tally.counted('cell')} {remark}{examples} {tally.where(unit)}")
            sentences.append(f"column {column!r}: {'; '.join(parts)}")
        return sentences
