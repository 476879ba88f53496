"""One self-contained page about a trained model, or about some of its answers."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kerasgx.drawing import fonts
from kerasgx.drawing.chart import Chart
from kerasgx.drawing.style import method_name, templates
from kerasgx.drawing.trends import TrendPlot
from kerasgx.tasks.task import Terms
from kerasgx.wording import Phrase, current_language

_MIX_UPS_SHOWN = 10


class Heading(NamedTuple):
    """The top of a page, and what it says in small print."""

    title: str
    notes: Sequence[str] = ()
    details: Sequence[str] = ()
    """How the files were read and the model was made."""
    schema: str = ""
    """How the columns were read, as a table in plain text."""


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
    tree: str = ""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The other columns of its row."""
    text: str = ""
    """More text by which the page's search finds the example."""

    def packed(self) -> dict[str, Any]:
        """The example as JSON values, with its markup compressed.

        The page unpacks only the examples that are on show, so thousands load quickly.
        """
        markup = json.dumps({"views": self.views, "tree": self.tree}, ensure_ascii=False)
        return {
            "title": self.title,
            "truth": self.truth,
            "predicted": self.predicted,
            "isMistake": self.is_mistake,
            "groups": self.groups,
            "cells": list(self.cells.items()),
            "text": self.text,
            "markup": _base64(gzip.compress(markup.encode(), 6, mtime=0)),
        }


class Figure(NamedTuple):
    """A chart, and what a reader should see in it."""

    chart: Chart
    caption: str


class Overview(NamedTuple):
    """The words and columns that the model goes by, as found in a number of `examples`."""

    lists: Mapping[str, Sequence[Mapping[str, Any]]]
    plots: Sequence[TrendPlot]
    examples: int


class Comparison(NamedTuple):
    """Each method's `measured` value when its top fifth is deleted, and when only that is kept."""

    figures: Mapping[str, tuple[float, float]]
    start: float
    plot: Chart
    examples: int
    measured: Phrase


class Results(NamedTuple):
    """The parts of a report that come from training and from the test set."""

    metrics: Mapping[str, Any]
    """The figures, under the keys that they have in metrics.json."""
    baseline: Phrase
    verdict: Sequence[Phrase]
    worries: Sequence[Phrase]
    rule: Phrase | None
    figures: Sequence[Figure]
    sliders: Sequence[Mapping[str, Any]]
    curves: Sequence[Figure]
    comparison: Comparison


def page(
    heading: Heading,
    terms: Terms,
    key: tuple[str, str],
    examples: Sequence[Example],
    overview: Overview,
    results: Results | None = None,
) -> str:
    """The page in the current language. It needs no network and no installed font.

    Args:
        key: What red means, and what blue does.
    """
    script = templates.get_template("report.js").render()
    html = templates.get_template("report.html").render(
        language=current_language(),
        heading=heading,
        terms=terms,
        key=key,
        results=results,
        overview=overview,
        examples=[example.packed() for example in examples],
        classes=sorted({group for example in examples for group in example.groups}),
        methods=list(examples[0].views) if examples else [],
        has_truth=any(example.truth is not None for example in examples),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        url_of=_url,
        mix_ups=_mix_ups,
        method_name=method_name,
    )
    # The font holds only the glyphs that the page turns out to use.
    characters = set(html)
    for one in examples:
        texts = one.title, one.predicted, one.truth or "", *one.cells, *one.cells.values()
        characters.update(*texts, *one.groups, *one.views.values())
    return html.replace("FONT_URL", fonts.web_font("".join(sorted(characters))), 1)


def _mix_ups(matrix: Sequence[Sequence[int]]) -> list[tuple[int, int, int]]:
    """The commonest (count, true class, predicted class) off the diagonal."""
    cells = [(x, i, j) for i, row in enumerate(matrix) for j, x in enumerate(row) if x and i != j]
    return sorted(cells, key=lambda cell: -cell[0])[:_MIX_UPS_SHOWN]


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _url(chart: Chart) -> str:
    return f"data:image/svg+xml;base64,{_base64(chart.to_svg().encode())}"
