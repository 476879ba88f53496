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
    """Explanations keep it, so it does not keep the model.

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
        """As `Subject.batches`."""

    @abstractmethod
    def explain(
        self,
        model: keras.Model,
        traces: Traces,
        rows: np.ndarray,
        positions: np.ndarray,
        request: Request,
    ) -> Iterator[tuple[int, Explanation]]:
        """As `Subject.explain`."""


class Example(NamedTuple):
    """What `Explanation.source` holds."""

    batch: Batch
    row: int
