"""Any Keras model that is not from the zoo."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from kerasgx.attribution.any_model.gated_model import Traces
from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.subjects.methods import Request
from kerasgx.attribution.subjects.own.batch import Batch, Example
from kerasgx.attribution.subjects.own.graph_batch import GraphBatch
from kerasgx.attribution.subjects.own.naming import Names
from kerasgx.attribution.subjects.own.row_batch import RowBatch
from kerasgx.attribution.subjects.subject import Subject
from kerasgx.attribution.taps import layers_in
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.schema import refuse_pair
from kerasgx.tasks import Task


class OwnSubject(Subject):
    """A user's model. It has no schema or task, so each example brings the `Batch` it came in.

    Args:
        model: A weak reference to the model.
    """

    def __init__(self, model: Callable[[], Any], traces: Traces) -> None:
        super().__init__(model)
        self._traces = traces

    def read(self, inputs: Any, node: Any, options: Mapping[str, Any]) -> tuple[list[Any], bool]:
        refuse_pair(node)
        rest = dict(options)
        names = Names(**{field.name: rest.pop(field.name, None) for field in fields(Names)})
        if layers_in(self._model(), MessagePassing) and "layer" not in rest:
            return GraphBatch.read(self._model(), self._traces, inputs, node, names, rest)
        if node is not None:
            raise ValueError(f"`node` goes with a model that has graph layers. Received: {node=}")
        return RowBatch.read(self._model(), self._traces, inputs, names, rest)

    def task_for(self, examples: Sequence[Example]) -> Task:
        return examples[0].batch.task

    def methods_for(self, examples: Sequence[Example]) -> tuple[str, ...]:
        return examples[0].batch.methods(self._model(), self._traces)

    def batches(self, examples: Sequence[Example]) -> Iterator[Gated]:
        for batch, rows, positions in _by_batch(examples):
            yield from batch.gated(self._model(), self._traces, rows, positions)

    def explain(
        self, examples: Sequence[Example], request: Request
    ) -> Iterator[tuple[int, Explanation]]:
        for batch, rows, positions in _by_batch(examples):
            yield from batch.explain(self._model(), self._traces, rows, positions, request)


def _by_batch(examples: Sequence[Example]) -> Iterator[tuple[Batch, np.ndarray, np.ndarray]]:
    if not all(isinstance(example, Example) for example in examples):
        raise ValueError("`explanations` must come from `gx.explain` on this model, and be whole.")
    found = defaultdict(list)
    for position, (batch, row) in enumerate(examples):
        found[batch].append((row, position))
    for batch, pairs in found.items():
        rows, positions = np.array(pairs).T
        yield batch, rows, positions
