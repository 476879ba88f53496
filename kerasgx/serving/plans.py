"""What an export holds: its signatures, its description, and a sample with which to check it."""

import json
import uuid
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.gradients import chosen
from kerasgx.attribution.any_model.job import Job, ensure_built
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.integral import FIRST_STEPS
from kerasgx.graphs.schema import GraphSchema
from kerasgx.kinds import part
from kerasgx.models import Model
from kerasgx.schema import Arrays
from kerasgx.serving.client import Client
from kerasgx.serving.description import EXPORT_ID, ID_ONLY, OWN_MODEL, PROTOCOL, Description
from kerasgx.serving.signatures import own
from kerasgx.serving.signatures.guards import (
    Input,
    Limits,
    Request,
    Signature,
    checked,
    guarded,
)
from kerasgx.serving.signatures.texts import PIECES_A_TOKEN
from kerasgx.serving.transports import Transport
from kerasgx.tables.graph_columns import GraphColumns, raw_columns

_DESCRIBED_CHARACTERS = 2**28
_JOINED_ROWS, _JOINED_TEXTS = 256, 32
_SAMPLE_ROWS, _CHECKED_ROWS = 8, 32

Compare = Callable[[Transport], Iterable[tuple[np.ndarray, Any]]]
"""A function that calls an export, and pairs each of its outputs with the model's."""


