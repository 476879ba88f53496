"""What one call asks about a user's model whose examples are rows of its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.baselines import Baseline
from kerasgx.attribution.any_model.gated_model import Choices, Traces
from kerasgx.attribution.any_model.gradients import chosen
from kerasgx.attribution.any_model.job import Job, ensure_built
from kerasgx.attribution.any_model.model_inputs import ModelInputs
from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.maps import rollout
from kerasgx.attribution.results.output_tasks import scaled_to
from kerasgx.attribution.subjects.methods import GATE_METHODS, MAX_OCCLUDED, Request
from kerasgx.attribution.subjects.own.batch import Batch, Example
from kerasgx.attribution.subjects.own.grad_cam import grad_cam, has_feature_maps
from kerasgx.attribution.subjects.own.naming import Names
from kerasgx.attribution.subjects.own.parts import (
    UNSCORED,
    Part,
    assembled,
    in_reading_order,
    is_image,
    parts_of,
    upright,
)
from kerasgx.attribution.subjects.own.units import by_units
from kerasgx.attribution.taps import SEQUENCE_ATTENTION, layers_in, recorded_attention
from kerasgx.graphs.batching import in_batches
from kerasgx.tasks import Task

_VALUES_AT_ONCE, _ROWS_AT_ONCE, _OCCLUDED_AT_ONCE = 2**21, 1024, 2**25


@dataclass(frozen=True, eq=False)
class RowBatch(Batch):
    """The examples of one call, each of which is a row of all the model's inputs."""

    inputs: ModelInputs
    baseline: Baseline
    choices: Choices
    names: Names
    task: Task
    cam_layer: keras.Layer | str | None = None
    """The layer that Grad-CAM looks at, where `choices` has the gates at the pixels instead."""

    @classmethod
    def read(
        cls, model: keras.Model, traces: Traces, inputs: Any, names: Names, options: dict[str, Any]
    ) -> tuple[list[Example], bool]:
        given = ModelInputs.read(model, inputs, allow_single=True).copied()
        ensure_built(model, given)
        baseline, choices = chosen(model, given, **options)
        gating = traces.of(model, given, choices).gating
        count = gating.count_outputs(given.arrays)
        batch = cls(given, baseline, choices, names, names.task(model, gating.call, count))
        return [Example(batch, row) for row in range(len(given))], given.is_single

    def methods(self, model: keras.Model, traces: Traces) -> tuple[str, ...]:
        job = self.at_inputs().job(model, traces, np.arange(1))
        images = [source for source in job.gating.scored if is_image(job, source)]
        if len(images) == 1 and has_feature_maps(model):
            return (*GATE_METHODS, "grad_cam")
        if self.choices.layer is None and _attention_received(job, 0) is not None:
            return (*GATE_METHODS, "attention")
        return GATE_METHODS

    def gated(
        self, model: keras.Model, traces: Traces, rows: np.ndarray, positions: np.ndarray
    ) -> Iterator[Gated]:
        for some in self._groups(len(rows)):
            job = self.job(model, traces, rows[some])
            yield by_units(job, _joined(parts_of(job, self.names)), positions[some])

    def explain(
        self,
        model: keras.Model,
        traces: Traces,
        rows: np.ndarray,
        positions: np.ndarray,
        request: Request,
    ) -> Iterator[tuple[int, Explanation]]:
        batch = self._for_grad_cam(model, traces) if request.method == "grad_cam" else self
        by_patch = request.method == "occlusion"
        for some in self._groups(len(rows), by_patch):
            job = batch.job(model, traces, rows[some])
            if request.method != "integrated_gradients":
                job.verify()
            parts = parts_of(job, self.names)
            scored = [[_in_patches(part) for part in own] for own in parts] if by_patch else parts
            gated = by_units(job, _joined(scored), positions[some])
            inside = partial(self._look_inside, job, gated, request)
            for index, fields in enumerate(request.score(gated, inside)):
                if by_patch:
                    fields["scores"] = _shared_out(fields["scores"], parts[index])
                fields |= {
                    "task": scaled_to(self.task, fields["scores"]),
                    "fixed": tuple(job.held_names),
                    "source": Example(batch, rows[some][index]),
                }
                yield gated.positions[index], assembled(parts[index], fields)

    def job(self, model: keras.Model, traces: Traces, rows: np.ndarray) -> Job:
        """The job for the examples at `rows`."""
        return Job(
            model, self.inputs.of_rows(rows), self.baseline.of_rows(rows), self.choices, traces
        )

    def _groups(self, count: int, by_patch: bool = False) -> Iterator[np.ndarray]:
        values = max(1, sum(array[:1].size for array in self.inputs.arrays))
        size = min(_VALUES_AT_ONCE // values, _ROWS_AT_ONCE)
        if by_patch:
            has_texts = any(array.dtype == object for array in self.inputs.arrays)
            size = min(size, _OCCLUDED_AT_ONCE // (MAX_OCCLUDED if has_texts else values) ** 2)
        yield from in_batches(np.arange(count), max(1, size))

    def at_inputs(self) -> RowBatch:
        """A copy of this batch with its gates at the inputs, whatever `layer` says."""
        return replace(self, choices=self.choices._replace(layer=None))

    def _for_grad_cam(self, model: keras.Model, traces: Traces) -> RowBatch:
        """A copy of this batch that holds all but the image, as Grad-CAM scores nothing else."""
        job = self.at_inputs().job(model, traces, np.arange(1))
        held = frozenset(x for x in range(len(self.inputs.names)) if not is_image(job, x))
        given = tuple(x for x in self.choices.with_baseline if x not in held)
        choices = self.choices._replace(
            layer=None, held=held | self.choices.held, with_baseline=given
        )
        return replace(self, choices=choices, cam_layer=self.choices.layer or self.cam_layer)

    def _look_inside(self, job: Job, gated: Gated, request: Request) -> np.ndarray:
        [source], [units] = job.gating.scored, gated.fixed
        scores = np.zeros_like(gated.open_gates)
        for row, target in enumerate(request.targets[gated.positions].tolist()):
            if request.method == "grad_cam":
                inputs = [array[row : row + 1] for array in job.inputs.arrays]
                height, width, _ = upright(inputs[source][0]).shape
                layer = self.choices.layer or self.cam_layer
                scores[row] = grad_cam(
                    job.gating.call, inputs, target, layer, (height, width)
                ).ravel()
                continue
            received = _attention_received(job, row)
            assert received is not None
            own = units[row].reshape(len(units[row]), -1)[: len(received)]
            # Each token that is not masked asks, and a step's channels share what it receives.
            asks = own[:, 0] != UNSCORED
            shares = np.repeat(asks @ received / max(1, asks.sum()) / own.shape[1], own.shape[1])
            scores[row] = np.bincount(own.ravel() + 1, shares, scores.shape[1] + 1)[1:]
        return scores


def _attention_received(job: Job, row: int) -> np.ndarray | None:
    """The rollout of a model whose only scored input is the sequence that its attention is over."""
    layers = layers_in(job.gating.call.model, SEQUENCE_ATTENTION)
    if not layers or len(job.gating.scored) != 1:
        return None
    with recorded_attention(layers) as calls:
        job.gating.call([tf.constant(array[row : row + 1]) for array in job.inputs.arrays])
    maps = [np.reshape(scores, (-1, *scores.shape[-2:])) for _, scores in calls]
    real = job.paths.gates[0][row]
    lengths = {size for scores in maps for size in scores.shape[1:]}
    # A text that is read alone is not padded to the length of the others.
    if real.ndim == 0 or lengths not in ({len(real)}, {np.count_nonzero(real)}):
        return None
    return rollout(maps)


def _joined(examples: list[list[Part]]) -> list[np.ndarray]:
    """For each array of gates, its units in all examples, numbered on from part to part."""
    numbered: list[list[np.ndarray]] = [[] for _ in examples[0]]
    for parts in examples:
        first = 0
        for position in in_reading_order(parts):
            units = parts[position].units
            numbered[position].append(np.where(units == UNSCORED, UNSCORED, units + first))
            first += parts[position].count
    return list(map(np.stack, numbered))


def _in_patches(part: Part) -> Part:
    return part if part.patches is None else replace(part, units=part.patches[part.units])


def _shared_out(scores: np.ndarray, parts: list[Part]) -> np.ndarray:
    """Gives each unit an equal share of its patch's score."""
    owners, first = [], 0
    for part in (parts[position] for position in in_reading_order(parts)):
        owners.append(first + (np.arange(part.count) if part.patches is None else part.patches))
        first += _in_patches(part).count
    patches = np.concatenate(owners)
    return scores[patches] / np.bincount(patches)[patches]
