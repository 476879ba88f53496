"""The answer to "why?" for one example."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kerasgx import drawing
from kerasgx.files import PathLike
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import Rule
from kerasgx.tasks.labels import Label
from kerasgx.wording import Phrase, say

if TYPE_CHECKING:
    import pandas as pd

PREDICTED = -1
"""The target that stands for whichever output the model's task chooses."""
UNSIGNED_METHODS = ("attention", "attention_output", "grad_cam", "random")

Target = Label | Sequence[Label | None] | np.ndarray | None
"""The class, label or regression target to explain, or a list of them. None is the predicted."""
ScoreFields = dict[str, Any]
"""The arguments that every kind of `Explanation` takes."""


class Reading(NamedTuple):
    """A word or a feature in one example, in a form that can be compared across examples."""

    key: str
    name: str
    """The word or feature as it was written."""
    value: Any
    """The feature's amount, or None for a word or a category."""
    score: float


class Similar(NamedTuple):
    """A training example that is like the explained one."""

    row: int
    title: str
    distance: float
    label: str | None
    example: str
    """The example's text, or its values in short."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(ABC):
    """What `gx.explain` returns: one score for each token, column, pixel or edge.

    A classifier's scores are in log-odds, and positive ones speak for `label`. A regressor's are in
    the target's unit, and add up to `prediction - baseline`. For a model of your own, they are in
    the unit of its output. Attention and Grad-CAM have no sign.

    Example:
        >>> why = gx.explain(wine_model, wine_table.iloc[0])
        >>> why.label, list(why.to_frame().columns[:3])
        ('cultivar 0', ['column', 'value', 'weight'])
    """

    scores: np.ndarray
    label: Label
    """The class, label or regression target that is explained."""
    task: Task
    predictions: np.ndarray
    """The model's prediction for each of the task's `names`."""
    method: str
    delta: float | None = None
    """What the scores should add up to. Only integrated gradients have this, and `steps`."""
    steps: int | None = None
    converged: bool | None = None
    """Whether the scores add up to `delta`, within the tolerance. If not, drawings say so."""
    fixed: tuple[str, ...] = ()
    """The inputs of your own model that were held as they are, and so have no scores."""
    source: Any = None
    """For a model of your own: its inputs and their baseline, which measures of trust run again."""
    part_name: str | None = None
    """The key of this explanation, if it is one of the `parts` of a `MixedExplanation`."""
    similar: tuple[Similar, ...] = ()
    """The most similar training examples, if `gx.with_similar` has looked for them."""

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
    def title(self) -> str:
        """The example's name, if it has one."""
        return ""

    @property
    def _value(self) -> float:
        return float(self.predictions[self.task.names.index(self.label)])

    @property
    def _facts(self) -> dict[str, Any]:
        return self.task.facts(self._value, self.delta)

    @property
    def probability(self) -> float | None:
        """A classifier's probability of `label`."""
        return self._facts.get("probability")

    @property
    def probabilities(self) -> dict[Label, float] | None:
        """A classifier's probability of every class or label."""
        if self.probability is None:
            return None
        return dict(zip(self.task.names, self.predictions.tolist(), strict=True))

    @property
    def prediction(self) -> float | None:
        """A regressor's value for this example."""
        return self._facts.get("prediction")

    @property
    def baseline(self) -> float | None:
        """A regressor's value for the baseline, if the method is integrated gradients."""
        return self._facts.get("baseline")

    @property
    def completeness_gap(self) -> float | None:
        """By how much the scores miss `delta`."""
        return None if self.delta is None else abs(float(self.scores.sum()) - self.delta)

    @property
    def signed(self) -> bool:
        """Whether the method tells which way each score pushes."""
        return self.method not in UNSIGNED_METHODS

    @property
    def decimals(self) -> int:
        """How many decimals of a score are worth showing."""
        return self.task.decimals(self.label) if self.signed else 2

    def contributions(self) -> list[tuple[str, float]]:
        """(word or feature, score) pairs that can be compared across examples."""
        return list(zip(self.names, self.scores.tolist(), strict=True))

    def readings(self) -> list[Reading]:
        """Each word or feature with its score, and with the spelling and amount for an overview."""
        return [Reading(name, name, None, score) for name, score in self.contributions()]

    def summary(self) -> str:
        """One line with the answer and the strongest scores."""
        strongest = sorted(self._headlines(), key=lambda pair: -abs(pair[1]))[:4]
        listed = ", ".join(f"{name!r} {x:+,.{self.decimals}f}" for name, x in strongest)
        flag = " (not converged)" if self.converged is False else ""
        return f"{self.label} ({self.task.word(self.label, self._value)}){flag}: {listed}"

    def _headlines(self) -> list[tuple[str, float]]:
        """The (name, score) pairs from which `summary` chooses."""
        return list(zip(self.names, self.scores.tolist(), strict=True))

    def to_frame(self) -> pd.DataFrame:
        """One row a score: what it is for, `weight`, `rank`, `normalized` and `highlighted`.

        `normalized` is how far the weight lies above the mean, or else 0.
        """
        return ranked_frame(self._describe(), self.scores)

    def to_dict(self) -> dict[str, Any]:
        """The explanation as plain values, ready for JSON."""
        columns = {
            name: np.asarray(values, object).tolist() for name, values in self._describe().items()
        }
        rows = zip(*columns.values(), self.scores.tolist(), strict=True)
        checks = ("method", "delta", "completeness_gap", "steps", "converged")
        scores = [dict(zip([*columns, "score"], row, strict=True)) for row in rows]
        about = {"label": self.label} | self._facts | {name: getattr(self, name) for name in checks}
        similar = [{k: x for k, x in one._asdict().items() if k != "title"} for one in self.similar]
        lists = {"fixed": list(self.fixed), "similar": similar}
        return about | {name: x for name, x in lists.items() if x} | {"scores": scores}

    def to_html(self) -> str:
        """The explanation as an HTML fragment."""
        similar = drawing.fragment("similar", similar=self.similar) if self.similar else ""
        # Adding to a `Markup` would escape the rest.
        return "".join([self._html(), similar]) if similar else self._html()

    def _html(self) -> str:
        return f'<div style="overflow-x:auto">{self.draw().to_svg()}</div>'

    def draw(self, path: PathLike | None = None) -> drawing.Picture | drawing.Chart:
        """A picture, which is saved if given a path: .svg, .png or .pdf; for a graph also .dot."""
        return drawing.saved(self._drawing(), path)

    @property
    def _baseline_in_words(self) -> Phrase | None:
        """What a model from `gx.models` compares an example with."""
        return None

    def answer_without(self, delta: float) -> str:
        """The model's answer at a baseline that lies `delta` below this one, in words."""
        if (before := self.task.before(self._value, delta)) is None:
            return say(t"{-delta:+,.{self.decimals}f} from this answer")
        return self.task.word(self.label, before)

    def _reference(self) -> str:
        baseline = self._baseline_in_words if self.source is None else t"the baseline"
        if not self.signed or self.part_name is not None or baseline is None:
            return ""
        if self.delta is None:
            return say(t"Compared with {baseline}")
        return say(t"Compared with {baseline}, which gets {self.answer_without(self.delta)}")

    def _caption(self) -> drawing.Caption:
        check = say(t"By {drawing.method_name(self.method)}, which has no check")
        if self.delta is not None:
            total, delta = (f"{x:+,.{self.decimals}f}" for x in (self.scores.sum(), self.delta))
            unit = self.task.unit(self.label, self._value, self.delta)
            check = say(
                t"Scores sum to {total} of {delta} {unit} "
                t"(gap {self.completeness_gap:.2g}, {self.steps} steps)"
            )
        reference, sides = self._reference(), self.task.sides
        if self.part_name is not None:
            check, reference = (
                "",
                say(t"{self.part_name}: {self.scores.sum():+,.{self.decimals}f} in all"),
            )
        elif self.fixed:
            reference = ". ".join(filter(None, [reference, f"Held fixed: {', '.join(self.fixed)}"]))
        return drawing.Caption(
            str(self.label),
            self.task.word(self.label, self._value),
            check,
            converged=self.converged is not False,
            signed=self.signed,
            sides=sides and (say(sides[0]), say(sides[1])),
            decimals=self.decimals,
            reference=reference,
            is_probability=self.probability is not None,
        )

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        return f"<Explanation {self.summary()}>"


