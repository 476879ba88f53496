"""What one call asks about a user's model that has graph layers from `gx.layers`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.baselines import Baseline
from kerasgx.attribution.any_model.gated_model import Choices, Traces
from kerasgx.attribution.any_model.gradients import chosen
from kerasgx.attribution.any_model.graph_gating import Extras, GraphChoices, edge_keys
from kerasgx.attribution.any_model.job import Job
from kerasgx.attribution.any_model.model_call import ModelCall
from kerasgx.attribution.any_model.model_inputs import ModelInputs, Slot
from kerasgx.attribution.integral.gates import Gated
from kerasgx.attribution.results.explanation import Explanation
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.results.output_tasks import scaled_to
from kerasgx.attribution.subjects.graph_subject import followed_back
from kerasgx.attribution.subjects.methods import GATE_METHODS, GRADIENT_METHODS, Request
from kerasgx.attribution.subjects.own.batch import Batch, Example
from kerasgx.attribution.subjects.own.graph_cases import Case, cases_of, is_same
from kerasgx.attribution.subjects.own.naming import Names
from kerasgx.attribution.subjects.own.seen_graphs import SeenGraphs
from kerasgx.attribution.subjects.own.units import by_units
from kerasgx.attribution.taps import layers_in, recorded_attention
from kerasgx.graphs import Graph
from kerasgx.layers import EdgeScores, GraphAttention
from kerasgx.layers.message_passing import MessagePassing
from kerasgx.tasks import Task

_STRUCTURE = (
    "adjacency",
    "edges",
    "transposed_edges",
    "edge_features",
    "edge_weights",
    "graph_ids",
    "num_graphs",
)


class _Jobs(NamedTuple):
    """A case's jobs for its edges and for its nodes, and the nodes and edges that get scores."""

    of_edges: Job
    of_nodes: Job
    nodes: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False)
