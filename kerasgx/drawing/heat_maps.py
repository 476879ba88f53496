"""Matrices with labelled rows and columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from kerasgx.drawing import fonts
from kerasgx.drawing.chart import Chart, one_line
from kerasgx.drawing.style import check_count


def heat_map(
    panels: Mapping[str, np.ndarray],
    rows: Sequence[object],
    columns: Sequence[object],
    axis_labels: Sequence[str] = ("", ""),
    signed: bool = False,
) -> Chart:
    """Draws matrices side by side, each under its title. Signed values are red and blue.

    Args:
        axis_labels: What the rows and the columns are.
    """
    labels = [[one_line(label) for label in side] for side in (rows, columns)]
    margins = [max(map(fonts.width, side), default=0) * 9 / 72 for side in labels]
    cell = np.clip(5 / max(1, len(rows), len(columns)), 0.15, 0.45)
    width = margins[0] + 0.6 + len(panels) * (max(2.2, cell * len(columns)) + 0.9)
    chart = Chart(figsize=(width, margins[1] + cell * len(rows) + 1.2), layout="constrained")
    every = chart.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, matrix) in zip(every, panels.items(), strict=True):
        check_count("rows", len(rows), matrix.shape[0], "rows")
        check_count("columns", len(columns), matrix.shape[1], "columns")
        limit = np.abs(matrix).max(initial=0) or 1
        image = axes.imshow(
            matrix if matrix.size else [[np.nan]],
            "RdBu_r" if signed else "Oranges",
            aspect="auto",
            vmin=-limit if signed else 0,
            vmax=limit,
        )
        axes.set_xticks(range(len(columns)), labels[1], size=9, rotation=90)
        axes.set_xlabel(axis_labels[1])
        axes.set_title(title, size=10)
        axes.tick_params(length=0)
        chart.colorbar(image, aspect=30, format="%.3g")
    every[0].set_yticks(range(len(rows)), labels[0], size=9)
    every[0].set_ylabel(axis_labels[0])
    return chart.literal()