class NotConvergedWarning(UserWarning):
    """Some scores do not add up to the change in the model's output."""


def warn_of_misses(converged: Sequence[bool | None] | np.ndarray) -> None:
    """Warns once of all examples that did not converge. None stands for a method with no check."""
    if len(missed := np.flatnonzero(np.equal(np.asarray(converged), False))):
        warnings.warn(
            f"The scores of {len(missed):,} of {len(converged):,} examples (the first is number "
            f"{missed[0]}) do not add up to the change in the model's output, and have `converged` "
            "set to False. The output jumps on the way from the baseline, or needs more steps.",
            NotConvergedWarning,
            stacklevel=3,
        )


def above_mean(scores: np.ndarray) -> np.ndarray:
    """How far each score lies above the mean, or else 0."""
    excess = scores - scores.sum() / max(len(scores), 1)
    # Equal scores differ from their mean by rounding alone.
    return np.where(excess > 1e-6 * np.abs(scores), excess, 0)


def ranked_frame(columns: Mapping[str, Any], scores: np.ndarray) -> pd.DataFrame:
    """A frame of these columns, and then of those that every explanation's frame has."""
    import pandas as pd

    frame = pd.DataFrame({**columns, "weight": scores})
    frame["rank"] = frame["weight"].rank(method="first", ascending=False).astype(int)
    frame["normalized"] = above_mean(scores)
    frame["highlighted"] = frame["normalized"] > 0
    return frame


