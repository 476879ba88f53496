"""An explanation of an example that has inputs of several kinds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation, Reading, ScoreFields


def part_fields(whole: ScoreFields, name: str, scores: np.ndarray) -> ScoreFields:
    """The arguments of one part. Only the whole adds up, so a part has no check of its own."""
    unchecked = dict.fromkeys(("delta", "steps", "converged", "source"))
    return whole | unchecked | {"scores": scores, "part_name": name}


@dataclass(frozen=True, eq=False, repr=False)
class MixedExplanation(Explanation):
    """The scores of all its `parts`, one after another. Together they add up to `delta`.

    Example:
        >>> photo, age = keras.Input((4, 4, 3), name="photo"), keras.Input((1,), name="age")
        >>> both = keras.layers.concatenate([keras.layers.Flatten()(photo), age])
        >>> model = keras.Model([photo, age], keras.layers.Dense(1)(both))
        >>> why = gx.explain(model, {"photo": np.ones((4, 4, 3)), "age": 40})
        >>> list(why.parts), why.parts["columns"].names
        (['photo', 'columns'], ['age = 40'])
    """

    parts: dict[str, Explanation]
    """An explanation of each image, text or series by its input's name, and one of "columns"."""

    @property
    def example(self) -> dict[str, Any]:
        return {name: part.example for name, part in self.parts.items()}

    @property
    def names(self) -> list[str]:
        return [self._within(key, name) for key, part in self.parts.items() for name in part.names]

    def contributions(self) -> list[tuple[str, float]]:
        return [
            (self._within(key, name), score)
            for key, part in self.parts.items()
            for name, score in part.contributions()
        ]

    def readings(self) -> list[Reading]:
        return [
            Reading(self._within(key, one.key), self._within(key, one.name), *one[2:])
            for key, part in self.parts.items()
            for one in part.readings()
        ]

    def _within(self, key: str, name: str) -> str:
        """The name of a score of the part `key`."""
        return f"{key}: {name}"

    def _html(self) -> str:
        parts = [part.to_html() for part in self._shown_parts()]
        return "".join([drawing.bars_html(*self._totals(), self._caption()), *parts])

    def _shown_parts(self) -> list[Explanation]:
        """The parts that get a picture of their own, below the bars of the totals."""
        return list(self.parts.values())

    def _totals(self) -> tuple[list[str], np.ndarray]:
        return list(self.parts), np.array([part.scores.sum() for part in self.parts.values()])

    def _headlines(self) -> list[tuple[str, float]]:
        return list(zip(*self._totals(), strict=True))

    def _describe(self) -> dict[str, Any]:
        pairs = [(key, name) for key, part in self.parts.items() for name in part.names]
        return {"input": [key for key, _ in pairs], "name": [name for _, name in pairs]}

    def _drawing(self) -> drawing.Chart:
        parts: list[Any] = [part.draw() for part in self._shown_parts()]
        return drawing.stacked([drawing.bars(*self._totals(), self._caption()), *parts])
