"""The kinds of column that a model learns from. Each reads a value without regard to any other."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_cell, as_id, plain, without_midnight
from kerasgx.tables.dates import DAY, DateCells, as_seconds, calendar_part
from kerasgx.tables.numbers import PERCENT, Notation, NumberCells, other_mark
from kerasgx.wording import Phrase, say

MISSING = ""
_EPOCH = datetime.datetime(1970, 1, 1)
# A calendar part says something only once the dates have gone through it more than once.
_DAYS_FOR_PART = {"month": 400, "day": 60, "weekday": 14, "hour": 1}
_SAME_FLAGS = (("true", "1", "yes"), ("false", "0", "no"))

Problems = dict[Phrase, np.ndarray]
"""Masks of the values that a user should know of, each by a remark that completes "3 cells"."""
UNREADABLE = t"read as missing, because training's notation and unit do not fit"
_THOUGH_OTHERS = t"though others"
_NEW_MISSING = t"left empty, as none was in training, so taken for average"
_FAR_OUTSIDE = t"far outside the range of training, so taken for its edge"
_UNKNOWN = t"with a value that training had too seldom or never, so taken for average"


class Limits(NamedTuple):
    """Which categories a model keeps."""

    min_examples: int
    max_categories: int


def _distinct_cells(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """The different values as text, of which the last is "", and each value's place among them."""
    array = values.array
    if values.dtype == object and pd.api.types.infer_dtype(values) != "string":
        # Hashing would take True, 1 and 1.0 for the same value, and fail on a list.
        array = pd.array(list(map(as_cell, values)), object)
    codes, distinct = array.factorize()
    return codes, [*map(as_cell, distinct), ""]


def as_cells(values: pd.Series) -> pd.Series:
    """Any values as text, with "" for those that are missing."""
    if isinstance(values.dtype, pd.StringDtype):
        return values.fillna("").astype("str")
    codes, distinct = _distinct_cells(values)
    return pd.Series(np.array(distinct, object)[codes], values.index, "str")


@dataclass(frozen=True)
class Column(ABC):
    """What training found in one column."""

    name: str
    has_missing: bool = False

    kind: ClassVar[str]

    @abstractmethod
    def read(self, values: pd.Series) -> tuple[np.ndarray, Problems]:
        """The values as the model sees them: floats with NaN for missing, or names with ""."""

    @abstractmethod
    def learned(self, values: np.ndarray, limits: Limits) -> Self:
        """This column with the statistics of the training values that it has read."""

    @abstractmethod
    def typed(self, values: np.ndarray) -> pd.Series:
        """Values that were read, in a pandas type from which `read` gives them again."""

    @abstractmethod
    def describe(self) -> str:
        """How it is read, in a few words."""

    def get_config(self) -> dict[str, Any]:
        """Plain values from which `column_from_config` makes it again."""
        return {"kind": self.kind, **asdict(self)}


@dataclass(frozen=True)
class Measure(Column):
    """A column of values on a scale."""

    mean: float = 0.0
    bounds: Sequence[float] | None = None
    """The lowest and highest value. Others are clipped, so that one slip cannot sway the rest."""

    def learned(self, values: np.ndarray, limits: Limits) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            return replace(self, has_missing=True)
        low, high = _inner_range(known)
        bounds = [low - 3 * (high - low), high + 3 * (high - low)]
        mean = float(known.clip(bounds[0], bounds[1]).mean())
        return replace(self, has_missing=len(known) < len(values), mean=mean, bounds=bounds)

    def _problems(self, values: np.ndarray, is_blank: np.ndarray) -> Problems:
        problems = {UNREADABLE: np.isnan(values) & ~is_blank}
        if not self.has_missing:
            problems[_NEW_MISSING] = is_blank
        if self.bounds is not None and self.bounds[0] < self.bounds[1]:
            problems[_FAR_OUTSIDE] = (values < self.bounds[0]) | (values > self.bounds[1])
        return problems


def _inner_range(values: np.ndarray) -> tuple[float, float]:
    """The range without the outermost different values, however many rows have each of them."""
    distinct = np.unique(values)
    cut = 0 if len(distinct) < 5 else 1 + len(distinct) // 50
    return float(distinct[cut]), float(distinct[-1 - cut])