def plain_fields(
    method: str,
    task: Task,
    counts: Sequence[int] | np.ndarray,
    scores: np.ndarray,
    target: np.ndarray,
    explained: np.ndarray,
) -> list[ScoreFields]:
    """The arguments of an explanation for each row of a padded batch."""
    predictions = task.from_explained(np.asarray(explained))
    return [
        {
            "scores": np.asarray(scores[row][:count], float),
            "label": task.names[target[row]],
            "task": task,
            "predictions": predictions[row],
            "method": method,
        }
        for row, count in enumerate(counts)
    ]


def checked_fields(
    task: Task, counts: Sequence[int] | np.ndarray, integral: Mapping[str, Any]
) -> list[ScoreFields]:
    """The arguments of an explanation for each row of an `Integral`, given as a dict of fields."""
    parts = integral["attributions"][0], integral["target"], integral["outputs"]
    return [
        fields | {name: integral[name][row].item() for name in ("delta", "steps", "converged")}
        for row, fields in enumerate(plain_fields("integrated_gradients", task, counts, *parts))
    ]


def in_full(
    explained: Callable[[list[int], list[Label | None]], Any],
    targets: Sequence[Label | None],
    rule: Rule,
) -> list[list[Explanation]]:
    """Each example's explanations: for its target, or without one for all that is predicted.

    Args:
        explained: Explains the examples at some positions, for a target each.
    """
    accounts = [[why] for why in explained(list(range(len(targets))), list(targets))]
    more = [
        (position, name)
        for position, [why] in enumerate(accounts)
        for name in why.task.worth_explaining(why.predictions, rule)
        if targets[position] is None and name != why.label
    ]
    if more:
        positions, names = map(list, zip(*more, strict=True))
        for position, why in zip(positions, explained(positions, names), strict=True):
            accounts[position].append(why)
    return accounts


def paired_with_targets(
    examples: list[Any], single: bool, target: Any, task: Task
) -> tuple[list[Any], np.ndarray, bool]:
    """The examples, a target's index or `PREDICTED` for each, and whether one answer is wanted.

    A single example is repeated for each of several targets.
    """
    targets = [target] * len(examples) if np.ndim(target) == 0 else list(target)
    if single and len(targets) > 1:
        examples, single = examples * len(targets), False
    indices = {name: index for index, name in enumerate(task.names)} | {None: PREDICTED}
    if len(targets) != len(examples) or any(one not in indices for one in targets):
        raise ValueError(
            f"`target` must be one of {list(task.names)!r:.500}, or {len(examples)} of them. "
            f"Received: {target!r:.200}"
        )
    return examples, np.array([indices[one] for one in targets], "int32"), single
