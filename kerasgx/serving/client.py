"""Calling an export in TF Serving as if it were the model."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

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
from kerasgx.schema import node_or_pair
from kerasgx.serving.transports import Transport, connect
from kerasgx.serving.versions import Latest, Version
from kerasgx.tasks.labels import Label, Threshold
from kerasgx.text import Parser, get_parser
from kerasgx.text.schema import TextSchema

if TYPE_CHECKING:
    from spacy.language import Language


class Client:
    """A model from `gx.models`, exported by `export` and served by TF Serving.

    It learns the task and the schema from the server, and again when a new version appears. Each
    method returns what the model's own does.

    Args:
        address: Such as `"http://localhost:8501"` for REST, or `"grpc://localhost:8500"`.
            `https://` and `grpcs://` use TLS.
        model: Its name on the server.
        version: The number of the version to call. By default it is the latest.
        timeout: Seconds to wait for each answer.
        batch_size: The most examples in one request, unless the server takes fewer.
        parser: The spaCy pipeline, if the model was trained with a customised one.

    Raises:
        ServingError: If the server does not answer in time, or refuses a request. If its queue
            is full, that is a `BusyError`.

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
        given_parser = None if parser is None else get_parser(parser)
        self._latest = Latest(self._transport, batch_size, given_parser)

    @property
    def class_names(self) -> list[Label]:
        """A classifier's classes or labels, in the order of `predict`'s columns."""
        return list(self._latest.version.task.names)

    @property
    def target_names(self) -> list[Label]:
        """A regressor's targets, in the order of `predict`'s columns."""
        return list(self._latest.version.task.names)

    def predict(
        self, inputs: Inputs, pairs: PairsById | None = None
    ) -> np.ndarray | list[np.ndarray]:
        """The probabilities or values, as from the model's `predict`. `pairs` is for links."""
        if pairs is not None:
            inputs = Pairs.by_id(one_graph(inputs), pairs)
        served, predictions = self._predicted(inputs)
        return served.schema.arrange(served.task.shaped(predictions), inputs)

    def predict_labels(self, inputs: Inputs, *, threshold: Threshold = None) -> Any:
        """The decisions, as from a classifier's `predict_labels`."""
        served, predictions = self._predicted(inputs)
        labels = served.task.labels(predictions, served.rule, threshold)
        return served.schema.arrange(labels, inputs)

    def predict_interval(self, inputs: Inputs, *, coverage: float = 0.9) -> tuple[Any, Any]:
        """The lower and upper ends, as from a regressor's `predict_interval`."""
        served, predictions = self._predicted(inputs)
        lower, upper = served.task.known_interval(predictions, served.rule, coverage)
        return served.schema.arrange(lower, inputs), served.schema.arrange(upper, inputs)

    def predict_rows(self, inputs: Inputs) -> np.ndarray:
        """The predictions as one `(examples, outputs)` array, whatever the task and the inputs."""
        return self._predicted(inputs)[1]

    def _predicted(self, inputs: Inputs) -> tuple[Version, np.ndarray]:
        def predict(served: Version) -> tuple[Version, np.ndarray]:
            schema = served.schema
            return served, served.predict_rows(schema.read(schema.examples(inputs)[0]))

        return self._latest.do(predict)

    def explain(
        self,
        inputs: Inputs,
        target: Target = None,
        *,
        node: Hashable | list[Hashable] = None,
        pair: Any = None,
        max_steps: int | None = None,
    ) -> Explanation | list[Explanation]:
        """Explains predictions by integrated gradients, as `gx.explain` does.

        `max_steps` defaults to the export's limit.
        """

        def explain(served: Version) -> Explanation | list[Explanation]:
            asked = served.schema.examples_to_explain(inputs, node_or_pair(node, pair))
            examples, targets, single = paired_with_targets(*asked, target, served.task)
            steps = served.limits["max_steps"] if max_steps is None else max_steps
            found = served.explain(served.schema.read(examples), targets, steps)
            warn_of_misses([why.converged for why in found])
            return found[0] if single else found

        return self._latest.do(explain)

    def attention_maps(self, text: str) -> AttentionMaps:
        """A text model's attention on one text, as `gx.attention_maps` gives it."""

        def maps(served: Version) -> AttentionMaps:
            if not (isinstance(served.schema, TextSchema) and isinstance(text, str)):
                raise TypeError("Attention maps are for one text and a text model.")
            [graph] = served.schema.read([text])
            [answer] = served.answers("attention", [graph])
            scores = answer["scores"][..., : len(graph), : len(graph)]
            return AttentionMaps(graph.tokens, list(scores))

        return self._latest.do(maps)

    def close(self) -> None:
        """Closes the connection, as leaving a `with` block does."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