@dataclass(frozen=True)
class Plan:
    """A model's signatures, not yet traced."""

    about: dict[str, Any]
    of_model: dict[str, Signature]
    limits: Limits
    may_be_joined: bool
    """Whether a server may put several callers' rows into one batch."""
    export_id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @cached_property
    def description(self) -> str:
        """What the `describe` signature answers."""
        more = {"protocol": PROTOCOL, "limits": asdict(self.limits), "signatures": [*self.of_model]}
        return json.dumps(self.about | more, ensure_ascii=False)

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        """All signatures of the export: those of the model, and `describe`."""
        row = Input((None,), "int32", f"Any integer, or {ID_ONLY} for `{EXPORT_ID}` alone.")
        return self.of_model | {"describe": Signature({"row": row}, self._describe)}

    @property
    def _most_descriptions(self) -> int:
        """The most rows that `describe` takes. Each gets a copy, which may have megabytes."""
        return max(_DESCRIBED_CHARACTERS // len(self.description), _JOINED_TEXTS)

    def _describe(self, request: Request) -> Request:
        most = self._most_descriptions
        request = checked(request, (tf.size(request["row"]) <= most, f"Send at most {most} rows"))
        is_wanted = tf.cast(tf.not_equal(request["row"], ID_ONLY), "int32")
        return {"description": tf.gather(["", self.description], is_wanted)}

    @property
    def is_padded(self) -> bool:
        """Whether requests differ in more than their number of rows."""
        inputs = self.of_model["serving_default"].inputs.values()
        return any(None in one.shape[1:] for one in inputs)

    @property
    def max_batch_size(self) -> int | None:
        """The most rows that a server may join, within every limit; None if it must not batch."""
        default = self.of_model["serving_default"]
        if not (default.has_rows and self.may_be_joined):
            return 1 if default.has_rows else None
        widest = self.limits.max_tokens
        of_a_row = sum(
            np.prod([size or widest for size in one.shape[1:]])
            * (PIECES_A_TOKEN if name in ("pieces", "piece_words") and self.is_padded else 1)
            for name, one in self.of_model.get("explain", default).inputs.items()
        )
        usual = _JOINED_TEXTS if self.is_padded else _JOINED_ROWS
        return max(1, int(min(usual, self._most_descriptions, self.limits.max_values // of_a_row)))

    def function(self, name: str) -> Callable[[Request], Request]:
        """The function that is exported as this signature, with its checks and the export's id."""
        signature = self.signatures[name]

        def function(request: Request) -> Request:
            outputs = guarded(signature, self.limits, request)
            # The id lets a client notice a new version. It also makes sure of two outputs, as
            # REST drops the name of a lone one. Where the inputs are one whole, the id's single row
            # makes a batching server fail, which would otherwise join two callers' graphs.
            rows = tf.shape(next(iter(request.values())))[:1] if signature.has_rows else [1]
            return outputs | {EXPORT_ID: tf.fill(rows, self.export_id)}

        return function

    def requests(self, sample: Arrays) -> dict[str, Arrays]:
        """A small request for each signature. `sample` has the inputs of the default one."""
        has_rows = self.of_model["serving_default"].has_rows
        rows = slice(min(self.max_batch_size or 1, _SAMPLE_ROWS))
        sample = {name: x[rows] for name, x in sample.items()} if has_rows else sample
        zeros = np.zeros(len(next(iter(sample.values()))) if has_rows else 1, np.int32)
        more = {"node": zeros, "pair": np.stack([zeros, zeros], 1), "target": zeros - 1}
        given = more | {"max_steps": zeros + FIRST_STEPS} | sample
        requests = {
            name: {key: given[key] for key in x.inputs} for name, x in self.of_model.items()
        }
        return requests | {"describe": {"row": zeros[:1]}}


def plan_for_zoo(model: Model, limits: Limits) -> Plan:
    """The plan for a model from `gx.models`."""
    signatures = part(model.schema.kind, "signatures")(model, limits)
    about = Description(model.schema, model.task, model.calibration.rule()).as_json()
    about["inputs"] = list(signatures["serving_default"].inputs)
    return Plan(about, signatures, limits, model.schema.may_be_joined)


def sample_for_zoo(model: Model, example: Any) -> tuple[Arrays, Compare]:
    """The inputs of a request, and how to check an export on the whole example."""
    schema = model.schema
    example = schema.samples() if example is None else example
    _, sample = next(schema.requests(schema.read(schema.examples(example)[0]), _SAMPLE_ROWS))
    if isinstance(schema, GraphSchema) and (columns := raw_columns(schema)):
        sample = _with_columns(sample, columns)

    def compare(session: Transport) -> Iterable[tuple[np.ndarray, Any]]:
        parser = schema.text_schema and schema.text_schema.loaded_parser
        served = Client(session, parser=parser).predict_rows(example)
        # In a large unit, rounding alone would be more than the tolerance.
        units = model.task.output_units
        return [(served / units, model.predict_rows(example) / units)]

    return sample, compare


def _with_columns(sample: Arrays, columns: GraphColumns) -> Arrays:
    """Two linked nodes, with made-up columns, in the place of a sample of graphs."""
    pair, count = np.array([[0, 1]], np.int32), np.array([2], np.int32)
    made = {name: np.resize(x, (1, 2, *x.shape[2:])) for name, x in sample.items()}
    made |= {"sources": pair, "targets": pair[:, ::-1], "num_nodes": count, "num_edges": count}
    for names, features in zip(columns.input_names, (columns.nodes, columns.edges), strict=True):
        table = features.schema.samples()
        for name, column in zip(names, features.schema.columns, strict=True):
            made[name] = column.read(table[column.name])[0][None]
    return made


def plan_for_own(
    model: keras.Model, example: Any, limits: Limits, options: dict[str, Any]
) -> tuple[Plan, Arrays, Compare]:
    """The plan, sample and check for a user's own model. `options` are for its explanations."""
    given = own.made_up_example(model) if example is None else example
    inputs = ModelInputs.read(model, given, "example", by_rows=not own.has_graph_layers(model))
    ensure_built(model, inputs)
    if len(inputs.arrays[0]) > _CHECKED_ROWS and own.has_rows(model, inputs):
        inputs = inputs.of_rows(slice(_CHECKED_ROWS))
    signatures = own.own_signatures(model, inputs, limits, options)
    if options and example is not None:
        Job(model, inputs, *chosen(model, inputs, **options)).verify()
    sample = own.sample_request(inputs)

    def compare(session: Transport) -> Iterable[tuple[np.ndarray, Any]]:
        served = session.call("serving_default", sample)
        return ((served[name], x) for name, x in own.answers(model, inputs).items())

    # A layer fails the whole batch for one bad id, and may take padding for data.
    declared = signatures["serving_default"].inputs.values()
    is_plain = all(x.dtype.is_floating and None not in x.shape[1:] for x in declared)
    is_plain &= not own.has_graph_layers(model)
    return Plan({"kind": OWN_MODEL}, signatures, limits, is_plain), sample, compare
