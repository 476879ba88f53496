"""What the methods need of any model, whatever it reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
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


def refuse_options(options: Mapping[str, Any]) -> None:
    """Refuses a baseline or names for a model that has its own."""
    if options:
        raise ValueError(
            f"`{next(iter(options))}` is for a Keras model of your own. This one has its own "
            "baseline and names."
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

    def task_for(self, examples: Sequence[Any]) -> Task:
        """What the outputs mean for these examples, which a user's model is told call by call."""
        return self.task

    def methods_for(self, examples: Sequence[Any]) -> tuple[str, ...]:
        """The methods that can explain these examples."""
        return self.methods

    def read(self, inputs: Any, node: Any, options: Mapping[str, Any]) -> tuple[list[Any], bool]:
        """What a user passed as a list of examples, and whether it was just one."""
        refuse_options(options)
        return self._examples(inputs, node)

    def _examples(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        return self._model.schema.examples_to_explain(inputs, node)

    @abstractmethod
    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        """The examples in batches, with one gate for each of `Explanation.scores`."""

    @abstractmethod
    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        """Each explanation with its position in `examples`, in any order."""
