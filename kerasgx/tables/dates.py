"""Dates and times as people write them, as seconds since 1970 on the writer's own clock."""

import re
import unicodedata
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from kerasgx.tables.numbers import is_blank

DAY, HOUR = 86_400, 3_600
ORDERS = ("dmy", "mdy", "ymd")

_MOMENT = re.compile(
    r"""(?P<day>.*?)(?:(?:^|[t\ ,]+|(?<=[日)]))(?:at\ )?(?P<half>午前|午後)?\ ?
    (?P<hour>\d{1,3})(?::(?=\d\d)|時|(?=\ ?[ap]m))(?:(?P<minute>[0-5]?\d)分?)?
    (?::?(?P<second>[0-5]?\d(?:\.\d+)?)秒?)?\ ?(?:(?P<meridiem>[ap])\.?m\.?)?
    \ ?(?P<zone>z|jst|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?)?""",
    re.VERBOSE | re.DOTALL,
)
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "大正": 1911, "明治": 1867}
_ERAS |= dict(zip("rhstm", _ERAS.values(), strict=True))
_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
_FILLERS = {"st", "nd", "rd", "th", "of", "de", "er"}
_YEAR, _MONTH = r"((?:18|19|20|21)\d\d)", r"(\d\d?)"


@cache
def _words() -> tuple[dict[str, int], set[str]]:
    """The number of each month by its names, and the other words that a date may have."""
    from babel import Locale

    months, others = {"sept": 9}, set(_FILLERS)
    for locale in map(Locale, _LANGUAGES):
        for width in ("wide", "abbreviated"):
            names = locale.months["format"][width].items()
            months |= {name.casefold().rstrip("."): number for number, name in names}
            others |= {
                name.casefold().rstrip(".") for name in locale.days["format"][width].values()
            }
    return months, others


def _as_year_first(day: str) -> str | None:
    """`year/month/day` for a date that can be read in only one way."""
    day = re.sub(r"\(.\)$|.曜日?$", "", day.replace("元年", "1年")).strip()
    found = re.fullmatch(r"(\D{1,2}?) ?(\d\d?)([年./-]\d+[月./-].*)", day)
    if found and found[1] in _ERAS:
        day = f"{_ERAS[found[1]] + int(found[2])}{found[3]}"
    whole = rf"(\d{{4}})[-/.年년] ?{_MONTH}[-/.月월] ?(\d\d?)[日일.]?"
    if found := re.fullmatch(whole, day) or re.fullmatch(rf"{_YEAR}(\d\d)(\d\d)", day):
        return "/".join(found.groups())
    if found := re.fullmatch(rf"{_YEAR}[-/年]{_MONTH}月?", day):
        return f"{found[1]}/{found[2]}/1"
    if found := re.fullmatch(rf"{_MONTH}/{_YEAR}", day):
        return f"{found[2]}/{found[1]}/1"
    return _with_named_month(day) if len(day) < 40 else None


def _with_named_month(day: str) -> str | None:
    words, numbers = re.findall(r"[^\W\d]+", day), re.findall(r"\d+", day)
    if not (words and numbers):
        return None
    months, others = _words()
    named = [months[word] for word in words if word in months]
    if not named or not all(word in months or word in others for word in words):
        return None
    match sorted(numbers, key=lambda number: len(number) == 4):
        case [year] if len(year) == 4:
            return f"{year}/{named[-1]}/1"
        case [number, year] if len(year) in (2, 4):
            return f"{_in_full(year)}/{named[-1]}/{number}"
    return None


def _in_full(year: str) -> str:
    """The year in four digits. Two digits stand for a year from 1950 to 2049."""
    return year if len(year) == 4 else ("19" if year >= "50" else "20") + year


def _readings(day: str) -> tuple[str | None, ...]:
    """`year/month/day` in each of `ORDERS`, or None where the text is no such date."""
    found = re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2(\d\d?|\d{4})", day)
    if found is None:
        return (_as_year_first(day),) * len(ORDERS)
    first, mark, middle, last = found.groups()
    # Nobody writes the month first with dots, and 1.2.10 is a version.
    has_year_last = len(last) == 4 or (len(last) == 2 and (mark != "." or len(middle) == 2))
    has_year_first = len(first) == 2 and len(last) <= 2 and (mark != "." or len(middle) == 2)
    return (
        f"{_in_full(last)}/{middle}/{first}" if has_year_last else None,
        f"{_in_full(last)}/{first}/{middle}" if has_year_last and mark != "." else None,
        f"{_in_full(first)}/{middle}/{last}" if has_year_first else None,
    )


def as_seconds(moments: Any) -> np.ndarray:
    """Seconds since 1970 of naive datetimes, with NaN for those that are missing."""
    exact = np.asarray(moments, "datetime64[us]")
    return np.where(np.isnat(exact), np.nan, exact.astype(np.int64) / 1e6)


