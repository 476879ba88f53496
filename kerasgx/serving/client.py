"""Calling an export in TF Serving as if it were the model."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from kerasgx.attribution.results.explanation import (
    Explanation,
    Target,
    paired_with_targets,
    warn_of_misses,
)
from kerasgx.attribution.results.maps import AttentionMaps
from kerasgx.graphs.link_schema import one_graph
from kerasgx.graphs.links import Pairs, PairsById
from kerasgx.inputs import Inputs
from kerasgx.schema import Arrays, node_or_pair
from kerasgx.serving.description import Description
from kerasgx.serving.explanations import EXPLANATIONS
from kerasgx.serving.transports import NoAnswerError, ServingError, Transport, connect
from kerasgx.tasks.labels import Label, Threshold
from kerasgx.text import Parser, get_parser
from kerasgx.text.schema import TextSchema

if TYPE_CHECKING:
    from spacy.language import Language

_Result = TypeVar("_Result")


class Client:
    """A model from `gx.models`, exported by `export` and served by TF Serving.

    It learns the task and the schema from the server, and again when a new version appears. Each
    method returns what the model's own does.

    Args:
        address: Such as `"http://localhost:8501"` for REST, or `"grpc://localhost:8500"`.
            `https://` and `grpcs://` use TLS.
        model: Its name on the server.
        version: By default the latest.
        timeout: Seconds to wait for each answer.
        batch_size: The most examples in one request.
        parser: The spaCy pipeline, if the model was trained with a customised one.

    Raises:
        ServingError: If the server does not answer in time, or refuses a request.

    Example:
        >>> with gx.serving.Client(wine_server, "wine") as client:
        ...     client.predict_labels(wine_table[:1]).tolist()
        ['cultivar 0']
    """

    def __init__(
        self,
        address: str | Transport,
        model: str = "",
        *,
        version: int | None = None,
        timeout: float = 30,
        batch_size: int = 32,
        parser: Language | Parser | None = None,
    ) -> None:
        if isinstance(address, str) and not model:
            raise ValueError("Pass the model's name on the server: Client(address, 'reviews').")
        self._transport = (
            connect(address, model, version, timeout) if isinstance(address, str) else address
        )
        self._batch_size, self._parser = batch_size, parser
        self._describe()

    def _describe(self) -> None:
        answer = self._transport.call("describe", {"row": np.zeros(1, np.int32)})
        values = json.loads(answer["description"][0])
        served = Description.from_json(values)
        self._schema, self._rule, self._export_id = (
            served.schema,
            served.rule,
            answer["export_id"][0],
        )
        self._task = served.task
        self._max_steps = values["limits"]["max_steps"]
        if self._parser is not None and isinstance(self._schema, TextSchema):
            self._schema.loaded_parser = get_parser(self._parser)

    @property
    def class_names(self) -> list[Label]:
        """A classifier's classes or labels, in the order of `predict`'s columns."""
        return list(self._task.names)

    @property
    def target_names(self) -> list[Label]:
        """A regressor's targets, in the order of `predict`'s columns."""
        return list(self._task.names)

    def predict(
        self, inputs: Inputs, pairs: PairsById | None = None
    ) -> np.ndarray | list[np.ndarray]:
        """The probabilities or values, as from the model's `predict`. `pairs` is for links."""
        if pairs is not None:
            inputs = Pairs.by_id(one_graph(inputs), pairs)
        predictions = self.predict_rows(inputs)
        return self._schema.arrange(self._task.shaped(predictions), inputs)

    def predict_labels(self, inputs: Inputs, *, threshold: Threshold = None) -> Any:
        """The decisions, as from a classifier's `predict_labels`."""
        predictions = self.predict_rows(inputs)
        return self._schema.arrange(self._task.labels(predictions, self._rule, threshold), inputs)

    def predict_interval(self, inputs: Inputs, *, coverage: float = 0.9) -> tuple[Any, Any]:
        """The lower and upper ends, as from a regressor's `predict_interval`."""
        predictions = self.predict_rows(inputs)
        lower, upper = self._task.known_interval(predictions, self._rule, coverage)
        return self._schema.arrange(lower, inputs), self._schema.arrange(upper, inputs)

    def predict_rows(self, inputs: Inputs) -> np.ndarray:
        """The same as one `(examples, outputs)` array, whatever the task and the inputs."""

        def predict() -> np.ndarray:
            read = self._schema.read(self._schema.examples(inputs)[0])
            answers = dict(self._answers("serving_default", read))
            rows = [answers[position][self._task.served_as] for position in range(len(read))]
            joined = self._schema.collect(rows, read) if rows else np.zeros(0)
            return joined.astype(self._task.dtype).reshape(-1, len(self._task.names))

        return self._with_latest(predict)

    def explain(
        self,
        inputs: Inputs,
        target: Target = None,
        *,
        node: Hashable | list[Hashable] = None,
        pair: Any = None,
        max_steps: int | None = None,
    ) -> Explanation | list[Explanation]:
        """As `gx.explain`, by integrated gradients. `max_steps` defaults to the export's limit."""

        def explain() -> Explanation | list[Explanation]:
            asked = self._schema.examples_to_explain(inputs, node_or_pair(node, pair))
            examples, targets, single = paired_with_targets(*asked, target, self._task)
            read, steps = (
                self._schema.read(examples),
                self._max_steps if max_steps is None else max_steps,
            )
            extra = {"target": targets, "max_steps": np.full(len(read), steps, np.int32)}
            answers, make = (
                dict(self._answers("explain", read, extra)),
                EXPLANATIONS[self._schema.kind],
            )
            found = [make(self._schema, self._task, one, answers[i]) for i, one in enumerate(read)]
            warn_of_misses([why.converged for why in found])
            return found[0] if single else found

        return self._with_latest(explain)

    def attention_maps(self, text: str) -> AttentionMaps:
        """As `gx.attention_maps`, for a text model."""

        def maps() -> AttentionMaps:
            if not (isinstance(self._schema, TextSchema) and isinstance(text, str)):
                raise TypeError("Attention maps are for one text and a text model.")
            [graph] = self._schema.read([text])
            [(_, answer)] = self._answers("attention", [graph])
            scores = answer["scores"][..., : len(graph), : len(graph)]
            return AttentionMaps(graph.tokens, list(scores))

        return self._with_latest(maps)

    def _answers(
        self, signature: str, read: list[Any], extra: Arrays | None = None
    ) -> Iterator[tuple[int, Arrays]]:
        for positions, request in self._schema.requests(read, self._batch_size):
            request |= {name: values[positions] for name, values in (extra or {}).items()}
            outputs = self._transport.call(signature, request)
            if outputs.pop("export_id")[0] != self._export_id:
                raise ServingError("The served model keeps changing. Pass `version=`.")
            for row, position in enumerate(positions.tolist()):
                yield position, {name: values[row] for name, values in outputs.items()}

    def _with_latest(self, work: Callable[[], _Result]) -> _Result:
        """A new version may have other classes, another parser or other inputs."""
        try:
            return work()
        except NoAnswerError:
            raise
        except ServingError:
            known = self._export_id
            self._describe()
            if self._export_id == known:
                raise
        return work()

    def close(self) -> None:
        """Closes the connection, as leaving a `with` block does."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
