"""`gx.explain`."""

import weakref
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import keras

from kerasgx import cluster
from kerasgx.attribution.integral.quadrature import Quadrature
from kerasgx.attribution.results.explanation import PREDICTED, Explanation, class_indices
from kerasgx.attribution.subjects.graph_subject import GraphModel, GraphSubject
from kerasgx.attribution.subjects.hub_subject import HubSubject, is_hub_classifier
from kerasgx.attribution.subjects.methods import Request
from kerasgx.attribution.subjects.row_subject import RowModel, RowSubject
from kerasgx.attribution.subjects.subject import Subject
from kerasgx.layers.checks import check_choice

_SUBJECTS: weakref.WeakKeyDictionary[Any, Subject] = weakref.WeakKeyDictionary()


def new_subject(model: Any) -> Subject:
    if isinstance(model, RowModel):
        return RowSubject(weakref.proxy(model))
    if isinstance(model, GraphModel):
        return GraphSubject(weakref.proxy(model))
    if is_hub_classifier(model):
        return HubSubject(weakref.proxy(model))
    raise TypeError(
        "`model` must be a model from `gx.models`, or a KerasHub BERT or DistilBERT classifier "
        "with its preprocessor; `gx.integrated_gradients` takes any Keras model. "
        f"Received: {type(model).__name__}"
    )


def subject_of(model: Any) -> Subject:
    if not isinstance(model, keras.Model) or model not in _SUBJECTS:
        _SUBJECTS[model] = new_subject(model)
    return _SUBJECTS[model]


def explain(
    model: Any,
    inputs: Any,
    target: Any = None,
    *,
    method: str = "integrated_gradients",
    node: Any = None,
    client: Any = None,
    **options: Any,
) -> Any:
    """Why the model answers as it does: an `Explanation` for one example, a list for several.

    Args:
        model: One from `gx.models`, or a KerasHub BERT or DistilBERT classifier.
        inputs: What its `predict` takes, or one text, row or graph.
        target: One of `model.class_names`, or a list with one an example. By default the predicted
            class.
        method: `"integrated_gradients"`, whose scores add up to the change in the target's
            log-odds; `"occlusion"`, `"gradient_x_input"`, `"attention"`, `"attention_output"`
            (`TextAttentionClassifier` only) or `"random"`.
        node: For a `NodeClassifier`: a node or a list, by id if the graph has ids.
        client: A Dask client, whose workers explain texts or rows.
        **options: `tolerance`, `steps`, `max_steps` and `chunk_size`, as for
            `integrated_gradients`.
    """
    subject = subject_of(model)
    examples, single = subject.examples(inputs, node)
    if client is None:
        explanations = explain_examples(subject, examples, target, method, Quadrature(**options))
    elif isinstance(subject, RowSubject):
        pairs = list(
            zip(examples, class_indices(target, subject.class_names, len(examples)), strict=True)
        )
        work = partial(_explain_pairs, method=method, quadrature=Quadrature(**options))
        explanations = list(chain(*cluster.with_model(client, model, work, pairs)))
    else:
        raise ValueError("A cluster is for the text and table models.")
    return explanations[0] if single else explanations


def _explain_pairs(model: Any, pairs: list[tuple[Any, int]], **how: Any) -> list[Explanation]:
    targets = [None if index == PREDICTED else model.class_names[index] for _, index in pairs]
    return explain_examples(subject_of(model), [example for example, _ in pairs], targets, **how)


def explain_examples(
    subject: Subject, examples: Sequence[Any], target: Any, method: str, quadrature: Quadrature
) -> list[Explanation]:
    check_choice("method", method, subject.methods)
    targets = class_indices(target, subject.class_names, len(examples))
    found = dict(
        subject.explain(examples, Request(method, subject.class_names, targets, quadrature))
    )
    return [found[position] for position in range(len(examples))]
