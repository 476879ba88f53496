"""A text with its tokens highlighted by score."""

import numpy as np
from markupsafe import Markup

from kerasgx.drawing import style
from kerasgx.drawing.style import Caption


def highlight(text: str, spans: np.ndarray, scores: np.ndarray, caption: Caption) -> str:
    """An HTML fragment that shows `text` character for character, on a light or a dark page."""
    style.check_one_each("spans", len(spans), scores)
    parts, position = [], 0
    for (start, end), score, strength in zip(spans, scores, style.strengths(scores), strict=True):
        parts.append(
            (text[position:start], text[start:end], score, style.color(score, 0.75 * strength))
        )
        position = end
    template = style.templates.get_template("highlight.html")
    fragment = template.render(parts=parts, rest=text[position:], caption=caption)
    # Browsers turn a bare carriage return into a line feed.
    return Markup(fragment.replace("\r", "&#13;"))
