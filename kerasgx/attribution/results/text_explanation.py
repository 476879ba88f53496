"""An explanation of one text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kerasgx import drawing
from kerasgx.attribution.results.explanation import Explanation, Reading, above_mean
from kerasgx.files import PathLike
from kerasgx.text import TextGraph
from kerasgx.wording import Phrase


@dataclass(frozen=True, eq=False, repr=False)
class TextExplanation(Explanation):
    """One score a token. `draw` shows the text's graph or, if it has none, `to_figure`.

    Example:
        >>> model = gx.models.TextAttentionClassifier.from_data(["good", "bad"], [1, 0])
        >>> why = gx.explain(model, "a good film")
        >>> why.tokens, why.within([(2, 6)]).tolist()
        (['a', 'good', 'film'], [False, True, False])
    """

    graph: TextGraph
    strongest: float = 0
    """For a text among others: the largest score in any, so that their colours compare."""

    @property
    def text(self) -> str:
        """The text as it was given."""
        return self.graph.text

    @property
    def tokens(self) -> list[str]:
        """The tokens, as they are written in the text."""
        return self.graph.tokens

    example, names = text, tokens

    def contributions(self) -> list[tuple[str, float]]:
        return list(zip(self.graph.words, self.scores.tolist(), strict=True))

    def readings(self) -> list[Reading]:
        triples = zip(self.graph.words, self.tokens, self.scores.tolist(), strict=True)
        return [Reading(word, token, None, score) for word, token, score in triples]

    def within(self, spans: Iterable[tuple[int, int]]) -> np.ndarray:
        """Whether each token overlaps one of these (start, end) spans of the text."""
        marked = np.zeros(len(self.text), bool)
        for start, end in spans:
            marked[start:end] = True
        return np.array([marked[start:end].any() for start, end in self.graph.spans], bool)

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text} | super().to_dict()

    @property
    def _baseline_in_words(self) -> Phrase:
        return t"a text with no words"

    def _html(self) -> str:
        return drawing.highlight(*self._highlights())

    def to_figure(self, path: PathLike | None = None) -> drawing.Chart:
        """The highlighted text as a matplotlib figure, which is saved if given a path."""
        return drawing.saved(drawing.highlight_chart(*self._highlights()), path)

    def _highlights(self) -> tuple[Any, ...]:
        # Every token gets some attention, so only more than the mean is shown.
        shades = self.scores if self.signed else above_mean(self.scores)
        caption = replace(self._caption(), strongest=self.strongest)
        return self.text, self.graph.spans, self.scores, caption, shades

    def _describe(self) -> dict[str, Any]:
        start, end = self.graph.spans.T
        return {"token": self.tokens, "start": start, "end": end}

    def _drawing(self) -> drawing.Picture | drawing.Chart:
        if not len(self.graph.edges):
            return self.to_figure()
        return drawing.token_graph(self.tokens, self.scores, self.graph.links(), self._caption())

    def _repr_html_(self) -> str:
        # Adding to a `Markup` would escape the picture.
        return "".join([self.to_html(), super()._html() if len(self.graph.edges) else ""])
