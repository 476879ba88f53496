"""A Japanese font for machines that have none, and the machine's own for other scripts."""

import base64
import io
import re
import unicodedata
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

FAMILY, FALLBACK_FAMILY = "IPAexGothic", "DejaVu Sans"


@cache
def font_file() -> Path:
    # Importing matplotlib_fontja would change matplotlib's global settings.
    return Path(
        str(distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf"))
    )


def fallback_file() -> Path:
    return Path(
        str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"))
    )


@cache
def _advances() -> dict[int, float]:
    from fontTools import ttLib

    font = ttLib.TTFont(font_file())
    metrics, em = font["hmtx"], font["head"].unitsPerEm
    return {code: metrics[glyph][0] / em for code, glyph in font.getBestCmap().items()}


def width(text: str) -> float:
    """The width of a text in ems. A character that our font lacks counts as one em."""
    return sum(_advances().get(ord(character), 1.0) for character in text)


class Coverage(NamedTuple):
    """How this machine can show the letters of a text that our own fonts lack."""

    files: list[str]
    note: str
    """A line that names the font to install. It is empty if no letter is missing."""


@cache
def _letters_of(file: str) -> frozenset[str]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except OSError, RuntimeError:
        return frozenset()
    return frozenset(filter(str.isalpha, map(chr, font.get_charmap() if font.scalable else ())))


@cache
def _installed() -> list[str]:
    """The machine's font files, plain faces first.

    matplotlib's cached list would lack a font that was installed after it.
    """
    from matplotlib.font_manager import findSystemFonts

    def order(file: str) -> tuple[bool, bool, bool, str]:
        name = Path(file).name.lower()
        is_styled = bool(re.search("bold|italic|oblique|light|thin|black|serif|mono", name))
        return "lastresort" in name, is_styled, "cjk" not in name, name

    return sorted(findSystemFonts(), key=order)


def coverage(text: str) -> Coverage:
    """The installed fonts that `text` needs, and what to say about any that it still lacks."""
    lacking = {letter for letter in set(text) if letter.isalpha() and not letter.isascii()}
    for bundled in (font_file(), fallback_file()):
        lacking -= _letters_of(str(bundled)) if lacking else set()
    files = []
    for file in _installed() if lacking else ():
        if lacking and not lacking.isdisjoint(_letters_of(file)):
            files.append(file)
            lacking -= _letters_of(file)
    if not lacking:
        return Coverage(files, "")
    script = unicodedata.name(max(lacking), "CJK").split()[0]
    if script in ("CJK", "HANGUL", "BOPOMOFO"):
        return Coverage(files, "For the missing characters, install Noto Sans CJK (fonts-noto-cjk)")
    return Coverage(files, f"For the missing characters, install Noto Sans {script.title()}")


def web_font(text: str) -> str:
    """The font's glyphs for `text`, as a data URL."""
    from fontTools import subset, ttLib

    font = ttLib.TTFont(font_file())
    subsetter = subset.Subsetter(subset.Options(layout_features=[], hinting=False))
    subsetter.populate(text=text)
    subsetter.subset(font)
    font.flavor = "woff"
    file = io.BytesIO()
    font.save(file)
    return "data:font/woff;base64," + base64.b64encode(file.getvalue()).decode()
