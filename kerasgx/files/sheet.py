"""A user's table, whatever its format: its columns, and its rows as strings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import islice
from pathlib import Path

import pandas as pd

from kerasgx.files import PathLike, records
from kerasgx.files.cells import plain
from kerasgx.files.records import Record

_TOP_RECORDS = 50
_LINES_SHOWN, _LINES_KEPT = 12, 10_000
PROBLEM = "\0problem"
"""The column of a chunk that says why a row cannot be used, and is empty otherwise."""


class Sheet:
    """CSV, TSV, JSON Lines, xlsx, or a folder with a subfolder for each class.

    The header is the first row that holds the `wanted` names, which also settles the delimiter.
    If they are all numbers, they count columns from 1, and the file needs no header; unless
    they are `named`, because an earlier file had them in its header.
    """

    def __init__(
        self,
        path: PathLike,
        wanted: Sequence[str],
        encoding: str | None = None,
        named: bool = False,
    ) -> None:
        self.path = path = Path(path)
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        suffix = "folder" if path.is_dir() else path.suffix.lower()
        if suffix in (".xls", ".ods", ".numbers", ".json", ".parquet"):
            raise ValueError(
                f"{path} must be CSV, TSV, JSON Lines (.jsonl) or .xlsx. Save it as one."
            )
        self._suffix, self._encoding = suffix, encoding
        self._also_fit: list[str] = []
        if suffix not in ("folder", ".xlsx", ".xlsm"):
            self._encoding, *self._also_fit = (
                [encoding] if encoding else records.find_encodings(path)
            )
        self._keyed = suffix in ("folder", ".jsonl", ".ndjson")
        self._counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = defaultdict(list)
        self.delimiter, self._start, header = self._find_header(wanted, named or self._keyed)
        self.has_header = header is not None
        self.columns = _distinct(header or [""] * _usual_width(self._top(self.delimiter))[1])
        self.wanted = [self._column(name, header or []) for name in wanted]

    def _records(self, delimiter: str) -> Iterator[Record]:
        if self._suffix == "folder":
            return records.folder_of_classes(self.path, self._encoding)
        if self._encoding is None or self._suffix in (".xlsx", ".xlsm"):
            return records.worksheet(self.path)
        if self._keyed:
            return records.json_lines(self.path, self._encoding)
        return records.delimited(records.lines_of(self.path, self._encoding), delimiter)

    def _top(self, delimiter: str) -> list[Record]:
        filled = (record for record in self._records(delimiter) if _trimmed(record.cells))
        return list(islice(filled, 1 if self._keyed else _TOP_RECORDS))

    def _find_header(self, wanted: Sequence[str], named: bool) -> tuple[str, int, list[str] | None]:
        """(delimiter, the first line of data, the header's cells)."""
        delimiters = {".tsv": "\t,;", ".csv": ",;\t|", ".txt": "\t,; "}.get(self._suffix, "\t,;| ")
        single = self._keyed or self._suffix in (".xlsx", ".xlsm")
        tops = {
            delimiter: self._top(delimiter) for delimiter in delimiters[: 1 if single else None]
        }
        likely = max(tops, key=lambda delimiter: _usual_width(tops[delimiter])[0])
        if not tops[likely]:
            raise ValueError(f"{self.path} holds no rows that can be read.")
        width = _usual_width(tops[likely])[1]
        first = next(record for record in tops[likely] if len(_trimmed(record.cells)) >= width)
        names = {plain(name) for name in wanted}
        # pandas writes 0, 1, 2 above columns that have no names.
        counting = [cell.strip() for cell in first.cells] == list(map(str, range(len(first.cells))))
        if all(name.isdecimal() for name in names) and not (named or (counting and names)):
            return likely, tops[likely][0].line, None
        found = [
            (delimiter, record)
            for delimiter, top in tops.items()
            for record in top
            if names <= set(map(plain, record.cells))
        ]
        if not found:
            columns = [cell.strip()[:30] for cell in _trimmed(first.cells)]
            absent = [name for name in wanted if plain(name) not in map(plain, first.cells)]
            raise ValueError(
                f"{self.path} has no column {', '.join(map(repr, absent[:5]))}. Its columns are "
                f"{', '.join(map(repr, columns[:30]))}{' and more' * (len(columns) > 30)}.\n"
                "In a file with no header, name the columns by number, from 1."
            )
        delimiter, header = max(found, key=lambda one: (-one[1].line, len(one[1].cells)))
        return delimiter, header.line + 1, _trimmed(header.cells)

    def _column(self, name: str, header: list[str]) -> str:
        if not self.has_header:
            if not 1 <= int(name) <= len(self.columns):
                raise ValueError(
                    f"{self.path} has columns 1 to {len(self.columns)}, but no {name}."
                )
            return self.columns[int(name) - 1]
        matches = [i for i, cell in enumerate(header) if cell.strip() == name]
        matches = matches or [i for i, cell in enumerate(header) if plain(cell) == plain(name)]
        if len(matches) > 1:
            raise ValueError(
                f"{self.path} has {len(matches)} columns {name!r}. Rename all but one."
            )
        return self.columns[matches[0]]

    def estimated_lines(self) -> int | None:
        """From the start of a text file, for a progress bar."""
        if self._suffix in ("folder", ".xlsx", ".xlsm"):
            return None
        with self.path.open("rb") as file:
            start = file.read(2**20)
        return max(1, start.count(b"\n")) * self.path.stat().st_size // len(start)

    def chunks(self, size: int, characters: float = float("inf")) -> Iterator[pd.DataFrame]:
        """Rows by line number, with their `PROBLEM`. Blank rows are passed over."""
        rows: list[list[str]] = []
        lines, used = [], 0
        for line, cells, problem in self._records(self.delimiter):
            if line >= self._start and ((cells := _trimmed(cells)) or problem):
                rows.append(self._fitted(cells, problem))
                lines.append(line)
                used += sum(map(len, cells))
            if rows and (len(rows) >= size or used >= characters):
                yield pd.DataFrame(rows, lines, [*self.columns, PROBLEM], object)
                rows, lines, used = [], [], 0
        if rows:
            yield pd.DataFrame(rows, lines, [*self.columns, PROBLEM], object)

    def _fitted(self, cells: list[str], problem: str) -> list[str]:
        width = len(self.columns)
        if len(cells) > width:
            # With one column, a delimiter can only be part of the text.
            problem = problem if width == 1 else f"more than {width} cells; is a quote missing?"
            cells = [*cells[: width - 1], self.delimiter.join(cells[width - 1 :])]
        elif self.has_header and cells == self.columns:
            problem = "the header again"
        return [*cells, *[""] * (width - len(cells)), problem]

    def read(self) -> pd.DataFrame:
        """All rows that can be used. The others are noted."""
        chunks = list(self.chunks(100_000))
        if not chunks:
            raise ValueError(f"{self.path} has no rows below its header.")
        return self.usable(pd.concat(chunks))

    def usable(self, chunk: pd.DataFrame) -> pd.DataFrame:
        for problem, rows in chunk[chunk[PROBLEM] != ""].groupby(PROBLEM):
            self.note(f"not used: {problem}", rows.index)
        return chunk[chunk[PROBLEM] == ""].drop(columns=PROBLEM)

    def without(self, rows: pd.DataFrame, unusable: "pd.Series[bool]", why: str) -> pd.DataFrame:
        self.note(f"not used: {why}", rows.index[unusable])
        return rows[~unusable]

    def note(self, remark: str, lines: Iterable[int]) -> None:
        if lines := list(lines):
            self._counts[remark] += len(lines)
            self._lines[remark] += lines[: _LINES_KEPT - len(self._lines[remark])]

    def without_notes(self) -> "Sheet":
        """A copy whose notes nobody reads."""
        quiet = copy(self)
        quiet._counts, quiet._lines = Counter(), defaultdict(list)
        return quiet

    def noted_lines(self) -> dict[str, list[int]]:
        return dict(self._lines)

    def notes(self) -> list[str]:
        """A sentence for each kind of row that was noted."""
        unit, sentences = "file" if self._suffix == "folder" else "line", []
        if self._also_fit and self._encoding != "utf_16":
            sentences.append(
                f"{self.path.name}: read as {self._encoding}. If its text looks wrong, pass "
                f"--encoding {self._also_fit[0]}."
            )
        for remark, count in self._counts.items():
            shown, plural = self._lines[remark][:_LINES_SHOWN], "s" * (count > 1)
            where = ", ".join(map(str, shown)) + ", ..." * (count > len(shown))
            sentences.append(
                f"{self.path.name}: {count:,} row{plural} {remark} ({unit}{plural} {where})"
            )
        return sentences


def _trimmed(cells: list[str]) -> list[str]:
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return cells[:count]


def _usual_width(top: list[Record]) -> tuple[float, int]:
    """(the share of rows that have it, if it is more than one cell; the commonest width)."""
    [(width, count)] = Counter(len(record.cells) for record in top).most_common(1) or [(0, 0)]
    filled = min(width, max((len(_trimmed(record.cells)) for record in top), default=0))
    return count / len(top) if width > 1 else 0, filled


def _distinct(header: list[str]) -> list[str]:
    """A column with no name goes by its number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or str(number)
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)
