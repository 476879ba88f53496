"""A time series as a heat map of time by channel, with each channel's values drawn in its row."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from kerasgx.drawing import style
from kerasgx.drawing.chart import Chart, caption_inches, one_line

MAX_CHANNELS = 24


def series_map(
    values: np.ndarray, scores: np.ndarray, channels: Sequence[str], caption: style.Caption
) -> Chart:
    """Draws a series over a heat map of its scores. Of many channels it shows the strongest.

    `values` and `scores` are `(steps, channels)`.
    """
    style.check_count("channels", len(channels), scores.shape[1], "channels")
    kept = np.sort(np.argsort(-np.abs(scores).sum(axis=0), kind="stable")[:MAX_CHANNELS])
    notes = ["Lines: each channel's values, on a scale of its own. On the right: its total score"]
    if len(kept) < len(channels):
        notes.append(f"Showing the strongest {len(kept)} of {len(channels):,} channels")
    body = np.clip(3 / len(kept), 0.28, 0.9) * len(kept) + 0.6
    height = body + caption_inches(caption, *notes)
    chart = Chart(figsize=(7.5, height))
    chart.set_layout_engine("constrained", rect=(0, 0, 1, body / height))
    chart.add_caption(caption, *notes)
    axes, limit = chart.subplots(), np.abs(scores).max() or 1
    ends = (style.NEGATIVE, "white", style.POSITIVE) if caption.signed else ("white", style.NEUTRAL)
    colours = LinearSegmentedColormap.from_list("scores", ends)
    lowest = -limit if caption.signed else 0
    axes.imshow(scores.T[kept], colours, aspect="auto", vmin=lowest, vmax=limit)
    for row, line in enumerate(np.asarray(values, float).T[kept]):
        middle = (line.max() + line.min()) / 2
        axes.plot(row - 0.7 * (line - middle) / (np.ptp(line) or 1), color="#333333", linewidth=0.7)
        axes.axhline(row + 0.5, color="#dddddd", linewidth=0.6)
    axes.set_yticks(range(len(kept)), [one_line(channels[i]) for i in kept], size=9)
    totals = axes.secondary_yaxis("right")
    totals.set_yticks(range(len(kept)), map(caption.score, scores.sum(axis=0)[kept]), size=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("step")
    for side in (axes, totals):
        side.tick_params(axis="y", length=0)
    return chart.literal()
