"""What the methods need of any model, whatever it reads."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.subjects.methods import Request


class Subject(ABC):
    """One kind of model, behind gates. It holds what was traced, but must not keep the model."""

    methods: tuple[str, ...]

    def __init__(self, model: Any) -> None:
        self._model = model

    @property
    def class_names(self) -> list[Any]:
        """Numbers, for a model that has no names."""
        model = self._model
        return list(getattr(model, "class_names", None) or range(max(2, model.num_classes)))

    @abstractmethod
    def examples(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        """What a user passed as a list of `Explanation.example`s, and whether it was just one."""

    @abstractmethod
    def batches(self, examples: Sequence[Any]) -> Iterator[Gated]:
        """With one gate for each of `Explanation.scores`."""

    @abstractmethod
    def explain(
        self, examples: Sequence[Any], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        """(position in `examples`, explanation), in any order."""
