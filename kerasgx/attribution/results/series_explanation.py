"""An explanation of one time series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class SeriesExplanation(Explanation):
    """One score for each channel at each step, step by step. `draw` shows them as a heat map.

    Example:
        >>> layers = [keras.Input((5, 2)), keras.layers.Flatten(), keras.layers.Dense(1)]
        >>> model = keras.Sequential(layers)
        >>> why = gx.explain(model, np.ones((5, 2)), feature_names=["sun", "rain"])
        >>> why.heat_map.shape, why.names[:3]
        ((5, 2), ['sun at 0', 'rain at 0', 'sun at 1'])
    """

    values: np.ndarray
    """The explained series, of shape `(steps, channels)`."""
    channels: list[str]

    @property
    def example(self) -> np.ndarray:
        return self.values

    @property
    def heat_map(self) -> np.ndarray:
        """The scores in the shape of `values`."""
        return self.scores.reshape(self.values.shape)

    @property
    def names(self) -> list[str]:
        return [f"{name} at {step}" for step in range(len(self.values)) for name in self.channels]

    def contributions(self) -> list[tuple[str, float]]:
        """Each channel's name, with its total score over all steps."""
        return list(zip(self.channels, self.heat_map.sum(axis=0).tolist(), strict=True))

    def _describe(self) -> dict[str, Any]:
        steps = np.arange(len(self.values)).repeat(len(self.channels))
        channels = self.channels * len(self.values)
        return {"step": steps, "channel": channels, "value": self.values.ravel()}

    def _drawing(self) -> drawing.Chart:
        return drawing.series_map(self.values, self.heat_map, self.channels, self._caption())
