"""One self-contained page about a trained model."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerasgx.drawing import fonts
from kerasgx.drawing.curves import History, learning_curves
from kerasgx.drawing.style import templates


@dataclass(frozen=True)
class Example:
    """An explained example. `highlight` and `svg` are our own markup; the rest is text."""

    true_label: str | None
    predicted_label: str
    highlight: str
    svg: str


def report(
    title: str,
    notes: Sequence[str],
    metrics: Mapping[str, Any],
    history: History,
    sections: Mapping[str, Sequence[Example]],
) -> str:
    """The page, which needs no network and no installed font. `metrics` is as in metrics.json."""
    curves = {name: _curve_url(history, name) for name in ("loss", "accuracy") if name in history}
    page = templates.get_template("report.html").render(
        title=title, notes=notes, metrics=metrics, curves=curves, sections=sections
    )
    # The font holds only the glyphs that the page turns out to use.
    return page.replace("FONT_URL", fonts.web_font(page), 1)


def _curve_url(history: History, metric: str) -> str:
    file = io.BytesIO()
    learning_curves({"": history}, [metric]).savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
