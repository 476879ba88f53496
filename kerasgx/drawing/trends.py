"""A numeric column's scores against its values, as points for a small inline plot."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerasgx.drawing import style

_MOST_POINTS, _OUTLYING = 300, 0.01


class TrendPlot(NamedTuple):
    """A small plot of a column's scores against its values.

    A point's place is a share of the plot's width, and of its height from the top.
    """

    sentence: str
    name: str
    points: list[tuple[float, float, str]]
    zero: float
    ends: tuple[str, str]
    """The lowest and the highest value, as written."""
    scores: tuple[float, float]
    """The scores at the top and at the bottom of the plot."""


def trend_plot(sentence: str, name: str, values: pd.Series, scores: np.ndarray) -> TrendPlot:
    """Lays out a plot. Outlying values go to its edge, or they would press the others together."""
    low, high = values.quantile([_OUTLYING, 1 - _OUTLYING], interpolation="nearest")
    low, high = (values.min(), values.max()) if low == high else (low, high)
    across = ((values.clip(low, high) - low) / (high - low)).to_numpy(float)
    top, bottom = scores.max(initial=0), scores.min(initial=0)
    down = (top - scores) / (top - bottom)
    colors = [style.POSITIVE if score >= 0 else style.NEGATIVE for score in scores]
    points = list(zip(across.tolist(), down.tolist(), colors, strict=True))
    # The examples may be sorted, so the points come from all through them.
    points = points[:: -(-len(points) // _MOST_POINTS)]
    ends = _written(low), _written(high)
    return TrendPlot(sentence, name, points, top / (top - bottom), ends, (top, bottom))


def _written(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, pd.Timedelta):
        return str(value.round("s")).removeprefix("0 days ")
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
