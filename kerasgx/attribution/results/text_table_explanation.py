"""An explanation of one row of a table that has text columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.mixed_explanation import MixedExplanation, part_fields
from kerasgx.attribution.results.table_explanation import TableExplanation
from kerasgx.attribution.results.text_explanation import TextExplanation
from kerasgx.text_tables import RowWithTexts
from kerasgx.wording import Phrase


@dataclass(frozen=True, eq=False, repr=False)
class TextTableExplanation(MixedExplanation):
    """One score for each plain column, and then one for each word of each text.

    `parts` has a `TextExplanation` under each text column's name, and the rest under "columns".

    Example:
        >>> table = pd.DataFrame({"price": [1, 9], "review": ["a good film", "a bad film"]})
        >>> model = gx.models.TableClassifier.from_data(table, [1, 0], text="review", encoder=None)
        >>> gx.explain(model, table.iloc[0]).names
        ['price = 1', 'review: a', 'review: good', 'review: film']
    """

    row: dict[str, Any]

    @classmethod
    def of(cls, read: RowWithTexts, **fields: Any) -> Self:
        """Shares the scores out among the row's columns and texts."""
        plain = {name: cell for name, cell in read.cells.items() if name not in read.texts}
        ends = np.cumsum([len(plain), *map(len, read.texts.values())])
        of_columns, *of_texts = np.split(fields["scores"], ends)[:-1]
        parts: dict[str, Explanation] = {}

        def add(name: str, kind: Any, scores: np.ndarray, *own: Any) -> None:
            parts[name] = kind(*own, **part_fields(fields, name, scores))

        if plain:
            name = "other columns" if "columns" in read.texts else "columns"
            add(name, TableExplanation, of_columns, plain)
        strongest = float(np.abs(fields["scores"][len(plain) :]).max(initial=0))
        for (name, graph), scores in zip(read.texts.items(), of_texts, strict=True):
            add(name, TextExplanation, scores, graph, strongest)
        return cls(parts, read.cells, **fields)

    @property
    def example(self) -> dict[str, Any]:
        return self.row

    @property
    def _baseline_in_words(self) -> Phrase:
        return t"the average row with empty texts"

    def _within(self, key: str, name: str) -> str:
        return f"{key}: {name}" if isinstance(self.parts[key], TextExplanation) else name

    def _headlines(self) -> list[tuple[str, float]]:
        return list(zip(self.names, self.scores.tolist(), strict=True))

    def _totals(self) -> tuple[list[str], np.ndarray]:
        """A bar for each column, in which a text has the sum of its words."""
        bars: list[tuple[str, float]] = []
        for name, part in self.parts.items():
            is_text = isinstance(part, TextExplanation)
            bars += (
                [(name, part.scores.sum())]
                if is_text
                else zip(part.names, part.scores, strict=True)
            )
        names, totals = zip(*bars, strict=True)
        return list(names), np.array(totals)

    def _shown_parts(self) -> list[Explanation]:
        texts = (part for part in self.parts.values() if isinstance(part, TextExplanation))
        return [part for part in texts if len(part.scores)]

    def _describe(self) -> dict[str, Any]:
        rows = []
        for name, part in self.parts.items():
            for one in part.to_dict()["scores"]:
                is_word = "token" in one
                column, value = (name, one["token"]) if is_word else (one["column"], one["value"])
                rows.append((column, value, one.get("start"), one.get("end")))
        keys = ("column", "value", "start", "end")
        return {key: np.array([row[i] for row in rows], object) for i, key in enumerate(keys)}
