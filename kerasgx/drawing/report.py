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
    predicted: str
    truth: str | None
    is_mistake: bool
    groups: Sequence[str]
    """The classes or labels under which the filter finds it."""
    views: Mapping[str, str]
    """The explanation by each method."""
    tree: str

    def packed(self) -> dict[str, Any]:
        """The page unpacks only the examples that are on show, so thousands load quickly."""
        markup = json.dumps({"views": self.views, "tree": self.tree}, ensure_ascii=False)
        return {
            "title": self.title,
            "truth": self.truth,
            "predicted": self.predicted,
            "isMistake": self.is_mistake,
            "groups": self.groups,
            "markup": _base64(gzip.compress(markup.encode(), 6, mtime=0)),
        }


def report(
    title: str,
    notes: Sequence[str],
    *,
    task: str,
    examples: Sequence[Example],
    overview: pd.DataFrame,
    total: int | None = None,
    schema: str = "",
    metrics: Mapping[str, Any] | None = None,
    history: History | None = None,
    charts: Sequence[Chart] = (),
    comparison: tuple[pd.DataFrame, Chart, int] | None = None,
) -> str:
    """The page, which needs no network and no installed font.

    Args:
        task: The task's name, which sets the figures and the words.
        total: How many examples those shown were chosen from.
        schema: How the columns were read, as a table in plain text.
        metrics: As in metrics.json.
        charts: Pictures of the test results.
        comparison: The table and plot of `compare_explanations`, and its number of examples.
    """
    history = history or {}
    script = templates.get_template("report.js").render()
    trained = [name for name in history if not name.startswith("val_")]
    page = templates.get_template("report.html").render(
        title=title,
        notes=notes,
        schema=schema,
        task=task,
        metrics=metrics,
        charts=[_url(chart) for chart in charts],
        curves={
            m: _url(learning_curves({"": history}, [m]))
            for m in sorted(trained, key=lambda name: name != "loss")[:2]
        },
        comparison=comparison
        and (comparison[0].to_dict("index"), _url(comparison[1]), comparison[2]),
        overview={name: rows.to_dict("records") for name, rows in overview.groupby("class")},
        examples=[example.packed() for example in examples],
        total=total or len(examples),
        classes=sorted({group for example in examples for group in example.groups}),
        methods=list(examples[0].views) if examples else [],
        has_truth=any(example.truth is not None for example in examples),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )
    # The font holds only the glyphs that the page turns out to use.
    characters = set(page).union(
        *(
            view
            for one in examples
            for view in (one.title, one.predicted, one.truth or "", *one.views.values())
        )
    )
    return page.replace("FONT_URL", fonts.web_font("".join(sorted(characters))), 1)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _url(chart: Chart) -> str:
    return f"data:image/svg+xml;base64,{_base64(chart.to_svg().encode())}"
