"""What every kind of input can do. Each kind's schema is in its own package."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

Arrays = dict[str, np.ndarray]
Batches = Iterator[tuple[np.ndarray, Arrays]]
"""Named arrays with one row an example, each with the positions of its examples."""

MIN_EXAMPLES = 2
"""A model keeps no word or category that fewer different examples have. It could be private."""


@dataclass(frozen=True)
class AskedPairs:
    """The `pair=` of `gx.explain`, which travels in the place of its `node=`."""

    given: Any

    @property
    def is_single(self) -> bool:
        """Whether it is two nodes, and not a list of pairs."""
        if hasattr(self.given, "shape"):
            return len(self.given.shape) == 1
        is_nested = any(isinstance(one, tuple | list | np.ndarray) for one in self.given)
        return isinstance(self.given, tuple) or (len(self.given) == 2 and not is_nested)


def node_or_pair(node: Any, pair: Any) -> Any:
    """A user's `node=` as it is, or else their `pair=` as `AskedPairs`."""
    if pair is not None and (node is not None or not hasattr(pair, "__len__")):
        raise ValueError(
            f"Pass `node=`, or else `pair=` with two nodes. Received: {node=}, {pair=}"
        )
    return node if pair is None else AskedPairs(pair)


def refuse_pair(node: object) -> None:
    """Refuses `pair=` for a model that is not of links."""
    if isinstance(node, AskedPairs):
        raise ValueError("`pair` goes with a LinkPredictor.")


def refuse_node(node: object) -> None:
    """Refuses `node=` and `pair=` for a model whose examples are neither nodes nor links."""
    refuse_pair(node)
    if node is not None:
        raise ValueError(f"`node` goes with a NodeClassifier or NodeRegressor. Received: {node=}")


class Schema(ABC):
    """How a model reads raw values. It is learned from the training data, and needs no TensorFlow.

    Python, the command line, exports and their client all read through it.
    """

    kind: ClassVar[str]
    """The name of this kind of input in run folders and exports."""
    may_be_joined: ClassVar[bool] = True
    """Whether a server may put several callers' rows into one batch."""

    @property
    def text_schema(self) -> Any:
        """The `TextSchema` by which any texts among the inputs are read, or else None."""
        return None

    @abstractmethod
    def examples(self, inputs: Any) -> tuple[list[Any], bool]:
        """What a user passed as a list of examples, and whether it was just one."""

    def examples_to_explain(self, inputs: Any, node: Any) -> tuple[list[Any], bool]:
        """The examples to explain, and whether there is just one. `node` picks a graph's nodes."""
        refuse_node(node)
        return self.examples(inputs)

    @abstractmethod
    def read(self, examples: Sequence[Any]) -> list[Any]:
        """Each example as the model sees it: parsed, typed, or cut down to what matters."""

    @abstractmethod
    def requests(self, read: Sequence[Any], batch_size: int) -> Batches:
        """Examples from `read` as requests to an export."""

    def collect(self, answers: Sequence[np.ndarray], read: Sequence[Any]) -> np.ndarray:
        """An export's padded answer for each example, as one array with a row a prediction."""
        return np.array(answers)

    def arrange(self, rows: Any, inputs: Any) -> Any:
        """One row for each prediction, in the form that `predict` gives for these inputs."""
        return rows

    def divisible(self, inputs: Any) -> Any:
        """`inputs` in a form whose slices are inputs too, to share out among workers."""
        return self.examples(inputs)[0]

    @abstractmethod
    def samples(self) -> Any:
        """Two made-up inputs of different sizes, to check an export and to warm a server up."""

    def summary(self) -> str:
        """What training decided about the inputs, if a user should check it."""
        return ""

    def forget(self) -> None:  # noqa: B027
        """Frees whatever was remembered of the inputs read so far."""

    @abstractmethod
    def get_config(self) -> dict[str, Any]:
        """Plain values from which `from_config` makes this schema again."""

    def describe(self) -> dict[str, Any]:
        """The part of the config that a client needs."""
        return self.get_config()

    @classmethod
    @abstractmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """The schema that `get_config` or `describe` gave these values for."""
