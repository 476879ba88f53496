"""An explanation of one row of a table."""

from dataclasses import dataclass
from typing import Any

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation, Reading
from kerasgx.files.cells import as_cell, without_midnight
from kerasgx.wording import Phrase, say


@dataclass(frozen=True, eq=False, repr=False)
class TableExplanation(Explanation):
    """One score for each of a table's own columns. `draw` shows them as bars.

    Example:
        >>> gx.explain(wine_model, wine_table.iloc[0]).names[1].startswith("malic_acid = ")
        True
    """

    row: dict[str, Any]
    """A number, a date, a time, a category's name or None, by column."""

    @property
    def example(self) -> dict[str, Any]:
        return self.row

    @property
    def names(self) -> list[str]:
        return [f"{column} = {_shown(value)}" for column, value in self.row.items()]

    def contributions(self) -> list[tuple[str, float]]:
        return [
            (name if isinstance(value, str | None) else column, score)
            for (column, value), (name, score) in zip(
                self.row.items(), super().contributions(), strict=True
            )
        ]

    def readings(self) -> list[Reading]:
        pairs = zip(self.contributions(), self.row.values(), strict=True)
        return [
            Reading(name, name, None if isinstance(value, str) else value, score)
            for (name, score), value in pairs
        ]

    @property
    def _baseline_in_words(self) -> Phrase:
        return t"the average row"

    def _html(self) -> str:
        return drawing.bars_html(self.names, self.scores, self._caption())

    def _describe(self) -> dict[str, Any]:
        return {"column": list(self.row), "value": list(map(_as_json, self.row.values()))}

    def _drawing(self) -> drawing.Chart:
        return drawing.bars(self.names, self.scores, self._caption())


def _as_json(value: Any) -> float | str | None:
    if isinstance(value, float | str | None):
        return value
    return without_midnight(as_cell(value))


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:g}"
    return say(t"missing") if value is None else str(_as_json(value))
