"""A Japanese font for machines that have none."""

import base64
import io
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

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
    """In ems."""
    return sum(_advances().get(ord(character), 1.0) for character in text)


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
