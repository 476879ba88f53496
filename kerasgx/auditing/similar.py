"""`gx.with_similar`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.model_call import predicted
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, ModelInputs
from kerasgx.attribution.results.explanation import Explanation, Similar
from kerasgx.attribution.results.graph_explanation import GraphExplanation
from kerasgx.attribution.subjects.own.row_batch import RowBatch
from kerasgx.attribution.taps import layers_in, recorded
from kerasgx.auditing import vectors
from kerasgx.files.cells import as_cell
from kerasgx.graphs.batching import in_batches
from kerasgx.graphs.link_schema import one_graph
from kerasgx.graphs.links import Pairs, distinct_links
from kerasgx.inputs import Inputs
from kerasgx.kinds import part
from kerasgx.layers.checks import check_count
from kerasgx.models import Model
from kerasgx.tasks.labels import Labels, as_list, is_several
from kerasgx.text.languages import guess_language
from kerasgx.wording import say

_CHARACTERS_SHOWN, _ROWS_AT_ONCE = 200, 64

type Spaces = tuple[Any, Any, Callable[[np.ndarray], list[str]]]
"""The vectors of the known examples and of the explained, and some known ones in short."""


def with_similar(
    model: keras.Model,
    explanations: Explanation | Sequence[Explanation],
    inputs: Inputs | ArrayStructure,
    labels: Labels | None = None,
    *,
    top: int = 3,
    titles: Sequence[str] | None = None,
) -> Explanation | list[Explanation]:
    """Adds to explanations the training examples that are most like theirs.

    Texts are compared by their n-grams, rows by their standardised columns, molecules by their
    substructures, nodes with their neighbours, and the examples of your own model by what its last
    `Dense` layer takes.

    Args:
        model: The one that was explained.
        explanations: One from `gx.explain`, or a list.
        inputs, labels: The training examples, as for `fit`. For links, the graph.
        top: How many to find for each.
        titles: What to call each training example. By default it has its position.

    Returns:
        Copies that have `similar`, and show it in `to_html` and `to_dict`.

    Raises:
        ValueError: If there is no training example, or for a graph model of your own.

    Example:
        >>> why = gx.explain(wine_model, wine_table.iloc[5])
        >>> closest = gx.with_similar(wine_model, why, wine_table, wine_labels).similar[0]
        >>> closest.row, closest.label
        (5, 'cultivar 0')
    """
    check_count("top", top)
    whys = [explanations] if isinstance(explanations, Explanation) else list(explanations)
    if not whys:
        return []
    if isinstance(model, Model):
        feed, known, asked = _of_zoo(model, whys, inputs)
        shown, held = feed.in_short, feed.own_labels() or []
        if labels is None and any(label is not None for label in held):
            labels = held
    else:
        known, asked, shown = _of_own(model, whys, inputs)
    listed = None if labels is None else as_list(labels, known.shape[0])
    # A node without a label taught the model nothing.
    rows = np.array([i for i in range(known.shape[0]) if listed is None or listed[i] is not None])
    if not len(rows):
        raise ValueError("`inputs` must hold at least one training example. Received: none")

    distances, places = vectors.nearest(known[rows], asked, top)
    wanted = np.unique(rows[places])
    texts = dict(zip(wanted.tolist(), shown(wanted), strict=True))

    def similar(row: int, distance: float) -> Similar:
        label = None if listed is None else _label_in_words(listed[row])
        title = say(t"Row {row}") if titles is None else titles[row]
        text = " ".join(texts[row].split())
        short = text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}…"
        return Similar(row, title, distance, label, short)

    found = [
        replace(why, similar=tuple(map(similar, rows[own].tolist(), far.tolist(), strict=True)))
        for why, own, far in zip(whys, places, distances, strict=True)
    ]
    return found[0] if isinstance(explanations, Explanation) else found


def _label_in_words(label: Any) -> str:
    return ", ".join(map(as_cell, label)) if is_several(label) else as_cell(label)


def _of_zoo(model: Any, whys: list[Any], inputs: Any) -> tuple[Any, Any, Any]:
    """The feed of the known examples, their vectors, and the vectors of the explained ones."""
    examples, rows = [why.example for why in whys], np.arange(len(whys))
    if isinstance(whys[0], GraphExplanation):
        graphs, focuses = zip(*examples, strict=True)
        examples = list(graphs)
        if whys[0].pair is not None:
            graph = model.schema.graph(one_graph(inputs))
            inputs = Pairs(graph, distinct_links(graph.edges, graph, model.schema.is_item(graph)))
            examples = Pairs(graphs[0], np.array(focuses))  # type: ignore[assignment]
        elif whys[0].node is not None:
            examples = list(dict.fromkeys(graphs))
            sizes = np.cumsum([0, *(graph.num_nodes for graph in examples)])
            rows = sizes[list(map(examples.index, graphs))] + focuses
    known = model.feed(inputs)
    both = part(model.schema.kind, "vectors")(model, known, model.feed(examples))
    return known, both[: len(known)], both[len(known) + rows]


def _of_own(model: keras.Model, whys: list[Any], inputs: Any) -> Spaces:
    if isinstance(whys[0], GraphExplanation):
        raise ValueError("For a graph model of your own, its rows are not examples to compare.")
    if not isinstance(getattr(whys[0].source, "batch", None), RowBatch):
        texts = list(map(str, inputs))
        both = vectors.of_strings([*texts, *(why.text for why in whys)], guess_language(texts))
        return both[: len(texts)], both[len(texts) :], lambda rows: [texts[row] for row in rows]
    known = ModelInputs.read(model, inputs)
    sources = (why.source for why in whys)
    asked = [_last_features(model, batch.inputs.of_rows([row])) for batch, row in sources]
    words = next((x for x in known.arrays if x.dtype == object), None)

    def in_short(rows: np.ndarray) -> list[str]:
        return ["" if words is None else " ".join(map(as_cell, np.ravel(words[x]))) for x in rows]

    return _last_features(model, known), np.vstack(asked), in_short


def _last_features(model: keras.Model, inputs: ModelInputs) -> np.ndarray:
    """What the last `Dense` layer takes or, if there is none, what the model gives."""
    found = []
    for rows in in_batches(np.arange(len(inputs)), _ROWS_AT_ONCE):
        with recorded(layers_in(model, keras.layers.Dense)) as calls:
            outputs = predicted(
                model, inputs.for_model([tf.constant(x[rows]) for x in inputs.arrays])
            )
        values = np.asarray(calls[-1].given if calls else keras.tree.flatten(outputs)[0], float)
        # The mean over any positions, of which two examples may have different numbers.
        found.append(values.reshape(len(rows), -1, values.shape[-1]).mean(axis=1))
    return np.vstack(found)
