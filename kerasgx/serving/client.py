"""Calling an export in TF Serving as if it were the model."""

import json
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from kerasgx.attribution.results.explanation import checked_fields, class_indices
from kerasgx.attribution.results.maps import AttentionMaps
from kerasgx.serving.formats import FORMATS, Arrays
from kerasgx.serving.transports import NoAnswerError, ServingError, Transport, connect

PROTOCOL = 1
_Result = TypeVar("_Result")


class Client:
    """A model from `gx.models`, exported by `export` and served by TF Serving.

    It learns the classes and the parser from the server, and again when a new version appears.

    Args:
        address: Such as `"http://localhost:8501"` for REST, or `"grpc://localhost:8500"`.
            `https://` and `grpcs://` use TLS.
        model: Its name on the server.
        version: By default the latest.
        timeout: Seconds to wait for each answer.
        batch_size: The most examples in one request.
        parser: The spaCy pipeline, if the model was trained with a customised one.
    """

    def __init__(
        self,
        address: str | Transport,
        model: str = "",
        *,
        version: int | None = None,
        timeout: float = 30,
        batch_size: int = 32,
        parser: Any = None,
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
        description = json.loads(answer["description"][0])
        if description["protocol"] > PROTOCOL:
            raise ServingError("This model was exported by a newer kerasgx. Upgrade kerasgx.")
        if description["kind"] not in FORMATS:
            raise ServingError(
                "The client is for the models of `gx.models`. Call this one directly."
            )
        self._description, self._export_id = description, answer["export_id"][0]
        self._format = FORMATS[description["kind"]](description, self._parser)

    @property
    def class_names(self) -> list[Any]:
        return list(self._description["class_names"])

    def predict(self, inputs: Any) -> Any:
        """As the model's own `predict`."""

        def predict() -> Any:
            examples, single = self._format.read(inputs, None, focused=False)
            rows = dict(self._answers("serving_default", examples))
            found = [rows[i]["probabilities"].astype(np.float32) for i in range(len(examples))]
            if self._description["kind"] == "node":
                found = [
                    own[: part[0].num_nodes] for own, part in zip(found, examples, strict=True)
                ]
                return found[0] if single else found
            return np.array(found, np.float32).reshape(-1, len(self.class_names))

        return self._with_latest(predict)

    def explain(
        self, inputs: Any, target: Any = None, *, node: Any = None, max_steps: int | None = None
    ) -> Any:
        """As `gx.explain`, by integrated gradients. `max_steps` defaults to the export's limit."""

        def explain() -> Any:
            examples, single = self._format.read(inputs, node, focused=True)
            steps = self._description["limits"]["max_steps"] if max_steps is None else max_steps
            extra = {
                "target": class_indices(target, self.class_names, len(examples)),
                "max_steps": np.full(len(examples), steps, np.int32),
            }
            found = {}
            for position, answer in self._answers("explain", examples, extra):
                batch: dict[str, Any] = {name: [value] for name, value in answer.items()}
                batch |= {
                    "attributions": [batch[self._format.scores]],
                    "outputs": batch["log_odds"],
                }
                [fields] = checked_fields(
                    self.class_names, [len(answer[self._format.scores])], batch
                )
                found[position] = self._format.explanation(examples[position], fields, answer)
            return found[0] if single else [found[position] for position in range(len(examples))]

        return self._with_latest(explain)

    def attention_maps(self, text: str) -> AttentionMaps:
        """As `gx.attention_maps`, for a text model."""

        def maps() -> AttentionMaps:
            if self._description["kind"] != "text" or not isinstance(text, str):
                raise TypeError("Attention maps are for one text and a text model.")
            [graph], _ = self._format.read(text, None, focused=False)
            [(_, answer)] = self._answers("attention", [graph])
            return AttentionMaps(
                graph.tokens, list(answer["scores"][..., : len(graph), : len(graph)])
            )

        return self._with_latest(maps)

    def _answers(
        self, signature: str, examples: list[Any], extra: Arrays | None = None
    ) -> Iterator[tuple[int, Arrays]]:
        for positions, request in self._format.batches(examples, self._batch_size):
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
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
