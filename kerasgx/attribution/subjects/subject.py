"""What the methods need of any model, whatever it reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import tensorflow as tf

from kerasgx.attribution.integral.gates import Gated, Quantity
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.subjects.methods import Request
from kerasgx.schema import Schema
from kerasgx.tasks import Task


@runtime_checkable
class ZooModel(Protocol):
    """What explaining needs of a model from `gx.models`."""

    schema: Schema
    task: Task
    encoder: Any
    network: Any
    calibration: Any

    def calibrated_outputs(self, encoded: Any) -> tf.Tensor:
        """The outputs that predictions come from, for what the encoder gave."""


def quantity_of(model: ZooModel) -> Quantity:
    """What an explanation of this model is about."""
    return Quantity(
        model.task.explained,
        lambda explained: model.task.choose(explained, model.calibration.tensors()),
        model.task.absolute_tolerance,
    )


class Subject(ABC):
    """One kind of model, behind gates. It holds what was traced, but must not keep the model."""

    methods: tuple[str, ...]

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def task(self) -> Task:
        """What the model's outputs mean."""
        return self._model.task

    def examples(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        """What a user passed as a list of `Explanation.example`s, and whether it was just one."""
        return self._model.schema.examples_to_explain(inputs, node)

    @abstractmethod
    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        """The examples in batches, with one gate for each of `Explanation.scores`."""

    @abstractmethod
    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        """Each explanation with its position in `examples`, in any order."""
