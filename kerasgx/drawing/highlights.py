"""A text with its tokens highlighted by score."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from kerasgx.drawing import style
from kerasgx.drawing.style import Caption


def coloured_runs(
    text: str, spans: np.ndarray, scores: np.ndarray, caption: Caption, shades: np.ndarray | None
) -> Iterator[tuple[str, float | None, str | None]]:
    """All of `text` as (characters, score, colour). What lies between tokens has neither."""
    style.check_count("spans", len(spans), len(scores))
    strengths = style.strengths(scores if shades is None else shades, caption.strongest)
    position = 0
    for (start, end), score, strength in zip(spans, scores, strengths, strict=True):
        yield text[position:start], None, None
        yield text[start:end], score, style.color(score, 0.75 * strength, caption.signed)
        position = end
    yield text[position:], None, None


def highlight(
    text: str,
    spans: np.ndarray,
    scores: np.ndarray,
    caption: Caption,
    shades: np.ndarray | None = None,
) -> str:
    """An HTML fragment that shows `text` character for character, on a light or a dark page.

    Args:
        shades: What sets the colours' strength, if not the scores.
    """
    runs = coloured_runs(text, spans, scores, caption, shades)
    fragment = style.templates.get_template("highlight.html").render(runs=runs, caption=caption)
    # Browsers turn a bare carriage return into a line feed.
    return Markup(fragment.replace("\r", "&#13;"))
