"""An explanation of one image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation

_BLIND_SPOT = 'Compared with zeros, so pixels near 0 cannot score. baseline="blur" sees them'
_NINTHS = (
    *("top left", "top", "top right"),
    *("left", "centre", "right"),
    *("bottom left", "bottom", "bottom right"),
)


@dataclass(frozen=True, eq=False, repr=False)
class ImageExplanation(Explanation):
    """One score a pixel, for all its channels, row by row. `draw` lays them over the image.

    Example:
        >>> layers = [keras.Input((4, 6, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
        >>> why = gx.explain(keras.Sequential(layers), np.ones((4, 6, 3)))
        >>> why.heat_map.shape, why.to_frame().columns[:3].tolist()
        ((4, 6), ['row', 'column', 'weight'])
    """

    image: np.ndarray
    """The explained image, of shape `(height, width, channels)`."""
    grid: tuple[int, int]
    """The rows and columns of the scores: the image's own, or an inner layer's."""
    is_from_zeros: bool = False
    """Whether the baseline is the default, against which a pixel of zeros cannot score."""

    @property
    def example(self) -> np.ndarray:
        return self.image

    @property
    def heat_map(self) -> np.ndarray:
        """The scores in rows and columns."""
        return self.scores.reshape(self.grid)

    @property
    def names(self) -> list[str]:
        return [f"({row}, {column})" for row, column in np.ndindex(self.grid)]

    def contributions(self) -> list[tuple[str, float]]:
        """The total of each ninth of the image, which shows a model that looks at corners."""
        rows, columns = (
            (3 * (places + 0.5) / size).astype(int)
            for places, size in zip(self._describe().values(), self.grid, strict=True)
        )
        return list(
            zip(_NINTHS, np.bincount(3 * rows + columns, self.scores, 9).tolist(), strict=True)
        )

    _headlines = contributions

    def _describe(self) -> dict[str, Any]:
        rows, columns = np.indices(self.grid).reshape(2, -1)
        return {"row": rows, "column": columns}

    def _drawing(self) -> drawing.Chart:
        notes = [_BLIND_SPOT] if self.is_from_zeros and self.signed else []
        return drawing.overlay(self.image, self.heat_map, self._caption(), notes)
