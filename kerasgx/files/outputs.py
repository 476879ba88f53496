"""Writing rows of cells in the format that a file's name asks for."""

import csv
import gzip
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from kerasgx.files.cells import AMBIGUOUS_NUMBER
from kerasgx.files.writing import format_suffix, staged

Rows = Sequence[Sequence[str]]

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]*(?:e[+-]?\d+)?%?\Z)", re.IGNORECASE)
_REFUSED = (".xls", ".xlsm", ".ods", ".numbers", ".json", ".html", ".pdf", ".zip")
# Up to 15 digits, because a spreadsheet would round more.
_WHOLE = r"^(0|-?[1-9]\d{0,14})?$"
_DECIMAL = r"^(-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]\d\d)?)?$"
_WORKBOOK_ROWS, _WORKBOOK_COLUMNS, _WORKBOOK_CHARACTERS = 1_048_576, 16_384, 32_767


def as_text(cell: str) -> str:
    """Puts an apostrophe before a cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def check_format(path: Path) -> None:
    """Refuses a name that promises a format which cannot be written."""
    suffix = format_suffix(path)
    if suffix in _REFUSED or (suffix in (".xlsx", ".parquet") and is_packed(path)):
        raise ValueError(
            f"Cannot write {path.name}. End its name in .csv, .tsv, .xlsx, .parquet or .jsonl."
        )


def is_packed(path: Path) -> bool:
    """Whether the name asks for gzip."""
    return path.suffix.lower() == ".gz"


def open_text(path: Path, encoding: str = "utf-8") -> TextIO:
    """A text file to write, which is packed if its name says so."""
    opener: Any = gzip.open if is_packed(path) else open
    return opener(path, "wt", encoding=encoding, newline="")


def write_rows(path: Path | None, columns: Sequence[str], chunks: Iterable[Rows]) -> None:
    """Writes a file that appears only when it is whole, or else CSV to standard output."""
    if path is None:
        _write_delimited(sys.stdout, ",", columns, chunks)
        return
    check_format(path)
    with staged(path) as draft:
        if write := _TYPED_WRITERS.get(format_suffix(path)):
            with tempfile.TemporaryFile(dir=draft.parent) as spool:
                write(draft, *_typed(spool, columns, chunks))
        else:
            # Excel reads UTF-8 only after a byte order mark.
            with open_text(draft, "utf-8-sig") as file:
                _write_delimited(
                    file, "\t" if format_suffix(path) == ".tsv" else ",", columns, chunks
                )


def _write_delimited(
    file: IO[str], delimiter: str, columns: Sequence[str], chunks: Iterable[Rows]
) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for rows in chunks:
        writer.writerows(map(as_text, row) for row in rows)


class _ColumnType:
    """Finds whether all the cells of a column are numbers that lose nothing by being typed."""

    def __init__(self) -> None:
        self._is_whole = self._is_decimal = True
        self._has_value = self._has_point = self._has_doubt = False

    def see(self, cells: pa.Array) -> None:
        def matches(pattern: str) -> pa.Array:
            return pc.match_substring_regex(cells, pattern)

        doubtful = matches(AMBIGUOUS_NUMBER)
        self._is_whole &= pc.all(matches(_WHOLE)).as_py()
        self._is_decimal &= pc.all(matches(_DECIMAL)).as_py()
        self._has_value |= pc.any(matches(".")).as_py()
        self._has_doubt |= pc.any(doubtful).as_py()
        self._has_point |= pc.any(pc.and_not(matches(r"\."), doubtful)).as_py()

    def found(self) -> pa.DataType:
        if not (self._has_value and self._is_decimal) or (self._has_doubt and not self._has_point):
            return pa.string()
        return pa.int64() if self._is_whole else pa.float64()


def _typed(
    spool: IO[bytes], columns: Sequence[str], chunks: Iterable[Rows]
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The rows with one type a column. They wait in `spool` until the last has been seen."""
    texts = pa.schema([(name, pa.string()) for name in columns])
    types = [_ColumnType() for _ in columns]
    with pa.ipc.new_stream(spool, texts) as writer:
        for rows in filter(None, chunks):
            batch = pa.record_batch(list(zip(*rows, strict=True)), schema=texts)
            writer.write_batch(batch)
            for column_type, cells in zip(types, batch, strict=True):
                column_type.see(cells)
    schema = pa.schema(list(zip(columns, [one.found() for one in types], strict=True)))
    spool.seek(0)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in pa.ipc.open_stream(spool):
            filled = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in batch]
            yield pa.record_batch(filled, schema=texts).cast(schema)

    return schema, batches()


def _write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_json_lines(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with open_text(path) as file:
        for batch in batches:
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in batch.to_pylist())


def _write_workbook(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(path.parent)})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)

    def write(number: int, row: Iterable[Any]) -> None:
        for position, value in enumerate(row):
            # `write_string` never makes a formula or a link.
            put = sheet.write_string if isinstance(value, str) else sheet.write_number
            if value is not None and put(number, position, value):
                raise ValueError(
                    f"Row {number + 1:,} does not fit a workbook, which holds {_WORKBOOK_ROWS:,} "
                    f"rows of {_WORKBOOK_COLUMNS:,} cells of {_WORKBOOK_CHARACTERS:,} characters. "
                    "Write .csv or .parquet."
                )

    write(0, schema.names)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        write(number, row.values())
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


_TYPED_WRITERS: dict[str, Callable[[Path, pa.Schema, Iterable[pa.RecordBatch]], None]] = {
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".xlsx": _write_workbook,
}
