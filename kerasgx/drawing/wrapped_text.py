"""A highlighted text as a matplotlib figure, wrapped with or without spaces to break at."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.collections import PolyCollection

from kerasgx.drawing import fonts
from kerasgx.drawing.chart import Chart, caption_inches
from kerasgx.drawing.highlights import coloured_runs
from kerasgx.drawing.style import Caption

MAX_LINES = 200
_LINE_EMS = 46
_POINTS = 11
_EM_INCHES = _POINTS / 72
_LINE_INCHES = 1.7 * _EM_INCHES
_MARGIN_INCHES = 0.15
# No line starts with one of these. They may hang into the margin.
_CLOSING = set("、。，．」』）！？,.!?)")

Placed = tuple[int, float, str, str | None]
"""A run of text on the page: its line, its ems from the left, its characters and its colour."""


def highlight_chart(
    text: str,
    spans: np.ndarray,
    scores: np.ndarray,
    caption: Caption,
    shades: np.ndarray | None = None,
) -> Chart:
    """Draws a text with its tokens highlighted. `highlight` describes the arguments.

    Of more than `MAX_LINES` lines it shows the first, and says so.
    """
    placed = list(_wrap(coloured_runs(text, spans, scores, caption, shades)))
    lines = placed[-1][0] + 1 if placed else 1
    notes = [f"Showing the first {MAX_LINES} of {lines:,} lines"] if lines > MAX_LINES else []
    body = min(lines, MAX_LINES) * _LINE_INCHES + _MARGIN_INCHES
    width = (_LINE_EMS + 1) * _EM_INCHES + 2 * _MARGIN_INCHES
    chart = Chart(figsize=(width, body + caption_inches(caption, *notes)))
    chart.add_caption(caption, *notes)
    inches, boxes, colors = chart.dpi_scale_trans, [], []
    for line, ems, run, color in placed:
        if line >= MAX_LINES:
            break
        left, base = _MARGIN_INCHES + ems * _EM_INCHES, body - (line + 0.8) * _LINE_INCHES
        chart.text(left, base, run, size=_POINTS, transform=inches)
        if color:
            right = left + fonts.width(run) * _EM_INCHES
            low, high = base - 0.3 * _EM_INCHES, base + 1.05 * _EM_INCHES
            boxes.append([(left, low), (right, low), (right, high), (left, high)])
            colors.append(color)
    chart.add_artist(PolyCollection(boxes, facecolors=colors, linewidths=0, transform=inches))
    return chart.literal()


def _wrap(runs: Iterable[tuple[str, float | None, str | None]]) -> Iterator[Placed]:
    line, used = 0, 0.0
    for run, _, color in runs:
        for part in re.findall(r"\r\n?|\n|[^\r\n]+", run):
            if part[0] in "\r\n":
                line, used = line + 1, 0.0
                continue
            part = re.sub(r"[\x00-\x1f\x7f]", " ", part)
            # A token goes onto the next line whole, unless it is longer than a line.
            for piece in [part] if fonts.width(part) <= _LINE_EMS else part:
                hangs = (piece in _CLOSING and used <= _LINE_EMS) or piece == " "
                if used + fonts.width(piece) > _LINE_EMS and not hangs:
                    line, used = line + 1, 0.0
                yield line, used, piece, color
                used += fonts.width(piece)
