"""Learning curves, and deletion and insertion curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kerasgx.drawing.chart import Chart
from kerasgx.drawing.style import SERIES

History = Mapping[str, Sequence[float]]


def learning_curves(
    histories: Mapping[str, History], metrics: Sequence[str] = ("loss", "accuracy")
) -> Chart:
    """Keras histories by name, one panel a metric: training dashed, validation solid."""
    alone = len(histories) == 1
    figure = Chart(figsize=(4.6 * len(metrics), 3 if alone else 4), layout="constrained")
    for metric, axes in zip(
        metrics, figure.subplots(1, len(metrics), squeeze=False)[0], strict=True
    ):
        for index, (name, history) in enumerate(histories.items()):
            for key, part, line in (
                (metric, "training", "--"),
                (f"val_{metric}", "validation", "-"),
            ):
                if key in history:
                    faint = not alone and line == "--"
                    axes.plot(
                        range(1, len(history[key]) + 1),
                        history[key],
                        line,
                        color=SERIES[index % len(SERIES)],
                        alpha=0.3 if faint else 1,
                        linewidth=0.8 if faint else 1.5,
                        label=part if alone else None if faint else name,
                    )
        axes.set(xlabel="epoch" if alone else "epoch (dashed: training)", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure.literal()


def faithfulness_curves(
    fractions: np.ndarray,
    deletion: Mapping[str, np.ndarray],
    insertion: Mapping[str, np.ndarray],
    measured: str,
) -> Chart:
    """What is `measured`, by method, as the highest scores are deleted or put back."""
    figure = Chart(figsize=(9.2, 3.6), layout="constrained")
    panels = {"deleted (lower is better)": deletion, "kept (higher is better)": insertion}
    for axes, (meaning, curves) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        for color, (name, curve) in zip(SERIES, curves.items(), strict=False):
            look = {"color": "#777777", "linestyle": "--"} if name == "random" else {"color": color}
            axes.plot(fractions, curve, label=name.replace("_", " "), **look)
        axes.set(xlabel=f"highest scores {meaning}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(measured)
    # The axis always includes 0, so that a small fall looks small.
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    axes.legend(frameon=False)
    return figure.literal()
