"""A regression's predictions against the true values."""

import numpy as np

from kerasgx.drawing.chart import Chart
from kerasgx.drawing.style import SERIES

_MOST_POINTS = 2_000


def predicted_against_true(name: str, truth: np.ndarray, predicted: np.ndarray) -> Chart:
    """Up to 2,000 points, spread evenly over the examples, around the line of no error."""
    shown = slice(None, None, -(-len(truth) // _MOST_POINTS))
    figure = Chart(figsize=(4.6, 3.8), layout="constrained")
    axes = figure.subplots()
    opacity = float(np.clip(10 / np.sqrt(len(truth[shown])), 0.2, 0.8))
    axes.scatter(truth[shown], predicted[shown], 9, SERIES[0], alpha=opacity, linewidths=0)
    axes.axline((truth.mean(), truth.mean()), slope=1, color="#777777", linewidth=1)
    axes.set(xlabel=f"true {name}", ylabel="predicted")
    axes.locator_params(nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure.literal()
