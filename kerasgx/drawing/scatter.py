"""Predictions against what was true."""

import numpy as np
from matplotlib.ticker import PercentFormatter

from kerasgx.drawing.chart import Chart
from kerasgx.drawing.style import SERIES
from kerasgx.wording import say

_MOST_POINTS = 2_000


def predicted_against_true(name: str, truth: np.ndarray, predicted: np.ndarray) -> Chart:
    """Plots predictions against true values, for up to 2,000 evenly spaced examples."""
    shown = slice(None, None, -(-len(truth) // _MOST_POINTS))
    figure = Chart(figsize=(4.6, 3.8), layout="constrained")
    axes = figure.subplots()
    opacity = float(np.clip(10 / np.sqrt(len(truth[shown])), 0.2, 0.8))
    axes.scatter(truth[shown], predicted[shown], 9, SERIES[0], alpha=opacity, linewidths=0)
    axes.axline((truth.mean(), truth.mean()), slope=1, color="#777777", linewidth=1)
    axes.set(xlabel=say(t"true {name}"), ylabel=say(t"predicted"))
    axes.locator_params(nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure.literal()


def reliability(confidence: np.ndarray, is_right: np.ndarray) -> Chart:
    """Plots how often an answer is right against the probability that it got, in ten bins."""
    places = np.minimum((confidence * 10).astype(int), 9)
    counts = np.bincount(places)
    said, right = (
        np.bincount(places, x)[counts > 0] / counts[counts > 0] for x in (confidence, is_right)
    )
    figure = Chart(figsize=(4.6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="#777777", linewidth=1)
    sizes = 12 + 260 * np.sqrt(counts[counts > 0] / counts.sum())
    axes.scatter(said, right, sizes, SERIES[0], alpha=0.8, linewidths=0, clip_on=False, zorder=3)
    axes.set(xlabel=say(t"probability that the model gave"), ylabel=say(t"how often it was so"))
    axes.set(xlim=(0, 1.02), ylim=(0, 1.04))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure.literal()
