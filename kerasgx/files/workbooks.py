"""The sheets of a workbook, with the values that its author sees."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from kerasgx.files.cells import as_cell, plain
from kerasgx.files.records import Record

# A single cell far below the data makes a sheet this large, empty as it is.
MAX_CELLS = 50_000_000
_TOO_LARGE = "A sheet of {} spans more than {:,} cells. Clear any stray cell, or save it as CSV."
_LITERALS = re.compile(r'"[^"]*"|\\.')


@contextmanager
def _opened(path: Path, name: str) -> Iterator[CalamineWorkbook]:
    try:
        with path.open("rb") as file:
            yield CalamineWorkbook.from_filelike(file)
    except CalamineError as error:
        if "limit" in str(error):
            raise ValueError(_TOO_LARGE.format(name, MAX_CELLS)) from error
        raise ValueError(
            f"{name} is not a whole .xlsx file. Save it again, with no password."
        ) from error


def sheet_names(path: Path, name: str, asked: str | None) -> list[str]:
    """The sheet that was asked for, or else those that are not hidden."""
    with _opened(path, name) as book:
        sheets = book.sheets_metadata
    if asked is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    found = [sheet.name for sheet in sheets if plain(sheet.name) == plain(asked)]
    if not found:
        listed = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ValueError(f"{name} has no sheet {asked!r}. Its sheets are {listed}.")
    return found[:1]


class Worksheet:
    """One sheet, which is read when its records are first needed."""

    def __init__(self, path: Path, name: str, title: str) -> None:
        self._path, self._name, self._title = path, name, title

    def __call__(self) -> Iterator[Record]:
        """The sheet's rows, by their numbers in the workbook."""
        return iter(self._records)

    @cached_property
    def _records(self) -> list[Record]:
        with _opened(self._path, self._name) as book:
            sheet = book.get_sheet_by_name(self._title, load_merged_cells=True)
            if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_CELLS:
                raise ValueError(_TOO_LARGE.format(self._name, MAX_CELLS))
            rows: list[list[Any]] = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
            merged = sheet.merged_cell_ranges
        uncomputed = self._apply_formats(rows)
        for (top, left), (bottom, right) in merged:
            _fill_merged(rows[top : bottom + 1], left, right)
        return [
            Record(index + 1, list(map(_cell, row)), uncomputed=uncomputed.get(index, ()))
            for index, row in enumerate(rows)
        ]

    def _apply_formats(self, rows: list[list[Any]]) -> dict[int, list[int]]:
        """Writes percentages and codes as they show, and finds the formulas that have no value."""
        uncomputed: dict[int, list[int]] = {}
        for index, (values, cells) in enumerate(zip(rows, self._formatted(), strict=False)):
            values += [None] * (len(cells) - len(values))
            for position, (value, cell) in enumerate(zip(values, cells, strict=False)):
                if value is None and cell.data_type == "f":
                    uncomputed.setdefault(index, []).append(position)
                elif type(value) in (int, float):
                    values[position] = _as_shown(value, cell.number_format or "")
        return uncomputed

    def _formatted(self) -> Iterator[tuple[Any, ...]]:
        """The rows in openpyxl, which knows formats and formulas, but not Strict or older files."""
        import openpyxl

        with self._path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                with closing(openpyxl.load_workbook(file, read_only=True)) as book:
                    sheet = book[self._title]
                    # The size that a file states is often wrong.
                    sheet.reset_dimensions()
                    yield from sheet.iter_rows()
            except Exception:  # The values are known already, whatever openpyxl objects to.
                return


def _as_shown(number: float, number_format: str) -> float | str:
    if "%" in _LITERALS.sub("", number_format):
        return f"{as_cell(float(Decimal(str(number)) * 100))}%"
    if re.fullmatch("00+", number_format) and number >= 0 and number == int(number):
        return f"{int(number):0{len(number_format)}}"
    return number


def _fill_merged(rows: list[list[Any]], left: int, right: int) -> None:
    """Gives each cell of a range the value of its first, unless the range is a title."""
    if not rows or left >= len(rows[0]):
        return
    is_title = right > left and sum(value is not None for value in rows[0]) == 1
    if not is_title:
        for row in rows:
            row[left : right + 1] = [rows[0][left]] * len(row[left : right + 1])


def _cell(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    # A file of text has its line ends changed in the same way.
    return as_cell(value).replace("\r\n", "\n").replace("\r", "\n")
