"""What a path holds, and the ways in which it might be read."""

import gzip
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from kerasgx.files import PathLike, format_suffix, records, workbooks
from kerasgx.files.decoding import find_encodings, lines_of
from kerasgx.files.records import Record

STANDARD_INPUT = Path("-")
MAX_UNPACKED_BYTES = 2**32
_DELIMITERS = {".tsv": "\t,;", ".csv": ",;\t|", ".txt": "\t,; "}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls")


@dataclass(frozen=True)
class View:
    """One way to read a file."""

    records: Callable[[], Iterator[Record]]
    delimiter: str = ""
    is_keyed: bool = False
    """Whether the format itself names the columns, which its first record then lists."""
    encoding: str | None = None
    worksheet: str | None = None


class Source:
    """A file, a folder, a pipe, or `-` for standard input. Any file may be packed with gzip.

    Attributes:
        local: Where the unpacked bytes are, which can be read more than once.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = self.local = path = Path(path)
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        if path == STANDARD_INPUT:
            self._copy(sys.stdin.buffer)
        elif not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        elif not (path.is_file() or path.is_dir()):
            with path.open("rb") as pipe:
                self._copy(pipe)
        if self._start().startswith(b"\x1f\x8b"):
            try:
                with gzip.open(self.local) as packed:
                    self._copy(packed)
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ValueError(f"{self.name} is not a whole gzip file. Copy it again.") from error
        self._suffix = format_suffix(path)

    def _copy(self, stream: IO[bytes] | BufferedIOBase) -> None:
        with tempfile.NamedTemporaryFile(prefix="kerasgx-", delete=False) as copy:
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            while block := stream.read(2**20):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    raise ValueError(
                        f"{self.name} holds more than {MAX_UNPACKED_BYTES >> 30} GB, the limit "
                        "for a stream or a packed file. Save it as a plain file first."
                    )
        self.local = Path(copy.name)

    def _start(self, size: int = 64) -> bytes:
        if self.local.is_dir():
            return b""
        with self.local.open("rb") as file:
            return file.read(size)

    def estimated_lines(self) -> int:
        """Estimates a text file's number of lines from its start, for a progress bar."""
        start = self._start(2**20)
        return max(1, start.count(b"\n")) * self.local.stat().st_size // len(start)

    def views(
        self, encoding: str | None, worksheet: str | None, expected_encoding: str | None
    ) -> list[list[View]]:
        """Lists the views of each encoding or sheet, the likeliest first, with one a delimiter."""
        start, suffix, local = self._start(), self._suffix, self.local
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix in _WORKBOOKS[:2]:
            if suffix not in (*_WORKBOOKS, *_DELIMITERS, ""):
                raise ValueError(f"{self.name} must be CSV, TSV, JSON Lines, Parquet or .xlsx.")
            return [
                [View(workbooks.Worksheet(local, self.name, title), worksheet=title)]
                for title in workbooks.sheet_names(local, self.name, worksheet)
            ]
        if worksheet is not None:
            raise ValueError(f"--sheet is for a workbook, which {self.name} is not.")
        if start.startswith(b"PAR1") or suffix == ".parquet":
            return [[View(partial(records.parquet_rows, local, self.name), is_keyed=True)]]
        if encoding is not None:
            _check_encoding(encoding)
        if local.is_dir():
            return [[View(partial(records.folder_of_classes, local, encoding), is_keyed=True)]]
        encodings = [encoding] if encoding else find_encodings(local, expected_encoding)
        if not encodings:
            raise ValueError(f"{self.name} is not text in any one encoding. Try --encoding.")
        if suffix == ".json" and start.lstrip().startswith(b"["):
            raise ValueError(f"{self.name} is one JSON list. Save it as JSON Lines, or as CSV.")
        is_json = suffix in (".jsonl", ".ndjson", ".json") or start.startswith(b'{"')
        return [self._text_views(name, is_json) for name in encodings]

    def _text_views(self, encoding: str, is_json: bool) -> list[View]:
        def lines() -> Iterator[str]:
            try:
                yield from lines_of(self.local, encoding)
            except UnicodeError as error:
                raise ValueError(
                    f"{self.name} is not all {encoding}. Name its encoding with --encoding."
                ) from error

        def split_at(delimiter: str) -> Iterator[Record]:
            return records.delimited(lines(), delimiter)

        if is_json:
            return [View(partial(records.json_lines, lines), is_keyed=True, encoding=encoding)]
        delimiters = _DELIMITERS.get(self._suffix, "\t,;| ")
        return [View(partial(split_at, mark), mark, encoding=encoding) for mark in delimiters]


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError as error:
        raise ValueError(f"{encoding!r} is no encoding. Try --encoding utf-8 or cp932.") from error
