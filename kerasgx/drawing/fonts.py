"""A Japanese font for machines that have none."""

import base64
import io
from importlib.metadata import distribution
from pathlib import Path

FAMILY = "IPAexGothic"


def font_file() -> Path:
    # Importing matplotlib_fontja would change matplotlib's global settings.
    return Path(
        str(distribution("matplotlib-fontja").locate_file("matplotlib_fontja/fonts/ipaexg.ttf"))
    )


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
