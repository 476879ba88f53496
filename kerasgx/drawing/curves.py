"""Learning curves, and deletion and insertion curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kerasgx.drawing.chart import Chart
from kerasgx.drawing.style import SERIES, method_name
from kerasgx.wording import say

History = Mapping[str, Sequence[float]]
_METRICS = {"loss": t"loss", "accuracy": t"accuracy"}


def learning_curves(
    histories: Mapping[str, History],
    metrics: Sequence[str] = ("loss", "accuracy"),
    first: int = 1,
    kept: int | None = None,
) -> Chart:
    """Plots named Keras histories, one panel a metric. Training is dashed, and validation solid.

    Args:
        first, kept: The number of the first epoch, and of the one whose weights were kept.
    """
    alone = len(histories) == 1
    figure = Chart(figsize=(4.6 * len(metrics), 3 if alone else 4), layout="constrained")
    for metric, axes in zip(
        metrics, figure.subplots(1, len(metrics), squeeze=False)[0], strict=True
    ):
        for index, (name, history) in enumerate(histories.items()):
            for key, part, line in (
                (metric, say(t"training"), "--"),
                (f"val_{metric}", say(t"validation"), "-"),
            ):
                if key in history:
                    faint = not alone and line == "--"
                    axes.plot(
                        range(first, first + len(history[key])),
                        history[key],
                        line,
                        marker="o" if len(history[key]) == 1 else None,
                        color=SERIES[index % len(SERIES)],
                        alpha=0.3 if faint else 1,
                        linewidth=0.8 if faint else 1.5,
                        label=part if alone else None if faint else name,
                    )
        if kept:
            axes.axvline(kept, color="#333333", linestyle=":", label=say(t"kept: epoch {kept}"))
        epoch = say(t"epoch") if alone else "epoch (dashed: training)"
        axes.set(xlabel=epoch, ylabel=say(_METRICS[metric]) if metric in _METRICS else metric)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure.literal()


def faithfulness_curves(
    fractions: np.ndarray,
    deletion: Mapping[str, np.ndarray],
    insertion: Mapping[str, np.ndarray],
    measured: str,
) -> Chart:
    """Plots what is `measured`, by method, as the highest scores are deleted or put back."""
    figure = Chart(figsize=(9.2, 3.6), layout="constrained")
    panels = {
        say(t"highest scores deleted (lower is better)"): deletion,
        say(t"highest scores kept (higher is better)"): insertion,
    }
    for axes, (meaning, curves) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        for color, (name, curve) in zip(SERIES, curves.items(), strict=False):
            look = {"color": "#777777", "linestyle": "--"} if name == "random" else {"color": color}
            axes.plot(fractions, curve, label=method_name(name), **look)
        axes.set(xlabel=meaning)
        axes.axvline(0.2, color="#cccccc", linewidth=0.8, zorder=0)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(measured)
    # The axis always includes 0, so that a small fall looks small.
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    axes.legend(frameon=False)
    return figure.literal()
