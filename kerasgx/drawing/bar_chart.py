"""Signed scores as bars."""

from collections.abc import Sequence

import numpy as np

from kerasgx.drawing import style
from kerasgx.drawing.chart import Chart, caption_inches, one_line
from kerasgx.wording import say

MAX_BARS = 20


def bars(names: Sequence[str], scores: np.ndarray, caption: style.Caption) -> Chart:
    """Draws a bar for each score, strongest first. Beyond `MAX_BARS`, the weakest share one."""
    labels, values = _strongest(names, scores)
    body = 0.3 * len(values) + 0.5
    height = body + caption_inches(caption)
    chart = Chart(figsize=(6.4, height))
    chart.set_layout_engine("constrained", rect=(0, 0, 1, body / height))
    chart.add_caption(caption)
    axes = chart.subplots()
    colors = [style.color(value, signed=caption.signed) for value in values]
    drawn = axes.barh(range(len(values)), values, 0.7, color=colors)
    axes.bar_label(drawn, [caption.score(value) for value in values], padding=3, size=8)
    axes.set_yticks(range(len(values)), labels)
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(0.15, 0.02)
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return chart.literal()


def bars_html(names: Sequence[str], scores: np.ndarray, caption: style.Caption) -> str:
    """Draws the chart of `bars` as an HTML fragment, for a light or a dark page."""
    labels, values = _strongest(names, scores)
    low = min([0, *values])
    percent = 100 / (max([0, *values]) - low or 1)
    rows = [
        (label, x, percent * (min(x, 0) - low), percent * abs(x), style.color(x, 1, caption.signed))
        for label, x in zip(labels, values, strict=True)
    ]
    return style.templates.get_template("bars.html").render(rows=rows, caption=caption)


def _strongest(names: Sequence[str], scores: np.ndarray) -> tuple[list[str], list[float]]:
    style.check_count("names", len(names), len(scores))
    order = np.argsort(-np.abs(scores), kind="stable")
    shown, rest = np.split(order, [MAX_BARS if len(order) <= MAX_BARS else MAX_BARS - 1])
    labels, values = [one_line(names[i]) for i in shown], list(scores[shown])
    if len(rest):
        labels.append(say(t"{len(rest):,} more"))
        values.append(scores[rest].sum())
    return labels, values
