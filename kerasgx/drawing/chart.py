"""matplotlib figures that show users' text as it is, in any setting."""

import io
import re
import warnings
from dataclasses import replace
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

from kerasgx.drawing import fonts, style
from kerasgx.drawing.rendered import Rendered

_DPI = 144
_LABEL_CHARACTERS = 32


def one_line(label: object) -> str:
    """A label of bounded length, in which white space can be seen."""
    text = re.sub(r"[\x00-\x1f\x7f]", "␣", re.sub(r"\r?\n", "⏎", str(label)))
    text = text if text.strip() else "␣"
    return style.shortened(text, _LABEL_CHARACTERS)


@cache
def _family_of(file: str) -> str:
    """Makes a font known to matplotlib."""
    fontManager.addfont(file)
    return get_font(file).family_name


class Chart(Figure, Rendered):
    """A matplotlib `Figure` that shows inline in Jupyter without pyplot."""

    formats = ("svg", "png", "pdf")

    def literal(self) -> Chart:
        """Gives all its texts fonts for their scripts, and keeps `$` from starting a formula."""
        files, note = fonts.coverage("".join(text.get_text() for text in self.findobj(Text)))
        if note:
            self.text(0.1, 0.03, note, color="#b2182b", size=7, transform=self.dpi_scale_trans)
        # matplotlib's own font fills in for the signs that ours lacks.
        bundled = [_family_of(str(fonts.font_file())), fonts.FALLBACK_FAMILY]
        for text in self.findobj(Text):
            text.set(fontfamily=[*bundled, *map(_family_of, files)], parse_math=False, usetex=False)
        return self

    def add_caption(self, caption: style.Caption, *notes: str) -> None:
        """Writes a caption along the top edge, where `caption_inches` must have been left free."""
        lines = [([("black", replace(caption, label=one_line(caption.label)).title)], 12)]
        lines[0][0].extend((color, f"   ■ {one_line(meaning)}") for color, meaning in caption.key)
        lines += [([("#555555", note)], 8) for note in (*caption.notes, *notes)]
        if not caption.converged:
            lines.append(([("#b2182b", caption.warning)], 10))
        for row, (parts, size) in enumerate(lines):
            left, top = 0.15, self.get_figheight() - 0.28 - 0.2 * row
            for color, part in parts:
                self.text(left, top, part, color=color, size=size, transform=self.dpi_scale_trans)
                left += fonts.width(part) * size / 72

    def _repr_png_(self) -> bytes:
        return self._render("png")

    def _render(self, file_format: str) -> bytes:
        file = io.BytesIO()
        metadata = {"Date": None} if file_format == "svg" else None
        with warnings.catch_warnings():
            # The picture itself names the font to install.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            self.savefig(file, format=file_format, dpi=_DPI, metadata=metadata)
        return file.getvalue()


def caption_inches(caption: style.Caption, *notes: str) -> float:
    """The height that `Chart.add_caption` needs for this caption and these notes."""
    warning_lines = 0 if caption.converged else 1
    return 0.42 + 0.2 * (len(caption.notes) + len(notes) + warning_lines)
