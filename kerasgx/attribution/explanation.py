"""The answer to "why?" for one text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasgx import drawing
from kerasgx.files import PathLike
from kerasgx.text import TextGraph

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Signed token scores: positive ones speak for `label`, negative ones against it."""

    graph: TextGraph
    scores: np.ndarray
    label: Any
    """The explained class."""
    probabilities: dict[Any, float]
    delta: float
    """What the scores should add up to."""
    steps: int
    converged: bool
    """Whether they do, within the tolerance. If not, drawings say so."""

    @property
    def text(self) -> str:
        return self.graph.text

    @property
    def tokens(self) -> list[str]:
        return self.graph.tokens

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    @property
    def completeness_gap(self) -> float:
        return abs(float(self.scores.sum()) - self.delta)

    def summary(self) -> str:
        """One line: the class, its probability and the strongest tokens."""
        tokens = self.tokens
        strongest = np.argsort(-np.abs(self.scores), kind="stable")[:4]
        listed = ", ".join(f"{tokens[i]!r} {self.scores[i]:+.2f}" for i in strongest)
        flag = "" if self.converged else " (not converged)"
        return f"{self.label} {self.probability:.1%}{flag}: {listed}"

    def to_frame(self) -> pd.DataFrame:
        """One row a token: `token`, `start`, `end`, `weight` (its score) and `rank`."""
        import pandas as pd

        start, end = self.graph.spans.T
        frame = pd.DataFrame({"token": self.tokens, "start": start, "end": end})
        frame["weight"] = self.scores
        frame["rank"] = frame["weight"].rank(method="first", ascending=False).astype(int)
        return frame

    def to_html(self) -> str:
        """The text with its tokens highlighted, as an HTML fragment."""
        return drawing.highlight(self.text, self.graph.spans, self.scores, self._caption())

    def draw(self, path: PathLike | None = None) -> drawing.Picture:
        """Draws the text's graph, and saves it if given a path: .svg, .png, .pdf or .dot."""
        picture = drawing.token_graph(self.tokens, self.scores, self.graph.links(), self._caption())
        if path is not None:
            picture.save(path)
        return picture

    def _caption(self) -> drawing.Caption:
        check = (
            f"Scores sum to {self.scores.sum():+.2f} of {self.delta:+.2f} log-odds "
            f"(gap {self.completeness_gap:.2g}, {self.steps} steps)"
        )
        return drawing.Caption(str(self.label), self.probability, check, self.converged)

    def _repr_html_(self) -> str:
        return f'{self.to_html()}<div style="overflow-x:auto">{self.draw().to_svg()}</div>'

    def __repr__(self) -> str:
        return f"<Explanation {self.summary()}>"