class GraphBatch(Batch):
    """The graphs or nodes of one call, each of which is a `Case` and is explained by itself."""

    inputs: ModelInputs
    cases: list[Case]
    of_nodes: list[int]
    """The positions of the inputs that have a row for each node."""
    structure: list[int]
    """The positions of the inputs that make up the graph, which its edges' scores stand for."""
    edges: list[np.ndarray]
    """All edges of each row of a padded batch, or of the one graph."""
    takes_batches: bool
    options: dict[str, Any]
    names: Names
    task: Task = None  # type: ignore[assignment]

    @classmethod
    def read(
        cls,
        model: keras.Model,
        traces: Traces,
        inputs: Any,
        node: Any,
        names: Names,
        options: dict[str, Any],
    ) -> tuple[list[Example], bool]:
        if not model.built:
            raise ValueError("`model` must be built: train it, or load its weights, first.")
        given = ModelInputs.read(model, inputs, allow_single=True, by_rows=False).copied()
        call = ModelCall(model, given.structure, options.get("output"))
        seen = SeenGraphs.of(call, given.arrays)
        may_cut = "baseline" not in options and "background" not in options
        cases, single = cases_of(seen, call, node, may_cut)
        if not cases:
            raise ValueError("`node` must name at least one node. Received: none")
        held = given.held(options.get("fixed", ()))
        of_nodes = [i for i, role in enumerate(seen.roles) if role == "per_node" and i not in held]
        structure = [i for i, role in enumerate(seen.roles) if role in _STRUCTURE]
        edges = [seen.edges(row) for row in range(cases[-1].row + 1)]
        batch = cls(given, cases, of_nodes, structure, edges, seen.is_padded_batch, options, names)
        job = batch.job(model, traces, cases[0], "edges")
        count = job.gating.count_outputs(job.inputs.arrays)
        batch = replace(batch, task=names.task(model, job.gating.call, count))
        single = single or (given.is_single and node is None)
        return [Example(batch, row) for row in range(len(cases))], single

    def methods(self, model: keras.Model, traces: Traces) -> tuple[str, ...]:
        attends = all(isinstance(x, GraphAttention) for x in layers_in(model, MessagePassing))
        return (*GATE_METHODS, "attention") if attends else GATE_METHODS

    def gated(
        self, model: keras.Model, traces: Traces, rows: np.ndarray, positions: np.ndarray
    ) -> Iterator[Gated]:
        for row, position in zip(rows, positions, strict=True):
            jobs = self._jobs(model, traces, self.cases[row])
            yield by_units(jobs.of_edges, _edge_units(self.cases[row], jobs.edges), position[None])

    def explain(
        self,
        model: keras.Model,
        traces: Traces,
        rows: np.ndarray,
        positions: np.ndarray,
        request: Request,
    ) -> Iterator[tuple[int, Explanation]]:
        graphs: dict[Any, Graph] = {}
        for row, position in zip(rows, positions, strict=True):
            case = self.cases[row]
            jobs = self._jobs(model, traces, case)
            if request.method != "integrated_gradients":
                jobs.of_edges.verify()
                jobs.of_nodes.verify()
            scored = jobs.of_nodes.gating.scored
            by_feature = request.method in GRADIENT_METHODS and bool(scored)
            units = (
                _edge_units(case, jobs.edges),
                _node_units(case, jobs.of_nodes, jobs.nodes, by_feature),
            )
            [of_edges], [of_nodes] = (
                request.score(
                    by_units(job, units[part], position[None]), partial(_flow, case, jobs, part)
                )
                for part, job in enumerate(jobs[:2])
            )
            members = np.union1d(case.members, jobs.nodes)
            if (key := (case.row, members.tobytes())) not in graphs:
                graphs[key] = self._graph(case, members, scored)
            scores = of_nodes["scores"].reshape(len(jobs.nodes), -1)
            held = [i for i in range(len(self.inputs.names)) if i not in scored]
            of_edges |= {
                "converged": of_edges.get("converged") and of_nodes.get("converged"),
                "task": scaled_to(self.task, np.append(of_edges["scores"], scores)),
                "fixed": tuple(self.inputs.names[i] for i in held if i not in self.structure),
                "source": Example(self, row),
            }
            yield (
                position,
                GraphExplanation(
                    graphs[key],
                    None if case.node is None else int(np.searchsorted(members, case.node)),
                    np.searchsorted(members, jobs.nodes),
                    np.searchsorted(members, jobs.edges),
                    scores.sum(axis=1),
                    scores if by_feature else None,
                    of_nodes.get("delta"),
                    self._feature_names(scored),
                    **of_edges,
                ),
            )

    def job(self, model: keras.Model, traces: Traces, case: Case, gates_at: str) -> Job:
        """The job for one case. `gates_at` is as in `GraphChoices`."""
        slots = self.inputs.slots
        if not self.takes_batches:
            slots = [
                Slot(x.name, (None, None, *a.shape[2:])[: a.ndim])
                for x, a in zip(slots, case.inputs, strict=True)
            ]
        inputs = replace(self.inputs, arrays=case.inputs, slots=slots)
        baseline, choices = Baseline(), Choices(self.options.get("output"))
        whole = Extras.added(inputs, case.focus or 0, _keys(case, case.edges), len(case.present))
        if gates_at == "inputs":
            others = [i for i in range(len(inputs.names)) if i not in self.of_nodes]
            options: dict[str, Any] = self.options | {"fixed": others}
            baseline, choices = chosen(model, inputs, **options)
            choices = choices._replace(held=frozenset(range(len(whole.names))) - set(self.of_nodes))
        graph_choices = GraphChoices(choices, gates_at, self.takes_batches, case.focus is not None)
        return Job(model, whole, baseline, graph_choices, traces)

    def _jobs(self, model: keras.Model, traces: Traces, case: Case) -> _Jobs:
        """A case's jobs. Only its field is scored, if closing all other gates changes nothing."""
        of_edges = self.job(model, traces, case, "edges")
        of_nodes = self.job(model, traces, case, "inputs" if self.of_nodes else "nodes")
        nodes, edges = case.field
        if len(nodes) < len(case.present) or len(edges) < len(case.edges):
            units = _edge_units(case, edges), _node_units(case, of_nodes, nodes, False)
            for job, arrays in zip((of_edges, of_nodes), units, strict=True):
                # The first row opens only the field's gates, and the second all.
                both = [
                    np.concatenate([x >= 0, np.ones_like(x)]).astype(job.gating.dtype)
                    for x in arrays
                ]
                if not is_same(*job.evaluate(both, np.zeros(2, int))):
                    return _Jobs(of_edges, of_nodes, case.present, case.edges)
        return _Jobs(of_edges, of_nodes, nodes, edges)

    def _of_members(self, case: Case, members: np.ndarray, source: int) -> np.ndarray:
        array = self.inputs.arrays[source]
        return (array[case.row] if self.takes_batches else array)[members].reshape(len(members), -1)

    def _graph(self, case: Case, members: np.ndarray, scored: list[int]) -> Graph:
        """The graph as an explanation shows it. Words, where nodes have them, label the nodes."""
        parts = [self._of_members(case, members, source) for source in scored]
        has_words = self.names.vocabulary is not None
        worded = [x for x in parts if x.shape[1] == 1 and (has_words or x.dtype == object)]
        numbers = [np.zeros(x.shape) if x.dtype == object else x for x in parts]
        edges = self.edges[case.row]
        return Graph(
            np.hstack(numbers) if parts else np.zeros((len(members), 1)),
            np.searchsorted(members, edges[np.isin(edges, members).all(axis=1)]),
            self.names.words(worded[0]) if worded else None,
            node_ids=None if members[-1] == len(members) - 1 else members.tolist(),
        )

    def _feature_names(self, scored: list[int]) -> list[str] | None:
        names: list[str] = []
        for source in scored:
            name, array = self.inputs.names[source], self.inputs.arrays[source]
            width = int(np.prod(array.shape[2:] if self.takes_batches else array.shape[1:]))
            given = self.names.features(self.inputs, source, scored)
            if given is None and len(scored) == 1:
                return None
            names += given or ([name] if width == 1 else [f"{name}[{i}]" for i in range(width)])
        return names or None


