"""Deciding, once, what each column of a training table is."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from kerasgx.tables.columns import (
    DECIMALS,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    TimeColumn,
    ambiguous_dates,
    as_cells,
)
from kerasgx.tables.dates import ORDERS, DateCells
from kerasgx.tables.numbers import Notation, NumberCells, other_mark
from kerasgx.wording import Phrase

IDENTIFIER, TEXT, EMPTY = "identifier", "text", "empty"
NOTATIONS = {f"number-{word}": mark for mark, word in DECIMALS.items()} | {
    f"date-{order}": order for order in ORDERS
}
"""The kinds that also say how to read a cell which could be read in two ways."""
KINDS = ("number", "date", "time", "category", TEXT, IDENTIFIER, *NOTATIONS)

_SAMPLE_ROWS = 2_000
_ID_FROM_ROWS = 20
_LONGER_THAN_AMOUNTS = 10**14
_NAME_OF_CODES = re.compile(r"(^| )(id|code|zip|zipcode|postcode|cd)$|[^ -~](id|コード)$|郵便番号")
_NAME_OF_IDS = re.compile(
    r"(^| )(uuid|key|no|nr|number|#)$|^(index|idx|row|level 0|index level 0|unnamed \d+)$|番号$"
    r"|^(customer|user|order|account|member|client|patient|row|record)id$|nummer$|^id "
)
_NAME_OF_TIMES = re.compile(r"year|month|week|day|time|date|epoch|[年月週日]")


@dataclass
class Findings:
    """The columns to learn from, without their statistics yet, and what became of the others."""

    columns: list[Column] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The kind of each column that is not learned from."""
    doubts: list[Phrase] = field(default_factory=list)


def kind_in_words(kind: str) -> Phrase:
    """A kind of column as a reader sees it."""
    words = {"number": t"number", "date": t"date", "time": t"time", "category": t"category"}
    return (words | {TEXT: t"text", IDENTIFIER: t"identifier"})[kind]


def checked_kind(name: str, kind: str) -> str:
    """The entry of `KINDS` that a user means by `kind`. Any other word is refused."""
    kind = {"id": IDENTIFIER, "datetime": "date"}.get(kind.lower(), kind.lower())
    if kind not in KINDS:
        raise ValueError(f"The type of {name!r} must be one of {', '.join(KINDS)}. Got {kind!r}.")
    return kind


def find_kinds(
    table: pd.DataFrame, types: Mapping[str, str], usual_decimal: str = ".", in_file: bool = False
) -> Findings:
    """What each column is.

    Args:
        types: The kinds that the user chose, by column.
        usual_decimal: The decimal mark if no cell of the table tells.
        in_file: Whether a column that counts the rows is an index that was saved with them.
    """
    if absent := [name for name in types if name not in table]:
        raise ValueError(f"`types` names {absent}, but the columns are {list(table.columns)}.")
    finders = [
        _Finder(str(name), values, checked_kind(name, types[name]) if name in types else None)
        for name, values in table.infer_objects().items()
    ]
    found = [finder.find(in_file and len(finders) > 1) for finder in finders]
    proven = Counter(finder.proven_decimal for finder in finders if finder.proven_decimal)
    usual_decimal = max(proven, key=proven.__getitem__, default=usual_decimal)
    findings = Findings()
    for finder, column in zip(finders, found, strict=True):
        if isinstance(column, str):
            findings.left_out[finder.name] = column
        elif isinstance(column, NumberColumn) and finder.proven_decimal is None:
            findings.columns.append(finder.settled(column, usual_decimal))
        else:
            findings.columns.append(column)
        findings.doubts += finder.doubts
    return findings


