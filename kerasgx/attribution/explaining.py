"""`gx.explain`: reads the examples, finds the model's `Subject`, and runs a method on it."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from kerasgx import cluster
from kerasgx.attribution.any_model.gated_model import TRACES, Traces
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, Keys
from kerasgx.attribution.integral.quadrature import MAX_STEPS, Quadrature
from kerasgx.attribution.results.explanation import (
    Explanation,
    Target,
    paired_with_targets,
    warn_of_misses,
)
from kerasgx.attribution.subjects.hub_subject import HubSubject, is_hub_classifier
from kerasgx.attribution.subjects.methods import GATE_METHODS, Request
from kerasgx.attribution.subjects.own.own_subject import OwnSubject
from kerasgx.attribution.subjects.subject import Subject, ZooModel
from kerasgx.inputs import Inputs
from kerasgx.kinds import part
from kerasgx.layers.checks import check_choice
from kerasgx.schema import node_or_pair
from kerasgx.tasks.labels import Label

if TYPE_CHECKING:
    from distributed import Client

Nodes = Hashable | list[Hashable] | range | np.ndarray
"""One node or several, by id if the graph has ids and otherwise by position."""
Pair = tuple[Hashable, Hashable]

_SUBJECTS: weakref.WeakKeyDictionary[Any, Subject] = weakref.WeakKeyDictionary()


def new_subject(model: keras.Model, traces: Traces | None = None) -> Subject:
    """The model behind gates, with nothing traced yet."""
    if isinstance(model, ZooModel):
        return part(model.schema.kind, "subject")(weakref.proxy(model))
    if is_hub_classifier(model):
        return HubSubject(weakref.proxy(model))
    if isinstance(model, keras.Model):
        return OwnSubject(weakref.ref(model), traces or Traces())
    raise TypeError(
        "`explain` and `integrated_gradients` take a `keras.Model`. "
        f"Received: {type(model).__name__}"
    )


def subject_of(model: keras.Model) -> Subject:
    """The model behind gates, made once and kept for as long as the model lives."""
    if not isinstance(model, keras.Model) or model not in _SUBJECTS:
        _SUBJECTS[model] = new_subject(model, TRACES)
    return _SUBJECTS[model]


def explain(
    model: keras.Model,
    inputs: Inputs | ArrayStructure,
    target: Target = None,
    *,
    method: str = "integrated_gradients",
    node: Nodes = None,
    pair: Pair | Sequence[Pair] | np.ndarray | None = None,
    client: Client | None = None,
    baseline: ArrayStructure | None = None,
    background: ArrayStructure | None = None,
    output: str | int | None = None,
    layer: keras.Layer | str | None = None,
    fixed: Keys | None = None,
    class_names: Sequence[Label] | None = None,
    feature_names: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    vocabulary: Sequence[str] | Mapping[int, str] | None = None,
    tolerance: float = 0.01,
    steps: int | None = None,
    max_steps: int = MAX_STEPS,
    chunk_size: int | None = None,
) -> Explanation | list[Explanation]:
    """Says why the model answers as it does, with a score for each token, column, pixel or edge.

    Args:
        model: One from `gx.models`, a KerasHub BERT or DistilBERT classifier, or any Keras model.
        inputs: What its `predict` takes, or one text, row, image or graph.
        target: The class, label or regression target to explain. A list has one for each example,
            or several for a single example. By default it is the predicted class, the most
            probable of the predicted labels, or the first target; for your own model, its largest
            output.
        method: `"integrated_gradients"`, whose scores add up to the change in the target's log-odds
            or value; `"occlusion"`, `"gradient_x_input"`, `"attention"`, `"attention_output"`
            (the text attention models only), `"grad_cam"` (your own models of
            images) or `"random"`.
        node: For a model of nodes: the node to explain, or a list.
        pair: For a model of links: a tuple of two nodes, or a list of such.
        client: A Dask client, whose workers then do the work.
        baseline, background, output, layer, fixed: For a model of your own, as for
            `integrated_gradients`. For Grad-CAM, `layer` is by default the last feature map.
        class_names: For a model of your own: a name for each value of its output.
        feature_names: For a model of your own: a name for each place on the last axis of its
            input, or a dict of such lists by input.
        vocabulary: For a model of your own: the word for each id that it embeds.
        tolerance, steps, max_steps, chunk_size: As for `integrated_gradients`.

    Returns:
        An `Explanation` for one example and one target, and otherwise a list.

    Raises:
        TypeError: If the model is not a Keras model.
        ValueError: If the model lacks the target or the method, the graph lacks the node, or the
            scores of your own model cannot be reconciled with plain calls of it.

    Example:
        >>> table, labels = gx.datasets.load("wine").train
        >>> model = gx.models.TableClassifier.from_data(table, labels)
        >>> why = gx.explain(model, table.iloc[0], "cultivar 1")
        >>> why.label, len(why.scores), why.converged
        ('cultivar 1', 13, True)
    """
    subject, quadrature = subject_of(model), Quadrature(tolerance, steps, max_steps, chunk_size)
    options = {
        "baseline": baseline,
        "background": background,
        "output": output,
        "layer": layer,
        "fixed": fixed,
        "class_names": class_names,
        "feature_names": feature_names,
        "vocabulary": vocabulary,
    }
    examples, single = read_examples(subject, inputs, node_or_pair(node, pair), options)
    task = subject.task_for(examples)
    examples, targets, single = paired_with_targets(examples, single, target, task)
    work = partial(_explain_pairs, method=method, quadrature=quadrature)
    pairs = list(zip(examples, targets.tolist(), strict=True))
    if client is None:
        explanations = work(model, pairs)
    elif isinstance(model, ZooModel):
        explanations = list(chain(*cluster.with_model(client, model, work, pairs)))
    else:
        raise ValueError("A cluster is for the models of `gx.models`.")
    warn_of_misses([why.converged for why in explanations])
    return explanations[0] if single else explanations


def read_examples(
    subject: Subject, inputs: Any, node: Any, options: Mapping[str, Any]
) -> tuple[list[Any], bool]:
    """The examples that a user means, and whether it is just one. An option of None is unset."""
    return subject.read(inputs, node, {key: x for key, x in options.items() if x is not None})


def examples_behind(explanations: Sequence[Explanation]) -> list[Any]:
    """What a subject needs to run the explained examples again."""
    return [why.example if why.source is None else why.source for why in explanations]


def _explain_pairs(
    model: keras.Model, pairs: list[tuple[Any, int]], method: str, quadrature: Quadrature
) -> list[Explanation]:
    targets = np.array([index for _, index in pairs], np.int32)
    return _explain(subject_of(model), [one for one, _ in pairs], targets, method, quadrature)


def explain_examples(
    subject: Subject, examples: Sequence[Any], target: Target, method: str, quadrature: Quadrature
) -> list[Explanation]:
    """Explains examples that a subject has read, or that come from earlier explanations."""
    listed, targets, _ = paired_with_targets(
        list(examples), False, target, subject.task_for(examples)
    )
    return _explain(subject, listed, targets, method, quadrature)


def _explain(
    subject: Subject, examples: list[Any], targets: np.ndarray, method: str, quadrature: Quadrature
) -> list[Explanation]:
    if method not in GATE_METHODS:
        check_choice("method", method, subject.methods_for(examples))
    request = Request(method, subject.task_for(examples), targets, quadrature)
    found = dict(subject.explain(examples, request))
    return [found[position] for position in range(len(examples))]
