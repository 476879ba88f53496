"""One served version of a model, and following the latest. Nothing here imports TensorFlow."""

import json
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerasgx.attribution.results.explanation import Explanation
from kerasgx.kinds import part
from kerasgx.schema import Arrays
from kerasgx.serving.description import ERROR, EXPORT_ID, ID_ONLY, OF_FEATURES, Description
from kerasgx.serving.errors import RefusedError, ServingError, TooManyRowsError
from kerasgx.serving.transports import Transport
from kerasgx.text import Parser


class _ReplacedError(ServingError):
    """The answer came from another version than the one that the request was made for."""


def _describe(transport: Transport, row: int) -> Arrays:
    return transport.call("describe", {"row": np.array([row], np.int32)})


class Version:
    """One version of a served model. Its methods take examples that its `schema` has read."""

    def __init__(self, transport: Transport, batch_size: int, parser: Parser | None) -> None:
        answer = _describe(transport, 0)
        values = json.loads(answer["description"][0])
        served = Description.from_json(values)
        self.schema, self.task, self.rule = served.schema, served.task, served.rule
        self.export_id: str = answer[EXPORT_ID][0]
        self.limits: dict[str, int] = values["limits"]
        self._transport, self._batch_size = transport, batch_size
        self._signatures = values.get("signatures", [])
        if parser is not None and self.schema.text_schema:
            self.schema.text_schema.loaded_parser = parser

    def predict_rows(self, read: Sequence[Any]) -> np.ndarray:
        """The predictions for these examples, as one `(predictions, outputs)` array."""
        rows = [answer[self.task.served_as] for answer in self.answers("serving_default", read)]
        joined = self.schema.collect(rows, read) if rows else np.zeros(0)
        return joined.astype(self.task.dtype).reshape(-1, len(self.task.names))

    def explain(self, read: Sequence[Any], targets: Any, max_steps: Any) -> list[Explanation]:
        """Explains each example by integrated gradients.

        `targets` are indices. They and `max_steps` are one for all, or one for each example.
        """
        given = {"target": targets, "max_steps": max_steps}
        extra = {name: np.broadcast_to(x, len(read)).astype(np.int32) for name, x in given.items()}
        pairs = zip(read, self.answers("explain", read, extra), strict=True)
        make = part(self.schema.kind, "explanation")
        return [make(self.schema, self.task, *pair) for pair in pairs]

    def answers(
        self, signature: str, read: Sequence[Any], extra: Arrays | None = None
    ) -> list[Arrays]:
        """The outputs for each example. `extra` has more inputs, with a row for each."""
        if signature + OF_FEATURES in self._signatures:
            signature += OF_FEATURES
        size, found = self._batch_size, dict[int, Arrays]()
        for positions, request in self.schema.requests(read, size):
            request |= {name: values[positions] for name, values in (extra or {}).items()}
            try:
                outputs = self._transport.call(signature, request)
            except TooManyRowsError as error:
                if not 0 < error.most < size:
                    raise
                self._batch_size = error.most
                return self.answers(signature, read, extra)
            if outputs.pop(EXPORT_ID)[0] != self.export_id:
                raise _ReplacedError("The served model keeps changing. Pass `version=`.")
            if reason := next(filter(None, outputs.pop(ERROR, ())), ""):
                raise RefusedError(str(reason))
            for row, position in enumerate(positions.tolist()):
                found[position] = {name: values[row] for name, values in outputs.items()}
        return [found[position] for position in range(len(read))]


class Latest:
    """Follows a server's versions. A new one may have other classes, or other inputs."""

    def __init__(self, transport: Transport, batch_size: int, parser: Parser | None = None) -> None:
        self._transport, self._options = transport, (batch_size, parser)
        self._lock = threading.Lock()
        self.version = Version(transport, *self._options)

    def refresh(self) -> Version:
        """Asks the server which version it has."""
        with self._lock:
            if _describe(self._transport, ID_ONLY)[EXPORT_ID][0] != self.version.export_id:
                self.version = Version(self._transport, *self._options)
            return self.version

    def do[Result](self, work: Callable[[Version], Result]) -> Result:
        """Does the work, and does it again if the version changed under it."""
        version = self.version
        try:
            return work(version)
        # An input that this version refuses may be meant for a newer one.
        except _ReplacedError, RefusedError, ValueError:
            if self.refresh() is version:
                raise
        return work(self.version)
