"""The answer to "why?" for one example."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from kerasgx import drawing
from kerasgx.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

PREDICTED = -1
"""As a target: the class with the largest output."""
UNSIGNED_METHODS = ("attention", "attention_output", "random")

ScoreFields = dict[str, Any]
"""The arguments that every kind of `Explanation` takes."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(ABC):
    """One score for each token, column or edge.

    Positive scores speak for `label` and negative ones against it; attention has no sign.
    """

    scores: np.ndarray
    label: Any
    """The explained class."""
    probabilities: dict[Any, float]
    method: str
    delta: float | None = None
    """What the scores should add up to. This and the next two are for integrated gradients."""
    steps: int | None = None
    converged: bool | None = None
    """Whether they do, within the tolerance. If not, drawings say so."""

    @property
    @abstractmethod
    def example(self) -> Any:
        """What was explained."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What each score is for."""

    @abstractmethod
    def _drawing(self) -> drawing.Picture | drawing.Chart: ...

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """The first columns of `to_frame`."""

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    @property
    def completeness_gap(self) -> float | None:
        return None if self.delta is None else abs(float(self.scores.sum()) - self.delta)

    @property
    def signed(self) -> bool:
        return self.method not in UNSIGNED_METHODS

    def contributions(self) -> list[tuple[str, float]]:
        """(word or feature, score) pairs that can be compared across examples."""
        return list(zip(self.names, self.scores.tolist(), strict=True))

    def summary(self) -> str:
        """One line: the class, its probability and the strongest scores."""
        names = self.names
        strongest = np.argsort(-np.abs(self.scores), kind="stable")[:4]
        listed = ", ".join(f"{names[i]!r} {self.scores[i]:+.2f}" for i in strongest)
        flag = " (not converged)" if self.converged is False else ""
        return f"{self.label} {self.probability:.1%}{flag}: {listed}"

    def to_frame(self) -> pd.DataFrame:
        """One row a score: what it is for, `weight`, `rank`, `normalized` and `highlighted`.

        `normalized` is how far the weight lies above the mean, or else 0.
        """
        return ranked_frame(self._describe(), self.scores)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        columns = {
            name: np.asarray(values, object).tolist() for name, values in self._describe().items()
        }
        rows = zip(*columns.values(), self.scores.tolist(), strict=True)
        names = (
            "label",
            "probability",
            "method",
            "delta",
            "completeness_gap",
            "steps",
            "converged",
        )
        scores = [dict(zip([*columns, "score"], row, strict=True)) for row in rows]
        return {name: getattr(self, name) for name in names} | {"scores": scores}

    def to_html(self) -> str:
        """An HTML fragment."""
        return f'<div style="overflow-x:auto">{self.draw().to_svg()}</div>'

    def draw(self, path: PathLike | None = None) -> drawing.Picture | drawing.Chart:
        """A picture, which is saved if given a path: .svg, .png or .pdf; for a graph also .dot."""
        return drawing.saved(self._drawing(), path)

    def _caption(self) -> drawing.Caption:
        check = f"By {self.method.replace('_', ' ')}, which has no check"
        if self.delta is not None:
            check = (
                f"Scores sum to {self.scores.sum():+.2f} of {self.delta:+.2f} log-odds "
                f"(gap {self.completeness_gap:.2g}, {self.steps} steps)"
            )
        passed = self.converged is not False
        return drawing.Caption(str(self.label), self.probability, check, passed, self.signed)

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return f"<Explanation {self.summary()}>"


def above_mean(scores: np.ndarray) -> np.ndarray:
    excess = scores - scores.sum() / max(len(scores), 1)
    # Equal scores differ from their mean by rounding alone.
    return np.where(excess > 1e-6 * np.abs(scores), excess, 0)


def ranked_frame(columns: Mapping[str, Any], scores: np.ndarray) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame({**columns, "weight": scores})
    frame["rank"] = frame["weight"].rank(method="first", ascending=False).astype(int)
    frame["normalized"] = above_mean(scores)
    frame["highlighted"] = frame["normalized"] > 0
    return frame


def plain_fields(
    method: str,
    class_names: Sequence[Any],
    counts: Sequence[int] | np.ndarray,
    scores: np.ndarray,
    target: np.ndarray,
    odds: np.ndarray,
) -> list[ScoreFields]:
    """For each row of a padded batch."""
    return [
        {
            "scores": np.asarray(scores[row][:count], float),
            "label": class_names[target[row]],
            "probabilities": dict(zip(class_names, expit(odds[row]).tolist(), strict=True)),
            "method": method,
        }
        for row, count in enumerate(counts)
    ]


def checked_fields(
    class_names: Sequence[Any], counts: Sequence[int] | np.ndarray, integral: Mapping[str, Any]
) -> list[ScoreFields]:
    """As `plain_fields`, from the fields of an `Integral`."""
    parts = integral["attributions"][0], integral["target"], integral["outputs"]
    return [
        fields | {name: integral[name][row].item() for name in ("delta", "steps", "converged")}
        for row, fields in enumerate(
            plain_fields("integrated_gradients", class_names, counts, *parts)
        )
    ]


def class_indices(target: Any, class_names: list[Any], count: int) -> np.ndarray:
    """One `target`, or one an example, as indices; None is `PREDICTED`."""
    targets = [target] * count if np.ndim(target) == 0 else list(target)
    if len(targets) != count or any(one not in (None, *class_names) for one in targets):
        raise ValueError(
            f"`target` must be one of {class_names}, or {count} of them. Received: {target!r:.200}"
        )
    return np.array(
        [PREDICTED if one is None else class_names.index(one) for one in targets], "int32"
    )
