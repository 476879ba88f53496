"""The formats of files, each as records of cells with line numbers. Large files are streamed."""

import csv
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from kerasgx.files.cells import AMBIGUOUS_NUMBER, as_cell
from kerasgx.files.decoding import find_encodings, lines_of
from kerasgx.wording import Phrase

_LINES_IN_A_CELL = 2_000
_PARQUET_ROWS = 10_000


class Record(NamedTuple):
    """One row of a file."""

    line: int
    cells: list[str]
    problem: Phrase | None = None
    """Why the row cannot be used."""
    uncomputed: Sequence[int] = ()
    """The positions of formulas for which the workbook stores no value."""
    is_listed: bool = False
    """Whether it is a row even if it is empty, as is `""` in a file of one column."""


def delimited(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Splits lines into records. A quote that is never closed is text, and swallows no line."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    source = iter(lines)
    ahead: deque[str] = deque()

    def following(first: str) -> Iterator[str]:
        yield first
        for count in range(_LINES_IN_A_CELL):
            if count == len(ahead):
                ahead.extend(islice(source, 1))
            if count < len(ahead):
                yield ahead[count]

    number = 0
    while line := (ahead.popleft() if ahead else next(source, "")):
        number += 1
        bare = line.rstrip("\n")
        cells, used = bare.split(None if delimiter == " " else delimiter), 1
        if '"' in line:
            dialect: Any = {"delimiter": delimiter, "skipinitialspace": True, "strict": True}
            reader = csv.reader(following(line), **dialect)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = None
            # In a TSV, a cell that takes in both a tab and a line end has swallowed a row.
            if quoted and not (delimiter == "\t" and any("\t" in c and "\n" in c for c in quoted)):
                cells, used = quoted, reader.line_num
        yield Record(number, cells, is_listed=len(cells) == 1 and bool(bare.strip()))
        for _ in range(used - 1):
            ahead.popleft()
        number += used - 1


def json_lines(lines: Callable[[], Iterable[str]]) -> Iterator[Record]:
    """Yields the keys of all the objects as a header, and then a record for each object."""
    keys = list({key: None for _, row in _objects(lines()) for key in row or ()})
    yield Record(0, keys)
    for number, row in _objects(lines()):
        if row is None:
            yield Record(number, [], t"not a JSON object")
        else:
            yield Record(number, [as_cell(row.get(key)) for key in keys])


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any] | None]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = json.loads(line.rstrip().removesuffix(","))
                # Half of a surrogate pair is valid JSON, but no text.
                json.dumps(row, ensure_ascii=False).encode()
            except ValueError, RecursionError:
                row = None
            yield number, row if isinstance(row, dict) else None


def parquet_rows(path: Path, name: str) -> Iterator[Record]:
    """Yields the names of the columns as a header, and then each row, numbered from 1."""
    try:
        with parquet.ParquetFile(path) as file:
            yield Record(0, file.schema_arrow.names)
            batches = file.iter_batches(_PARQUET_ROWS)
            rows = (row for batch in batches for row in zip(*map(_cells, batch), strict=True))
            for number, row in enumerate(rows, 1):
                yield Record(number, list(row))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name} is not a whole Parquet file. Copy or save it again.") from error


def _cells(column: pa.Array) -> list[str]:
    """What `as_cell` gives for each value. Arrow does it several times as fast for numbers."""
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        return list(map(as_cell, column.to_pylist()))
    cells = pc.replace_substring_regex(column.cast(pa.string()), AMBIGUOUS_NUMBER, r"\10")
    return pc.if_else(column.is_null(nan_is_null=True), "", cells).to_pylist()


def folder_of_classes(path: Path, encoding: str | None) -> Iterator[Record]:
    """Yields a header, and then each file's name, text and label, which is its subfolder's name."""
    yield Record(0, ["file", "text", "label"])
    files = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
    visible = (name for name in files if not any(part.startswith(".") for part in name.parts))
    for number, name in enumerate(visible, 1):
        shown = name.as_posix().encode(errors="replace").decode()
        label = shown.partition("/")[0] if len(name.parts) > 1 else ""
        try:
            text = "".join(lines_of(path / name, encoding or find_encodings(path / name)[0]))
        except UnicodeError, IndexError:
            text = "\0"
        problem = t"{shown} is not text" if "\0" in text else None
        yield Record(number, [shown, text, label], problem)
