"""How the output of a user's own model is worded. It is explained as it stands."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kerasgx.tasks import Classification, Regression, Task
from kerasgx.tasks.labels import Label
from kerasgx.wording import Phrase


@dataclass(frozen=True)
class Probabilities(Classification):
    """The task of a user's model whose output comes from a softmax or a sigmoid."""

    def from_explained(self, explained: np.ndarray) -> np.ndarray:
        return explained

    def unit(self, name: Label, value: float, delta: float) -> Phrase:
        return t"in probability, from a baseline of {self.word(name, abs(value - delta))}"

    def before(self, value: float, delta: float) -> float:
        return abs(value - delta)

    def decimals(self, name: Label) -> int:
        return 3


@dataclass(frozen=True)
class SeparateProbabilities(Probabilities):
    """The task of a user's model with several sigmoids, of which none mirrors another."""

    is_exclusive = False

    @property
    def shown_target(self) -> None:
        return None

    def headings(self, name: Label) -> tuple[Label, None]:
        return name, None


@dataclass(frozen=True)
class Values(Regression):
    """The task of a user's model whose output is not a probability, such as logits."""

    means: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    places: int = 2

    def from_explained(self, explained: np.ndarray) -> np.ndarray:
        return explained

    def decimals(self, name: Label) -> int:
        return self.places


def scaled_to(task: Task, scores: np.ndarray) -> Task:
    """The task with as many decimals as these scores need, since the output's unit is unknown."""
    size = max(np.abs(scores).max(initial=0), abs(scores.sum()))
    if not isinstance(task, Values) or not 0 < size < math.inf:
        return task
    return replace(task, places=int(np.clip(2 - math.floor(math.log10(size)), 0, 8)))