class _Finder:
    """Looks at the values of one column."""

    def __init__(self, name: str, values: pd.Series, kind: str | None) -> None:
        self.name, self._values, self._kind = name, values, kind
        self.proven_decimal: str | None = None
        self.doubts: list[Phrase] = []
        self._ambiguous: NumberCells | None = None
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
        self._words = " ".join(re.split(r"[\s_.:-]+", words.casefold())).strip()

    def find(self, counters_are_ids: bool) -> Column | str:
        """The column, or the kind for which it is left out."""
        kind = self._kind or self._guess()
        if kind == "category":
            dtype = self._values.dtype
            if getattr(dtype, "ordered", False):
                names = [cell.strip() for cell in as_cells(dtype.categories.to_series())]
                return CategoryColumn(self.name, categories=names, ordered=True)
            return CategoryColumn(self.name)
        if kind.startswith("number"):
            column, numbers = self._numbers(NOTATIONS.get(kind))
            if self._kind or column.notation.unit:
                return column
            return self._unless_codes(column, numbers[~np.isnan(numbers)], counters_are_ids)
        if kind.startswith("date"):
            return self._dates(NOTATIONS.get(kind))
        return TimeColumn(self.name) if kind == "time" else kind

    def _guess(self) -> str:
        values = self._values
        if values.dtype.kind == "c":
            raise TypeError(f"Column {self.name!r} holds complex numbers. Split it, or drop it.")
        if values.isna().all():
            return EMPTY
        if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b":
            return "category"
        if values.dtype.kind in "iufMm":
            return {"M": "date", "m": "time"}.get(values.dtype.kind, "number")
        cells = as_cells(values).str.strip()
        cells = cells[cells != ""]
        sample = cells.sample(min(len(cells), _SAMPLE_ROWS), random_state=0)
        numbers = NumberCells(sample)
        if numbers.is_blank.all():
            return EMPTY if len(sample) == len(cells) and cells.nunique() < 2 else "category"
        if not _are_codes(sample) and (kind := _kind_of_measure(numbers)):
            return kind
        if len(units := _several_units(numbers)) > 1:
            listed = " and ".join(units)
            self.doubts.append(
                t"Column {self.name!r} mixes the units {listed}, so it is not read as "
                t"numbers. Convert them to one."
            )
        if not _are_mostly_single(cells):
            return "category"
        has_words = sample.str.contains(r"\S \S+ \S|[ぁ-ん].*[ぁ-ん]").mean() > 0.5
        return TEXT if has_words else IDENTIFIER

    def _numbers(self, decimal: str | None) -> tuple[NumberColumn, np.ndarray]:
        self.proven_decimal = decimal
        if self._values.dtype.kind in "iufb":
            numbers = self._values.to_numpy(float, na_value=np.nan)
            notation = Notation.of_sizes(np.abs(numbers[np.isfinite(numbers)]), decimal or ".")
            return NumberColumn(self.name, notation=notation), numbers
        cells = NumberCells(as_cells(self._values))
        if not cells.is_number.any():
            raise ValueError(f"Column {self.name!r} has no number: {cells.cells.iloc[0]!r}, ...")
        self.proven_decimal = decimal or cells.proven_decimal()
        if self.proven_decimal is None and cells.is_ambiguous.any():
            self._ambiguous = cells
        notation = Notation.of(cells, decimal or cells.likely_decimal("."))
        return NumberColumn(self.name, notation=notation), notation.read(cells)

    def settled(self, column: NumberColumn, usual: str) -> NumberColumn:
        """The column with a decimal mark that its own cells do not prove."""
        cells = self._ambiguous
        if cells is None:
            return replace(column, notation=replace(column.notation, decimal=usual))
        decimal, position = cells.likely_decimal(usual), cells.is_ambiguous.argmax()
        other = other_mark(decimal)
        types = {self.name: f"number-{DECIMALS[other]}"}
        self.doubts.append(
            t"Column {self.name!r} could be read in two ways. {cells.cells.iloc[position]!r} is "
            t"taken for {cells.values[decimal][position]:g}. If it is "
            t"{cells.values[other][position]:g}, pass `--type {self.name}=number-{DECIMALS[other]}`"
            t", or in Python types={types}."
        )
        return replace(column, notation=Notation.of(cells, decimal))

    def _unless_codes(
        self, column: NumberColumn, numbers: np.ndarray, counters_are_ids: bool
    ) -> Column | str:
        """The column as it is, unless its whole numbers are dates (20250103), codes or ids."""
        if not len(numbers) or not np.isfinite(numbers).all() or (numbers % 1).any():
            return column
        may_be_dates = 1900_00_00 < numbers.min() <= numbers.max() < 2100_00_00
        if may_be_dates and DateCells(as_cells(pd.Series(numbers))).is_date.all():
            return DateColumn(self.name)
        is_code = _NAME_OF_CODES.search(self._words)
        if not _are_mostly_single(pd.Series(numbers)):
            return CategoryColumn(self.name) if is_code else column
        if is_code or _NAME_OF_IDS.search(self._words):
            return IDENTIFIER
        # In a sorted file a row number gives the label away, and in any other it is noise.
        steps = np.diff(numbers)
        counts_rows = (steps > 0).all() or (np.diff(np.sort(numbers)) == 1).all()
        is_id = (counters_are_ids and counts_rows) or numbers.min() >= _LONGER_THAN_AMOUNTS
        return IDENTIFIER if is_id and not _NAME_OF_TIMES.search(self._words) else column

    def _dates(self, order: str | None) -> DateColumn:
        values = self._values
        if values.dtype.kind == "M":
            if values.dt.tz is None:
                return DateColumn(self.name, order=order)
            offsets = (values.dt.tz_localize(None) - values.dt.tz_convert(None)).dt.total_seconds()
        else:
            cells = DateCells(as_cells(values))
            if not cells.is_date.any():
                raise ValueError(f"Column {self.name!r} has no date: {cells.cells.iloc[0]!r}, ...")
            orders, offsets = cells.likely_orders(), pd.Series(cells.offsets)
            if order is None and len(orders) > 1 and cells.is_ambiguous.any():
                raise ValueError(ambiguous_dates(self.name, cells))
            order = order or (orders[0] if len(orders) == 1 else None)
        offset = float(offsets.mode().iloc[0]) if offsets.count() else None
        return DateColumn(self.name, order=order, offset=offset)


