"""Numbers as people write them: 1.234,5 or -$63.42, (63), 5%, 63 kg, 1億2000万円."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

PERCENT = "%"
_VALUES_FOR_A_UNIT = 5
_BLANKS = {
    *("", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "nil", "none", "\\n", "missing"),
    *("unknown", "?", ".", "..", "-", "--", "–", "—", "ー", "不明", "未定", "未回答", "欠損"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
}
_BARE = r"^-?[.,]*[0-9][0-9.,]*(e[+-]?[0-9]+)?$"
_DRESSED = re.compile(
    r"""'?(?P<open>\()?
    (?:[<>≤≥≦≧~≈約]=?\ ?)?                     # A bound stands for itself.
    (?P<sign>[-+]?)\ ?(?P<before>[^\d\ .,()+-]{0,4})\ ?(?P<second_sign>-?)
    (?P<digits>[.,]?\d(?:[\d.,\ '兆億万千百]*[\d兆億万千百])?(?:e[+-]?\d+)?)
    (?:[.,]-|\.)?\+?\ ?(?P<after>[^\d\ .,()+-][^\d()]{0,11}?[23]?)?
    (?(open)\))(?P<last_sign>-?)""",
    re.VERBOSE | re.IGNORECASE,
)
_SIGNS = str.maketrans({"−": "-", "–": "-", "▲": "-", "△": "-", "’": "'"})
_MYRIADS = {"兆": 1e12, "億": 1e8, "万": 1e4}
_WITHIN_MYRIAD = {"千": 1e3, "百": 1e2}
_AFTER_CURRENCY = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}


def is_blank(cell: str) -> bool:
    """Whether a cell among numbers or dates says that its value is missing."""
    return unicodedata.normalize("NFKC", cell).strip().casefold() in _BLANKS


@cache
def _currencies() -> dict[str, str]:
    """The symbol for each way to write a currency."""
    from babel import Locale

    english = Locale("en")
    symbols = {str(code): english.currency_symbols.get(code, code) for code in english.currencies}
    # cp932 has the yen sign where ASCII has the backslash.
    others = {"円": "¥", "\\": "¥", "US$": "$", "ドル": "$", "ユーロ": "€"}
    return {symbol: symbol for symbol in symbols.values()} | symbols | others


def _currency(text: str) -> str | None:
    if len(text) == 1 and unicodedata.category(text) == "Sc":
        return text
    return _currencies().get(text) if text else None


class _Parts(NamedTuple):
    digits: str = ""
    factor: float = 1.0
    unit: str = ""


def _take_apart(cell: str) -> _Parts:
    """The digits of a cell without its sign, multiplier and unit; none if it is no number."""
    found = _DRESSED.fullmatch(unicodedata.normalize("NFKC", cell).strip().translate(_SIGNS))
    if found is None or (found["before"] and not _currency(found["before"])):
        return _Parts()
    digits, after = found["digits"].lower(), (found["after"] or "").strip().removesuffix(".")
    is_negative = found["open"] or "-" in found["sign"] + found["second_sign"] + found["last_sign"]
    factor = -1.0 if is_negative else 1.0
    if found["before"] and after.lower() in _AFTER_CURRENCY:
        factor, after = factor * _AFTER_CURRENCY[after.lower()], ""
    if not digits.isascii():
        digits = _in_plain_digits(digits)
    unit = _currency(after or found["before"]) or re.sub(r"(?<=[a-z]{3})s$", "", after.casefold())
    return _Parts(digits, factor, unit)


def _in_plain_digits(digits: str) -> str:
    """Rewrites digits with Japanese multipliers: 1億2千万 becomes 1.2e+08."""
    total = section = 0.0
    try:
        for number, mark in re.findall(r"([^兆億万千百]*)(.?)", digits.replace(",", "")):
            section += float(number.strip() or 0) * _WITHIN_MYRIAD.get(mark, 1)
            if mark in _MYRIADS:
                total, section = total + section * _MYRIADS[mark], 0.0
    except ValueError:
        return ""
    return f"{total + section:.14e}"


def _read_with(digits: pa.Array, decimal: str, group: str) -> np.ndarray:
    """The numbers that are well formed with this decimal mark, and NaN for the others."""
    in_threes = rf"[1-9]\d{{0,2}}([{group} ']\d{{3}})+"
    in_lakhs = rf"[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"(\d+|{in_threes}|{in_lakhs})"
    pattern = rf"^-?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?$"
    valid = pc.if_else(pc.match_substring_regex(digits, pattern), digits, None)
    valid = pc.replace_substring_regex(valid, f"[{group} ']", "")
    valid = pc.replace_substring(valid, ",", ".") if decimal == "," else valid
    values = valid.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


class NumberCells:
    """Cells, each read by itself in both notations.

    Attributes:
        values: The numbers by decimal mark, with NaN where a cell is none in that notation.
        units: What stands before or after each number.
        is_blank: Whether each cell is empty or says "missing".
    """

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        is_bare = cells.str.match(_BARE).to_numpy(bool)
        codes, distinct = pd.factorize(cells[~is_bare])
        others = distinct.tolist()
        parts = pd.DataFrame(map(_take_apart, others), columns=["digits", "factor", "unit"])
        digits, factors = cells, np.ones(len(cells))
        self.units = np.full(len(cells), "", object)
        self.is_blank = np.zeros(len(cells), bool)
        if others:
            digits = cells.copy()
            digits[~is_bare] = parts.digits.to_numpy()[codes]
            factors[~is_bare] = parts.factor.to_numpy()[codes]
            self.units[~is_bare] = parts.unit.to_numpy()[codes]
            self.is_blank[~is_bare] = np.array(list(map(is_blank, others)))[codes]
        array = pa.array(digits, pa.large_string())
        self.values = {
            ".": factors * _read_with(array, ".", ","),
            ",": factors * _read_with(array, ",", "."),
        }

    def only_with(self, decimal: str) -> np.ndarray:
        """Which cells are numbers with this decimal mark, and not with the other."""
        return ~np.isnan(self.values[decimal]) & np.isnan(self.values[other_mark(decimal)])

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        """Which cells are different numbers in the two notations, as 1.234 is."""
        return np.abs(self.values["."] - self.values[","]) > 0

    @cached_property
    def is_number(self) -> np.ndarray:
        """Which cells are numbers in either notation."""
        return ~(np.isnan(self.values["."]) & np.isnan(self.values[","]))

    def proven_decimal(self) -> str | None:
        """The decimal mark that most cells call for, if any does."""
        points, commas = self.only_with(".").sum(), self.only_with(",").sum()
        # Yen have no decimals.
        points += (self.is_ambiguous & (self.units == "¥") & self.cells.str.contains(",")).sum()
        return None if points == commas == 0 else "," if commas > points else "."

    def likely_decimal(self, usual: str) -> str:
        """The decimal mark that the cells prove or suggest, or else the `usual` one."""
        if proven := self.proven_decimal():
            return proven
        # Whoever writes 950 without decimals would not write 12.5 as 12.500.
        padded = self.cells[self.is_ambiguous].str.extract(r"\d([.,])\d\d0", expand=False).dropna()
        if len(padded) and (self.is_number & ~self.is_ambiguous).any():
            return other_mark(padded.mode().iloc[0])
        return usual


def other_mark(decimal: str) -> str:
    """The mark between thousands that goes with a decimal mark."""
    return "." if decimal == "," else ","


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers. With it, a cell's value depends on that cell alone."""

    decimal: str = "."
    """The decimal mark, which settles only the cells that could be read in two ways."""
    unit: str = ""
    percent: float = 0.01
    """What 1% is worth: 1 in a column that counts in percentage points."""
    largest_bare: float | None = None
    """In a column of percentages a bare number is a fraction, unless it is larger than this."""

    @classmethod
    def of(cls, cells: NumberCells, decimal: str) -> Self:
        """The notation of most of these cells."""
        counts = pd.Series(cells.units[cells.is_number & (cells.units != "")]).value_counts()
        unit = str(counts.index[0]) if len(counts) else ""
        # A slip such as 1O has no unit, and nor has "5more" beside 2, 3 and 4.
        is_usual = len(counts) > 0 and counts.iloc[0] > cells.is_number.sum() / 2
        if not (is_usual or cells.cells[cells.units == unit].nunique() >= _VALUES_FOR_A_UNIT):
            unit = ""
        sizes = np.abs(cells.values[decimal][cells.units == unit])
        sizes = sizes[~np.isnan(sizes)]
        if unit == PERCENT:
            return cls(decimal, unit, largest_bare=max(1.0, 0.02 * float(sizes.max(initial=0))))
        return cls.of_sizes(sizes, decimal, unit)

    @classmethod
    def of_sizes(cls, sizes: np.ndarray, decimal: str, unit: str = "") -> Self:
        """The notation of numbers without percent signs. Their sizes tell what a later 5% means."""
        are_fractions = not len(sizes) or np.quantile(sizes, 0.8) <= 1
        return cls(decimal, unit, 0.01 if are_fractions else 1.0)

    def read(self, cells: NumberCells) -> np.ndarray:
        """The values, with NaN for a cell that is blank, no number, or in another unit."""
        usual, other = cells.values[self.decimal], cells.values[other_mark(self.decimal)]
        values = np.where(np.isnan(usual), other, usual)
        codes, units = pd.factorize(cells.units)
        divisors = np.array([self._divisor(unit) for unit in units], float)
        if self.largest_bare is not None:
            values[(cells.units == "") & (np.abs(values) > self.largest_bare)] = np.nan
        return values / divisors[codes]

    def _divisor(self, unit: str) -> float:
        if unit == PERCENT and self.unit in ("", PERCENT):
            return 1 / self.percent
        # A workbook stores an amount as a bare number, and its CSV shows the currency.
        is_known = unit in ("", self.unit) or (not self.unit and _currency(unit))
        return 1.0 if is_known else np.nan