@dataclass(frozen=True)
class NumberColumn(Measure):
    """Numbers, in one notation and unit."""

    notation: Notation = field(default_factory=Notation)

    kind = "number"

    def read(self, values: pd.Series) -> tuple[np.ndarray, Problems]:
        if values.dtype.kind in "iufb":
            numbers = values.to_numpy(float, na_value=np.nan)
            if np.isinf(numbers).any():
                position = np.isinf(numbers).argmax()
                raise ValueError(f"Column {self.name!r} is infinite at position {position}.")
            return numbers, self._problems(numbers, np.isnan(numbers))
        cells = NumberCells(as_cells(values))
        numbers = self.notation.read(cells)
        return numbers, self._problems(numbers, cells.is_blank) | self._doubts(cells)

    def _doubts(self, cells: NumberCells) -> Problems:
        doubts, notation = {}, self.notation
        if cells.is_ambiguous.any() and cells.proven_decimal() == other_mark(notation.decimal):
            usual, other = notation.decimal, other_mark(notation.decimal)
            remark = (
                t"read with training's {decimal_in_words(usual)}, {_THOUGH_OTHERS} have a "
                t"{decimal_in_words(other)} (`--type {self.name}=number-{DECIMALS[other]}` changes "
                t"that)"
            )
            doubts[remark] = cells.is_ambiguous
        if not notation.unit:
            remark = t"with a percent sign, unlike training's, so 5% is {5 * notation.percent:g}"
            doubts[remark] = cells.units == PERCENT
        return doubts

    def typed(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values)

    def describe(self) -> str:
        unit = self.notation.unit
        parts = [decimal_in_words(",")] if self.notation.decimal == "," else []
        if unit:
            parts.append(t"5% is 0.05" if unit == PERCENT else t"in {unit}")
        return ", ".join(map(say, parts))


DECIMALS = {".": "point", ",": "comma"}


def decimal_in_words(mark: str) -> Phrase:
    """A decimal mark as a reader sees it."""
    return t"decimal comma" if mark == "," else t"decimal point"


def depends_on_other_rows(remark: Phrase) -> bool:
    """Whether a remark tells of other rows, which a server must keep from its callers."""
    return _THOUGH_OTHERS in remark.values


@dataclass(frozen=True)
class DateColumn(Measure):
    """Dates, with or without times, as seconds since 1970."""

    order: str | None = None
    """The order of day, month and year, if training had to know it."""
    offset: float | None = None
    """The seconds by which the clock of training's time zone is ahead of UTC, if it named one."""
    parts: Sequence[str] = ()
    """The parts of the calendar that are features, beside the trend."""

    kind = "date"

    def read(self, values: pd.Series) -> tuple[np.ndarray, Problems]:
        if values.dtype.kind == "M":
            if values.dt.tz is not None and self.offset is not None:
                values = values.dt.tz_convert(None) + pd.Timedelta(seconds=self.offset)
            seconds = as_seconds(values.dt.tz_localize(None))
            return seconds, self._problems(seconds, np.isnan(seconds))
        cells = DateCells(as_cells(values))
        if self.order is None and cells.is_ambiguous.any():
            raise ValueError(ambiguous_dates(self.name, cells))
        seconds = cells.read(self.order, self.offset)
        problems = self._problems(seconds, cells.is_blank)
        if cells.is_ambiguous.any() and self.order not in (orders := cells.likely_orders()):
            remark = (
                t"read in training's order {self.order}, {_THOUGH_OTHERS} are {orders[0]} "
                t"(`--type {self.name}=date-{orders[0]}` changes that)"
            )
            problems[remark] = cells.is_ambiguous
        return seconds, problems

    def learned(self, values: np.ndarray, limits: Limits) -> Self:
        known = np.unique(values[~np.isnan(values)])
        days = np.ptp(_inner_range(known)) / DAY if len(known) else 0
        parts = [
            part
            for part, needed in _DAYS_FOR_PART.items()
            if days > needed and np.ptp(calendar_part(known, part)) > 0
        ]
        return replace(super().learned(values, limits), parts=parts)

    def typed(self, values: np.ndarray) -> pd.Series:
        return pd.Series(np.round(values * 1e6).astype("timedelta64[us]") + np.datetime64(_EPOCH))

    def describe(self) -> str:
        order = f"{self.order}; " if self.order else ""
        words = {"month": t"month", "day": t"day", "weekday": t"weekday", "hour": t"hour"}
        return order + ", ".join(map(say, [t"trend", *(words[part] for part in self.parts)]))


