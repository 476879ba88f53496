"""Choosing the best of the ordinary models on held-out examples, and running it on a test."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from string.templatelib import Template
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kerasgx.baselines.candidates import Candidate, Seen
from kerasgx.baselines.link_references import references
from kerasgx.graphs import links
from kerasgx.graphs.links import Pairs
from kerasgx.graphs.ranking import Scorer
from kerasgx.kinds import part
from kerasgx.splits import fold_numbers
from kerasgx.tasks import Task
from kerasgx.tasks.calibration import FEWEST_HELD_OUT, Rule, calibrated, plain_rule
from kerasgx.tasks.links import RECALL_AT
from kerasgx.wording import Phrase

if TYPE_CHECKING:
    from kerasgx.models import Model
    from kerasgx.training.labelled import Labelled

_FOLDS = 5
_HELD_LINKS = 0.1
_ENOUGH_TO_CHOOSE = 2_000


class Baseline(NamedTuple):
    """A simpler model's predictions for the test examples, and the rule by which it decides."""

    name: Phrase
    predictions: np.ndarray
    rule: Rule


def baseline(model: Model, seen: Labelled, test: Labelled) -> Baseline:
    """Fits the best of the models that suit this kind of input, and runs it on the test."""
    known = Seen(model.task, seen.targets, seen.weights, seen.feed.split_keys[seen.rows])
    return best(part(model.schema.kind, "baselines")(model, known, seen, test), known)


def best(candidates: Sequence[Candidate], known: Seen) -> Baseline:
    """Held-out examples choose a candidate, calibrate it and set its rule, as for the model."""
    task, targets, weights, keys = known
    numbers, folds = fold_numbers(task.strata(targets), keys, _FOLDS), list[np.ndarray]()
    enough = _ENOUGH_TO_CHOOSE if len(candidates) > 1 else task.enough_held_out
    for number in np.unique(numbers[numbers >= 0]):
        if sum(map(len, folds)) < enough:
            folds.append(np.flatnonzero(numbers == number))
    everything = np.arange(len(targets))

    def judged(candidate: Candidate) -> tuple[float, Rule, Candidate]:
        rule = plain_rule([1.0], len(task.names)) | task.default_rule()
        if sum(map(len, folds)) < FEWEST_HELD_OUT:
            return 0.0, rule, candidate
        found = np.vstack([candidate.outputs(np.delete(everything, rows), rows) for rows in folds])
        held = np.concatenate(folds)
        held_out = task.held_out(found[None], targets[held], weights[held], (targets, weights))
        rule |= task.calibrate(held_out)
        predictions = np.asarray(task.predictions(calibrated([found], rule)))
        return task.loss_of(targets[held], predictions, rule), rule, candidate

    _, rule, chosen = min(map(judged, candidates), key=lambda one: one[0])
    final = calibrated([chosen.outputs(everything, None)], rule)
    return Baseline(chosen.name, np.asarray(task.predictions(final)), rule)


def link_baseline(
    task: Task, scorers: Mapping[str, Scorer], test: Pairs, is_item: np.ndarray | None
) -> Baseline:
    """Of the references, the one whose top lists find most of some held-out training links."""
    known = links.distinct_links(test.graph.edges, test.graph, is_item)
    held = known[links.drawn_by_name(known, test.graph, _HELD_LINKS)]
    rest = links.without_links(test.graph, held)
    tried = {name: one for name, one in references(rest, is_item).items() if name in scorers}
    name = max(
        tried, key=lambda one: len(held) and tried[one].recall(rest, held, is_item, RECALL_AT)
    )
    pairs = np.vstack([held, links.unlinked_pairs(held, test.graph, is_item)])
    targets, rule = (np.arange(len(pairs)) < len(held)).astype(int), task.default_rule()
    found, final = tried[name].of_pairs(pairs), scorers[name].of_pairs(test.pairs)
    outputs = [np.stack([0 * x, x], axis=1)[None] / (final.std() or 1) for x in (found, final)]
    rule |= plain_rule([1.0], 2)
    if len(held):
        weights = np.ones(len(pairs))
        rule |= task.calibrate(task.held_out(outputs[0], targets, weights, (targets, weights)))
    return Baseline(
        Template(name), np.asarray(task.predictions(calibrated(outputs[1], rule))), rule
    )
