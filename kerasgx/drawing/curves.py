"""Learning curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

History = Mapping[str, Sequence[float]]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def learning_curves(
    histories: Mapping[str, History], metrics: Sequence[str] = ("loss", "accuracy")
) -> Figure:
    """Keras histories by name, one panel a metric: training dashed, validation solid."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    alone = len(histories) == 1
    figure = Figure(figsize=(4.6 * len(metrics), 3 if alone else 4), layout="constrained")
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
                        color=_COLORS[index % len(_COLORS)],
                        alpha=0.3 if faint else 1,
                        linewidth=0.8 if faint else 1.5,
                        label=part if alone else None if faint else name,
                    )
        axes.set(xlabel="epoch" if alone else "epoch (dashed: training)", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
