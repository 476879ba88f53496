"""A user's file as records of strings, each with its line number. Large files are streamed."""

import csv
import json
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp932", "euc_jp", "cp1252"]
_SAMPLE_BYTES = 2**20
_LINES_IN_A_CELL = 2_000


class Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str = ""


def find_encodings(path: Path) -> list[str]:
    """Those that fit, the likeliest first."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    whole_lines = sample if len(sample) < _SAMPLE_BYTES else sample.rpartition(b"\n")[0]
    fits = charset_normalizer.from_bytes(whole_lines, threshold=1.0, cp_isolation=_ENCODINGS)
    names = [name for fit in fits for name in fit.could_be_from_charset]
    if not names:
        raise ValueError(f"{path} is not text in a known encoding. Name it with --encoding.")
    # Text is almost never valid UTF-8 by chance, but a few accents can pass for half-width kana.
    return ["utf_8"] if "utf_8" in names else names


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not all {encoding}. Name its encoding with --encoding."
        ) from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is no encoding. Try --encoding utf-8 or cp932.") from error


def delimited(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """A quote that is never properly closed is text, and swallows no other line."""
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
        yield Record(number, cells)
        for _ in range(used - 1):
            ahead.popleft()
        number += used - 1


def json_lines(path: Path, encoding: str) -> Iterator[Record]:
    """The keys of all objects come first, as a header."""
    keys = list({key: None for _, row in _objects(path, encoding) for key in row or ()})
    yield Record(0, keys)
    for number, row in _objects(path, encoding):
        if row is None:
            yield Record(number, [], "not a JSON object")
        else:
            yield Record(number, [_as_text(row.get(key)) for key in keys])


def _objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any] | None]]:
    for number, line in enumerate(lines_of(path, encoding), 1):
        if line.strip():
            try:
                row = json.loads(line.rstrip().removesuffix(","))
                # Half of a surrogate pair is valid JSON, but no text.
                json.dumps(row, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                row = None
            yield number, row if isinstance(row, dict) else None


def _as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def worksheet(path: Path) -> Iterator[Record]:
    """The first sheet's values, not its formulas."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(
            f"{path} is not a whole .xlsx file. Save it again, with no password."
        ) from error
    try:
        sheet = book.worksheets[0]
        # The size that a file states is often wrong.
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            yield Record(number, [_as_text(value) for value in row])
    finally:
        book.close()


def folder_of_classes(path: Path, encoding: str | None) -> Iterator[Record]:
    """Each file is a text, and the subfolder that it lies in its label. Lines count files."""
    yield Record(0, ["file", "text", "label"])
    files = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
    visible = (name for name in files if not any(part.startswith(".") for part in name.parts))
    for number, name in enumerate(visible, 1):
        label = name.parts[0] if len(name.parts) > 1 else ""
        try:
            text = "".join(lines_of(path / name, encoding or find_encodings(path / name)[0]))
        except ValueError:
            text = "\0"
        yield Record(number, [name.as_posix(), text, label], f"{name} is not text" * ("\0" in text))
