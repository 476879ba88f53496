"""The interface for reading a request's instances, and the error that names a bad field."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kerasgx.graphs import Graph
from kerasgx.serving.versions import Version

Fields = dict[str, Any]


class FieldError(ValueError):
    """A mistake in a request, and the path of the field that has it, such as `.edges[3]`."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path.lstrip('.')}: {reason}" if path else reason)
        self.path, self.reason = path, reason


def path_of(location: Sequence[str | int]) -> str:
    """Pydantic's keys and positions as a path."""
    return "".join(f"[{x}]" if isinstance(x, int) else f".{x:.100}" for x in location)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Turns a mistake that is found in the block into a `FieldError` at or below this path."""
    try:
        yield
    except FieldError as error:
        raise FieldError(path + error.path, error.reason) from error
    except (ValueError, OverflowError) as error:
        raise FieldError(path, str(error)) from error


@dataclass(frozen=True)
class Instance:
    """One item of a request, after it has been checked and converted."""

    example: Any
    """What the schema's `read` takes."""
    notes: list[str] = field(default_factory=list)
    """What the caller should know of how it was read."""
    node: int | None = None
    """The position of the one node whose prediction is wanted."""


class BatchFactors(NamedTuple):
    """How many times the usual number of instances a batch may hold, as they cost so little."""

    predict: int = 1
    explain: int = 1


class Instances(ABC):
    """Reads the `instances` of a request. Each is read without regard to the others."""

    plural: ClassVar[str]
    """The name of these instances in the README of an export."""

    def __init__(self, schema: Any, max_values: int, graph: Graph | None) -> None:
        self.schema, self.max_values, self.graph = schema, max_values, graph

    @property
    def factors(self) -> BatchFactors:
        """How much larger than usual a batch of these instances may be."""
        return BatchFactors()

    @abstractmethod
    def read(self, values: Sequence[Any], to_explain: bool) -> list[Instance]:
        """Converts JSON values to instances.

        Raises:
            FieldError: If one has a mistake. The path starts inside that instance.
        """

    @abstractmethod
    def sample(self) -> Any:
        """A made-up instance that can be predicted and explained."""

    @abstractmethod
    def json_schema(self) -> dict[str, Any]:
        """The form of an instance, for OpenAPI and for the page."""

    def predict(self, version: Version, instances: Sequence[Instance]) -> list[np.ndarray]:
        """The rows of predictions that each instance has."""
        rows = version.predict_rows(self.schema.read([one.example for one in instances]))
        return list(rows[:, None])

    def answer(self, instance: Instance, rows: list[Fields]) -> Fields:
        """An instance's object in the response, from the fields of each of its rows."""
        return rows[0]