def _offset(zone: str | None) -> float:
    """The seconds by which a time zone is ahead of UTC."""
    if zone is None:
        return np.nan
    found = re.search(r"([+-])(\d\d):?(\d\d)?", zone)
    if found is None:
        return 9 * HOUR if zone == "jst" else 0
    seconds = int(found[2]) * HOUR + int(found[3] or 0) * 60
    return -seconds if found[1] == "-" else seconds


def _take_apart(cell: str) -> tuple[str, float, float]:
    """The text of the day, the time in seconds or else NaN, and the zone's offset or else NaN."""
    text = unicodedata.normalize("NFKC", cell).strip().casefold()
    if re.fullmatch(r"[1-7]\d{4}(\.\d+)?", text):
        # A spreadsheet shows a date that has lost its format as a number of days.
        return "1899-12-30", round(float(text) * DAY), np.nan
    found = _MOMENT.fullmatch(text) if len(text) < 60 else None
    if found is None or found["hour"] is None:
        return text, np.nan, np.nan
    hour = int(found["hour"])
    if half := found["meridiem"] or found["half"]:
        hour = hour % 12 + (12 if half in ("p", "午後") else 0)
    seconds = hour * HOUR + int(found["minute"] or 0) * 60 + float(found["second"] or 0)
    return found["day"], seconds, _offset(found["zone"])


class DateCells:
    """Cells, each read by itself in every order of day, month and year.

    Attributes:
        values: Seconds since 1970, with a column for each of `ORDERS`; NaN where it is no date.
        times: The seconds of each cell that is a time with no date, and otherwise NaN.
        offsets: The seconds by which each cell's zone is ahead of UTC; NaN if it names none.
    """

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        codes, distinct = pd.factorize(cells)
        parts = pd.DataFrame(map(_take_apart, distinct.tolist()), columns=["day", "time", "zone"])
        day_codes, days = pd.factorize(parts.day)
        texts = np.array(list(map(_readings, days.tolist())), object).ravel()
        midnights = as_seconds(pd.to_datetime(texts, format="%Y/%m/%d", errors="coerce"))
        times = parts.time.to_numpy(float)
        values = midnights.reshape(-1, len(ORDERS))[day_codes] + np.nan_to_num(times)[:, None]
        self.values = values[codes]
        self.times = np.where(parts.day == "", times, np.nan)[codes]
        self.offsets = parts.zone.to_numpy(float)[codes]
        blanks = np.array(list(map(is_blank, days.tolist())), bool)
        self.is_blank = (blanks[day_codes] & np.isnan(times))[codes]

    @cached_property
    def is_date(self) -> np.ndarray:
        """Which cells are dates in any order."""
        return ~np.isnan(self.values).all(axis=1)

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """Which cells are different dates in different orders, as 03/04/2025 is."""
        return np.fmax.reduce(self.values, axis=1) > np.fmin.reduce(self.values, axis=1)

    def likely_orders(self) -> list[str]:
        """The orders in which the most cells are dates. Only one is left if the cells decide."""
        counts = (~np.isnan(self.values)).sum(axis=0)
        best = np.flatnonzero(counts == counts.max())
        # Days that are taken for years are spread over three decades.
        spans = np.ptp(np.nanquantile(self.values[:, best], [0, 1], axis=0), axis=0)
        return [ORDERS[index] for index in best[spans <= 2 * spans.min() + 366 * DAY]]

    def read(self, order: str | None, offset: float | None) -> np.ndarray:
        """The seconds, with NaN for a cell that is no date.

        Args:
            order: One of `ORDERS`, which settles only the cells that could be read in two ways.
            offset: The offset from UTC of the clock on which a cell that names its zone is read.
        """
        seconds = np.where(self.is_ambiguous, np.nan, np.fmax.reduce(self.values, axis=1))
        if order is not None:
            in_order = self.values[:, ORDERS.index(order)]
            seconds = np.where(np.isnan(in_order), seconds, in_order)
        return seconds if offset is None else seconds + np.nan_to_num(offset - self.offsets)


def calendar_part(seconds: Any, part: str) -> Any:
    """The month, day, weekday (from 1 for Monday) or hour, of an array or a tensor."""
    days = seconds // DAY
    if part == "hour":
        return seconds % DAY // HOUR
    if part == "weekday":
        return (days + 3) % 7 + 1
    # The calendar repeats after 400 years. Counted from a March, each leap day ends a year.
    in_cycle = (days + 719_468) % 146_097
    years = (in_cycle - in_cycle // 1_460 + in_cycle // 36_524 - in_cycle // 146_096) // 365
    in_year = in_cycle - (365 * years + years // 4 - years // 100)
    from_march = (5 * in_year + 2) // 153
    if part == "month":
        return (from_march + 2) % 12 + 1
    return in_year - (153 * from_march + 2) // 5 + 1