def ambiguous_dates(name: str, cells: DateCells) -> str:
    """The message for dates whose order nothing settles."""
    first, *others = cells.likely_orders()
    either = " or ".join(f"`--type {name}=date-{order}`" for order in (first, *others))
    return (
        f"Column {name!r} has dates such as {cells.cells[cells.is_ambiguous].iloc[0]!r}, and "
        f"training has no way to know which part is the day.\nPass {either}. In Python, give "
        f"`from_data` types={{{name!r}: 'date-{first}'}}, or convert them with `pd.to_datetime`."
    )


@dataclass(frozen=True)
class TimeColumn(Measure):
    """Times of day or durations, as seconds."""

    kind = "time"

    def read(self, values: pd.Series) -> tuple[np.ndarray, Problems]:
        if values.dtype.kind == "m":
            seconds = values.dt.total_seconds().to_numpy(float, na_value=np.nan)
            return seconds, self._problems(seconds, np.isnan(seconds))
        cells = DateCells(as_cells(values))
        return cells.times, self._problems(cells.times, cells.is_blank)

    def typed(self, values: np.ndarray) -> pd.Series:
        return pd.Series(np.round(values * 1e6).astype("timedelta64[us]"))

    def describe(self) -> str:
        return say(t"hours:minutes")


def category_key(name: str) -> str:
    """What the spellings of one category share: Tokyo and tokyo, or 1 and 1.0."""
    return without_midnight(as_id(plain(name)))


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A column of categories, each of which goes by its commonest spelling."""

    categories: Sequence[str] = ()
    ordered: bool = False
    num_rare: int = 0
    """How many other values training had, which the model does not keep."""

    kind = "category"

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Maps each category's name, and its `category_key`, to that category."""
        by_key = {category_key(name): name for name in reversed(self.categories)}
        if any(set(by_key) == set(pair) for pair in zip(*_SAME_FLAGS, strict=True)):
            for flags in _SAME_FLAGS:
                by_key |= dict.fromkeys(flags, next(by_key[f] for f in flags if f in by_key))
        # A model of format 1 may have Tokyo and tokyo as two.
        return by_key | {name: name for name in self.categories}

    def read(self, values: pd.Series) -> tuple[np.ndarray, Problems]:
        codes, distinct = _distinct_cells(values)
        known, typed = self._spellings, [cell.strip() for cell in distinct]
        found = [known.get(cell) or known.get(category_key(cell)) for cell in typed]
        names = np.array([name or cell for name, cell in zip(found, typed, strict=True)], object)
        is_blank = names == MISSING
        problems = {_UNKNOWN: (np.array([name is None for name in found], bool) & ~is_blank)[codes]}
        if not self.has_missing:
            problems[_NEW_MISSING] = is_blank[codes]
        return names[codes], problems

    def learned(self, values: np.ndarray, limits: Limits) -> Self:
        counts = pd.Series(values, dtype=object).value_counts().sort_index()
        has_missing = MISSING in counts.index
        if self.ordered:
            return replace(self, has_missing=has_missing)
        counts = counts.drop(MISSING, errors="ignore").sort_values(ascending=False, kind="stable")
        by_key = counts.groupby(category_key, sort=False)
        totals = by_key.sum().set_axis(by_key.head(1).index)
        kept = totals[totals >= limits.min_examples].nlargest(limits.max_categories)
        names, num_rare = sorted(kept.index), len(totals) - len(kept)
        return replace(self, has_missing=has_missing, categories=names, num_rare=num_rare)

    def typed(self, values: np.ndarray) -> pd.Series:
        return pd.Series(values, dtype=object)

    def describe(self) -> str:
        rare = t", and {self.num_rare:,} too rare to keep" if self.num_rare else ""
        return say(t"{len(self.categories):,} values{t' in order' if self.ordered else ''}{rare}")


_KINDS = {kind.kind: kind for kind in (NumberColumn, DateColumn, TimeColumn, CategoryColumn)}


def column_from_config(config: Mapping[str, Any]) -> Column:
    """The column that `get_config` gave these values for, or that format 1 saved."""
    values = dict(config) if "kind" in config else _upgraded(config)
    if "notation" in values:
        values["notation"] = Notation(**values["notation"])
    return _KINDS[values.pop("kind")](**values)


def _upgraded(old: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrades a config of format 1, which had only numbers and categories, and read 5% as 5."""
    shared = {"name": old["name"], "has_missing": old["has_missing"]}
    if old["categories"] is None:
        return shared | {"kind": "number", "notation": {"percent": 1}}
    return shared | {"kind": "category", "categories": old["categories"], "ordered": old["ordered"]}
