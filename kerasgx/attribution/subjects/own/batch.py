"""The examples of one call to `explain`, with all that the user said about them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import keras
import numpy as np

from kerasgx.attribution.any_model.gated_model import Traces
from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.subjects.methods import Request
from kerasgx.tasks import Task


class Batch(ABC):
    """The examples of one call. Explanations keep it, so it must not keep the model.

    Below, `rows` are examples of this batch, and `positions` their places among all that are asked.
    """

    task: Task

    @abstractmethod
    def methods(self, model: keras.Model, traces: Traces) -> tuple[str, ...]:
        """The methods that suit this model and these inputs."""

    @abstractmethod
    def gated(
        self, model: keras.Model, traces: Traces, rows: np.ndarray, positions: np.ndarray
    ) -> Iterator[Gated]:
        """The examples at `rows` in batches, with one gate for each of `Explanation.scores`."""

    @abstractmethod
    def explain(
        self,
        model: keras.Model,
        traces: Traces,
        rows: np.ndarray,
        positions: np.ndarray,
        request: Request,
    ) -> Iterator[tuple[int, Explanation]]:
        """The explanation of each example at `rows`, with its position, in any order."""


class Example(NamedTuple):
    """One example of a user's model, as its batch and its row. `Explanation.source` holds it."""

    batch: Batch
    row: int
