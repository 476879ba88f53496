"""A user's table, whatever its format: its columns, and its rows as strings."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy

import pandas as pd

from kerasgx.files import PathLike
from kerasgx.files.cells import plain
from kerasgx.files.header import Header, find_header, trimmed
from kerasgx.files.notes import Notes
from kerasgx.files.sources import Source, View
from kerasgx.wording import Phrase, in_english, say

_ROWS_AT_ONCE = 20_000
_ENCODINGS_SHOWN = 5
PROBLEM = "\0problem"
"""The column of a chunk that says why a row cannot be used, and is empty otherwise."""


class Sheet:
    """CSV, TSV, JSON Lines, Parquet, a workbook, or a folder with a subfolder for each class.

    Of several sheets or possible encodings, it reads the first that has the `wanted` columns.

    Args:
        named: Whether `wanted` names that are numbers stand in a header, and are not positions.
        expected_encoding: The encoding of an earlier file, which is taken if it fits.
    """

    def __init__(
        self,
        path: PathLike,
        wanted: Sequence[str],
        encoding: str | None = None,
        named: bool = False,
        *,
        worksheet: str | None = None,
        expected_encoding: str | None = None,
    ) -> None:
        self.source = Source(path)
        self.name = self.source.name
        candidates = self.source.views(encoding, worksheet, expected_encoding)
        self._header = self._first_header(candidates, wanted, named)
        self.view = self._header.view
        self._others = [views[0] for views in candidates if self.view not in views]
        if expected_encoding and self.view.encoding == expected_encoding:
            self._others = []
        self._notes, self._uncomputed = Notes(), dict[int, int]()
        self._problems: dict[str, Phrase] = {}
        self.has_header, self.columns = self._header.cells is not None, self._header.names
        self.wanted = [self.column(name) for name in wanted]

    def _first_header(
        self, candidates: list[list[View]], wanted: Sequence[str], named: bool
    ) -> Header:
        errors = []
        for views in candidates:
            try:
                return find_header(self.name, views, wanted, named)
            except ValueError as error:
                errors.append(str(error))
        if len(candidates) > 1:
            choice = _choice([views[0] for views in candidates])
            errors[0] = f"{errors[0].splitlines()[0]}\nIt was tried with {choice}."
        raise ValueError(errors[0] if errors else f"{self.name} has no visible sheet: see --sheet.")

    def column(self, name: str) -> str:
        """The one of `columns` that a user means by this name or number."""
        if self._header.cells is None:
            if not name.isdecimal() or not 1 <= int(name) <= len(self.columns):
                raise ValueError(
                    f"{self.name} has columns 1 to {len(self.columns)}, but no {name}."
                )
            return self.columns[int(name) - 1]
        cells = [cell.strip() or str(i) for i, cell in enumerate(self._header.cells, 1)]
        matches = [i for i, cell in enumerate(cells) if cell == name]
        matches = matches or [i for i, cell in enumerate(cells) if plain(cell) == plain(name)]
        if not matches:
            listed = ", ".join(map(repr, self.columns[:30]))
            raise ValueError(f"{self.name} has no column {name!r}. Its columns are {listed}.")
        if len(matches) > 1:
            raise ValueError(
                f"{self.name} has {len(matches)} columns {name!r}. Rename all but one."
            )
        return self.columns[matches[0]]

    @property
    def title(self) -> str:
        """The file's name without its folder."""
        path = self.source.path
        return path.name if self.name == str(path) else self.name

    @property
    def usual_decimal(self) -> str:
        """The likely decimal mark. Where it is a comma, spreadsheets part cells with semicolons."""
        return "," if self.view.delimiter == ";" else "."

    def estimated_lines(self) -> int | None:
        """About how many lines the file has, for a progress bar; None unless it is text."""
        return self.source.estimated_lines() if self.view.encoding else None

    def chunks(self, size: int, characters: float = float("inf")) -> Iterator[pd.DataFrame]:
        """Yields chunks of rows, indexed by line, with their `PROBLEM`. Blank lines are skipped."""
        rows: list[list[str]] = []
        lines, used = [], 0
        for line, cells, problem, uncomputed, is_listed in self.view.records():
            is_row = (cells := trimmed(cells)) or problem or is_listed or self.view.is_keyed
            if line >= self._header.first_line and is_row:
                rows.append(self._fitted(cells, problem))
                lines.append(line)
                used += len("".join(cells))
                for position in uncomputed:
                    self._uncomputed.setdefault(position, line)
            if rows and (len(rows) >= size or used >= characters):
                yield pd.DataFrame(rows, lines, [*self.columns, PROBLEM], "str")
                rows, lines, used = [], [], 0
        if rows:
            yield pd.DataFrame(rows, lines, [*self.columns, PROBLEM], "str")

    def _fitted(self, cells: list[str], problem: Phrase | None) -> list[str]:
        width = len(self.columns)
        if len(cells) > width:
            # With one column, a delimiter can only be part of the text.
            problem = problem if width == 1 else t"more than {width} cells; is a quote missing?"
            cells = [*cells[: width - 1], (self.view.delimiter or " ").join(cells[width - 1 :])]
        elif self.has_header and cells == self.columns:
            problem = t"the header again"
        key = ""
        if problem is not None:
            self._problems[key := in_english(problem)] = problem
        return [*cells, *[""] * (width - len(cells)), key]

    def require_values(self, columns: Iterable[str]) -> None:
        """Refuses these columns if a row that was read has a formula there with no value."""
        for name in columns:
            if line := self._uncomputed.get(self.columns.index(name)):
                raise ValueError(
                    f"Column {name!r} of {self.name} has formulas with no stored value, from line "
                    f"{line}. Open and save it in a spreadsheet, which works them out."
                )

    def read(self) -> pd.DataFrame:
        """All rows that can be used. The others are noted."""
        chunks = [self.usable(chunk) for chunk in self.chunks(_ROWS_AT_ONCE)]
        if not chunks:
            raise ValueError(f"{self.name} has no rows below its header.")
        return pd.concat(chunks)

    def usable(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """The rows of a chunk that have no `PROBLEM`. The others are noted."""
        problems = chunk[PROBLEM][chunk[PROBLEM] != ""]
        for problem, rows in problems.groupby(problems):
            self.note_unused(self._problems[problem], rows.index)
        return chunk.drop(index=problems.index, columns=PROBLEM)

    def without(self, rows: pd.DataFrame, unusable: pd.Series[bool], why: Phrase) -> pd.DataFrame:
        """The rows less those that a mask marks, which are noted."""
        self.note_unused(why, rows.index[unusable])
        return rows[~unusable] if unusable.any() else rows

    def note(self, remark: Phrase, lines: Iterable[int]) -> None:
        """Keeps a remark about whole rows."""
        self._notes.on_rows(remark, lines)

    def note_unused(self, why: Phrase, lines: Iterable[int]) -> None:
        """Keeps the reason for which these rows are not used."""
        self.note(t"not used: {why}", lines)

    def note_cells(self, column: str, remark: Phrase, cells: pd.Series) -> None:
        """Keeps a remark about some cells of a column."""
        self._notes.on_cells(column, remark, cells)

    def without_notes(self) -> Sheet:
        """A copy that reads the same file, but adds nothing to this sheet's notes."""
        quiet = copy(self)
        quiet._notes = Notes()
        return quiet

    def noted_lines(self) -> dict[str, list[int]]:
        """The lines that each remark is about."""
        return self._notes.lines()

    def notes(self) -> list[str]:
        """A sentence for each doubt about the file, each kind of noted row, and each column."""
        sentences = self._notes.sentences(are_files=self.source.local.is_dir())
        if self._others and self.view.worksheet:
            others = _choice(self._others)
            sentences.insert(0, say(t"read sheet {self.view.worksheet!r}, not {others}"))
        elif self._others and not str(self.view.encoding).startswith(("utf_16", "utf_32")):
            encoding, others = self.view.encoding, _choice(self._others)
            sentences.insert(0, say(t"read as {encoding}. If its text looks wrong, try {others}"))
        return [f"{self.title}: {sentence}" for sentence in sentences]


def _choice(views: list[View]) -> str:
    """The option that chooses among views, and its values."""
    either = say(t" or ")
    if views[0].worksheet is not None:
        return f"--sheet {either.join(repr(view.worksheet) for view in views)}"
    return f"--encoding {either.join(str(view.encoding) for view in views[:_ENCODINGS_SHOWN])}"
