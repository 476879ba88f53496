"""matplotlib figures that show users' text as it is, in any setting."""

import io
import re
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from kerasgx.drawing import fonts, style
from kerasgx.drawing.rendered import Rendered

_DPI = 144
_LABEL_CHARACTERS = 32


def one_line(label: object) -> str:
    """A label of bounded length, in which white space can be seen."""
    text = re.sub(r"[\x00-\x1f\x7f]", "␣", re.sub(r"\r?\n", "⏎", str(label)))
    text = text if text.strip() else "␣"
    # The end stays, because in "column = value" it is what differs.
    half = _LABEL_CHARACTERS // 2
    return text if len(text) <= _LABEL_CHARACTERS else f"{text[:half]}…{text[1 - half :]}"


@cache
def _families() -> list[str]:
    """Makes our font known to matplotlib, whose own font fills in for the signs that it lacks."""
    fontManager.addfont(fonts.font_file())
    return [fonts.FAMILY, fonts.FALLBACK_FAMILY]


class Chart(Figure, Rendered):
    """A matplotlib `Figure` that shows inline in Jupyter without pyplot."""

    formats = ("svg", "png", "pdf")

    def literal(self) -> "Chart":
        """Gives all its texts a Japanese font, and keeps `$` from starting a formula."""
        for text in self.findobj(Text):
            text.set(fontfamily=_families(), parse_math=False, usetex=False)
        return self

    def add_caption(self, caption: style.Caption, *notes: str) -> None:
        """Along the top edge. Leave it `caption_inches`."""
        lines = [([("black", f"{one_line(caption.label)} {caption.worded}")], 12)]
        lines[0][0].extend((color, f"   ■ {one_line(meaning)}") for color, meaning in caption.key)
        lines += [([("#555555", note)], 8) for note in (caption.check, *notes)]
        if not caption.converged:
            lines.append(([("#b2182b", style.UNCONVERGED)], 10))
        for row, (parts, size) in enumerate(lines):
            left, top = 0.15, self.get_figheight() - 0.28 - 0.2 * row
            for color, part in parts:
                self.text(left, top, part, color=color, size=size, transform=self.dpi_scale_trans)
                left += fonts.width(part) * size / 72

    def _repr_png_(self) -> bytes:
        return self._render("png")

    def _render(self, file_format: str) -> bytes:
        file = io.BytesIO()
        self.savefig(
            file,
            format=file_format,
            dpi=_DPI,
            metadata={"Date": None} if file_format == "svg" else None,
        )
        return file.getvalue()


def caption_inches(caption: style.Caption, *notes: str) -> float:
    return 0.62 + 0.2 * (len(notes) + (not caption.converged))