def _kind_of_measure(numbers: NumberCells) -> str | None:
    """The kind `"number"`, `"date"` or `"time"` if most of the cells are of it, and else None."""
    cells, is_number = numbers.cells, ~np.isnan(Notation.of(numbers, ".").read(numbers))
    if _are_mostly(cells, is_number, numbers.is_blank):
        return "number"
    dates = DateCells(cells)
    for kind, is_read in (("date", dates.is_date), ("time", ~np.isnan(dates.times))):
        if _are_mostly(cells, is_read, dates.is_blank):
            return kind
    return None


def _several_units(numbers: NumberCells) -> list[str]:
    """The units that each go with many amounts, as kg does and the LDK of 2LDK does not."""
    amounts = numbers.cells[numbers.is_number].groupby(numbers.units[numbers.is_number]).nunique()
    return [str(unit) for unit in amounts.index[amounts >= 10] if unit]


def _are_mostly(cells: pd.Series, is_read: np.ndarray, is_blank: np.ndarray) -> bool:
    """Whether the cells that cannot be read are slips and remarks, and not values of their own.

    Among 2, 4 and "more" the word is a value of its own, and so is "PC 17599" among ticket numbers.
    """
    odd, count = cells[~is_read & ~is_blank], is_read.sum()
    if not count or len(odd) <= count / 9:
        return bool(count)
    return bool(len(odd) <= 2 * count and cells[is_read].nunique() >= 5 * odd.nunique())


def _are_codes(cells: pd.Series) -> bool:
    """Whether digits have leading zeros, or are more than a number can hold."""
    are_codes = cells.str.fullmatch(r"0\d{2,}|\d{16,}").sum()
    has_marks = cells.str.contains(r"\d[.,]\d").any()
    return bool(are_codes > len(cells) / 100 and not has_marks)


def _are_mostly_single(values: pd.Series) -> bool:
    """Whether most rows have a value that no other has, so that no later row will have it."""
    return len(values) >= _ID_FROM_ROWS and (~values.duplicated(keep=False)).mean() > 0.5