def _keys(case: Case, edges: np.ndarray) -> np.ndarray:
    """The keys of these edges among the nodes that the case's inputs have."""
    return edge_keys(*np.searchsorted(case.present, edges).astype(np.int64).T)


def _edge_units(case: Case, edges: np.ndarray) -> list[np.ndarray]:
    units = np.full(len(case.edges) + 1, -1)
    units[np.searchsorted(_keys(case, case.edges), _keys(case, edges))] = np.arange(len(edges))
    return [units[None]]


def _node_units(case: Case, job: Job, nodes: np.ndarray, by_feature: bool) -> list[np.ndarray]:
    """One unit for each node, or for each feature of each node."""
    numbers = np.full(len(case.present), -1)
    numbers[np.searchsorted(case.present, nodes)] = np.arange(len(nodes))
    arrays = [job.inputs.arrays[x] for x in job.gating.scored] or job.paths.gates
    widths = [array[0, :1].size if by_feature else 1 for array in arrays]
    total, units = sum(widths) if by_feature else 1, []
    for gates, width, end in zip(job.paths.gates, widths, np.cumsum(widths), strict=True):
        features = np.arange(end - width, end) if by_feature else np.zeros(1, int)
        own = np.where(numbers[:, None] < 0, -1, numbers[:, None] * total + features)
        units.append(np.broadcast_to(own, (len(own), gates[0, 0].size)).reshape(gates.shape))
    return units


def as_edge_scores(scores: Any) -> EdgeScores:
    """One graph's attention as (source, target) rows and their heads, from any form."""
    if isinstance(scores, EdgeScores):
        return EdgeScores(np.asarray(scores.edges)[:, -2:], np.asarray(scores.scores))
    by_head = np.reshape(scores, scores.shape[-3:])
    targets, sources = np.nonzero(by_head.any(axis=0))
    return EdgeScores(np.stack([sources, targets], axis=1), by_head[:, targets, sources].T)


def _flow(case: Case, jobs: _Jobs, part: int) -> np.ndarray:
    """The attention that flows along each scored edge or, for part 1, that ends at each node."""
    job = jobs.of_edges
    with recorded_attention(layers_in(job.gating.call.model, GraphAttention)) as calls:
        job.gating.call(list(map(tf.constant, job.inputs.arrays)))
    calls = [(layer, as_edge_scores(scores)) for layer, scores in calls]
    read = np.isin(case.present, case.members if case.node is None else case.node)
    flows, shares = followed_back(tf.constant(read / read.sum(), "float32"), calls)
    if part == 1:
        return shares.numpy()[None, np.searchsorted(case.present, jobs.nodes)]
    links = np.concatenate([edge_keys(*scores.edges.astype(np.int64).T) for _, scores in calls])
    keys = _keys(case, jobs.edges)
    scored = np.isin(links, keys)
    places = np.searchsorted(keys, links[scored])
    return np.bincount(places, np.concatenate(flows)[scored], len(keys))[None]
