"""One self-contained page about a trained model, or about some of its answers."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kerasgx.drawing import fonts
from kerasgx.drawing.chart import Chart
from kerasgx.drawing.curves import History, learning_curves
from kerasgx.drawing.style import templates


@dataclass(frozen=True)
class Example:
    """An explained example. `views` and `tree` are our own markup; the rest is text."""

    title: str
    true_label: str | None
    predicted_label: str
    views: Mapping[str, str]
    """By method."""
    tree: str

    def packed(self) -> dict[str, Any]:
        """The page unpacks only the examples that are on show, so thousands load quickly."""
        markup = json.dumps({"views": self.views, "tree": self.tree}, ensure_ascii=False)
        return {
            "title": self.title,
            "truth": self.true_label,
            "predicted": self.predicted_label,
            "markup": _base64(gzip.compress(markup.encode(), 6, mtime=0)),
        }


def report(
    title: str,
    notes: Sequence[str],
    *,
    examples: Sequence[Example],
    overview: pd.DataFrame,
    total: int | None = None,
    metrics: Mapping[str, Any] | None = None,
    history: History | None = None,
    comparison: tuple[pd.DataFrame, Chart, int] | None = None,
) -> str:
    """The page, which needs no network and no installed font.

    Args:
        total: How many examples those shown were chosen from.
        metrics: As in metrics.json.
        comparison: The table and plot of `compare_explanations`, and its number of examples.
    """
    history = history or {}
    script = templates.get_template("report.js").render()
    labels = {label for one in examples for label in (one.true_label, one.predicted_label)}
    page = templates.get_template("report.html").render(
        title=title,
        notes=notes,
        metrics=metrics,
        curves={
            m: _url(learning_curves({"": history}, [m]))
            for m in ("loss", "accuracy")
            if m in history
        },
        comparison=comparison
        and (comparison[0].to_dict("index"), _url(comparison[1]), comparison[2]),
        overview={name: rows.to_dict("records") for name, rows in overview.groupby("class")},
        examples=[example.packed() for example in examples],
        total=total or len(examples),
        classes=sorted(label for label in labels if label is not None),
        methods=list(examples[0].views) if examples else [],
        has_truth=any(example.true_label is not None for example in examples),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
    # The font holds only the glyphs that the page turns out to use.
    characters = set(page).union(
        *(view for one in examples for view in (one.title, *one.views.values()))
    )
    return page.replace("FONT_URL", fonts.web_font("".join(sorted(characters))), 1)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _url(chart: Chart) -> str:
    return f"data:image/svg+xml;base64,{_base64(chart.to_svg().encode())}"
