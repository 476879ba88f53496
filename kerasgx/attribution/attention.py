"""`gx.attention_maps`: the attention scores of every layer and head, for one example."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx import drawing
from kerasgx.attribution.any_model.model_call import predicted
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, ModelInputs
from kerasgx.attribution.any_model.tracer.layer_taps import splits_texts
from kerasgx.attribution.any_model.tracer.words import words_in
from kerasgx.attribution.explaining import subject_of
from kerasgx.attribution.results.maps import AttentionMaps
from kerasgx.attribution.subjects.hub_subject import HubSubject, is_hub_classifier
from kerasgx.attribution.subjects.own.graph_batch import as_edge_scores
from kerasgx.attribution.subjects.own.parts import PADDING
from kerasgx.attribution.subjects.row_subject import attention_matrices
from kerasgx.attribution.subjects.subject import ZooModel
from kerasgx.attribution.taps import (
    SEQUENCE_ATTENTION,
    Call,
    layers_in,
    recorded,
    recorded_attention,
)
from kerasgx.layers import GraphAttention
from kerasgx.layers.internals import text_rules

MAX_TOKENS = 5_000


def attention_maps(
    model: keras.Model, example: str | ArrayStructure, tokens: Sequence[str] | None = None
) -> AttentionMaps:
    """The attention scores of every layer and head, for one example.

    Args:
        model: A text attention or text graph model, a KerasHub BERT or DistilBERT classifier, or
            any model with `MultiHeadAttention`, `SeqSelfAttention` or `GraphAttention` layers.
        example: For the first two a text. For any other model its inputs, for one example.
        tokens: For any other model: labels for the positions. By default they are the words that
            it splits a text into, the ids that it embeds, or else numbers.

    Returns:
        The maps, which can be drawn.

    Raises:
        ValueError: If the model has no such attention, or there are over 5,000 tokens or nodes.

    Example:
        >>> model = gx.models.TextAttentionClassifier.from_data(["good", "bad"], [1, 0])
        >>> maps = gx.attention_maps(model, "a good film")
        >>> maps.tokens, maps.layers[0].shape
        (['a', 'good', 'film'], (1, 3, 3))
    """
    if isinstance(model, ZooModel):
        return _of_text_model(model, example)
    if is_hub_classifier(model) and isinstance(example, str):
        subject = subject_of(model)
        assert isinstance(subject, HubSubject)
        return AttentionMaps(*subject.attention(example))

    return _of_own_model(model, example, tokens)


def _of_own_model(model: keras.Model, example: Any, tokens: Sequence[str] | None) -> AttentionMaps:
    of_graphs = layers_in(model, GraphAttention)
    inputs = ModelInputs.read(model, example, "example", allow_single=True, by_rows=not of_graphs)
    readers = [*filter(splits_texts, layers_in(model)), *layers_in(model, keras.layers.Embedding)]
    with (
        recorded_attention([*layers_in(model, SEQUENCE_ATTENTION), *of_graphs]) as calls,
        recorded(of_graphs, "prepare") as graphs,
        recorded(readers) as read,
    ):
        predicted(model, inputs.for_model([tf.constant(array) for array in inputs.arrays]))
    if len(inputs) != 1 and not (graphs and graphs[0].given.ndim == 2):
        raise ValueError(f"`example` must be a batch of one. Received: {len(inputs)} rows")
    if not calls or any(tf.is_tensor(scores) and scores.ndim > 4 for _, scores in calls):
        raise ValueError(
            "`model` must run MultiHeadAttention or SeqSelfAttention on a sequence, or "
            "GraphAttention."
        )
    sizes = iter(call.given.shape[-2] for call in graphs)
    maps = [
        _as_matrices(scores, next(sizes) if isinstance(layer, GraphAttention) else None)
        for layer, scores in calls
    ]
    length = maps[0].shape[-1]
    if tokens is not None:
        drawing.check_count("tokens", len(tokens), length, "positions")
        return AttentionMaps(list(map(str, tokens)), maps)
    words = _words_or_ids(read, length)
    # Padding that nothing attends to would only fill the picture.
    if all(x.shape[1:] == (length, length) and not x[..., len(words) :].any() for x in maps):
        return AttentionMaps(words, [x[:, : len(words), : len(words)] for x in maps])
    return AttentionMaps(words + [PADDING] * (length - len(words)), maps)


def _as_matrices(scores: Any, num_nodes: int | None) -> np.ndarray:
    """One layer's scores as `(heads, queries, keys)`. Only a graph layer has `num_nodes`."""
    if num_nodes is None:
        return np.reshape(scores, (-1, *scores.shape[-2:]))
    if num_nodes > MAX_TOKENS:
        raise ValueError(f"A map may have {MAX_TOKENS:,} nodes. Received: {num_nodes:,}")
    edges, by_head = as_edge_scores(scores)
    matrices = np.zeros((by_head.shape[1], num_nodes, num_nodes), np.float32)
    # Parallel edges share an entry.
    np.add.at(matrices.transpose(1, 2, 0), (edges[:, 1], edges[:, 0]), by_head)
    return matrices


def _words_or_ids(calls: list[Call], length: int) -> list[str]:
    """What the model split or embedded to get a sequence of this length, or else the positions."""
    for call in calls:
        if splits_texts(call.layer):
            if call.result.shape[-1] == length and not text_rules(call.layer)[2]:
                words = words_in(call.layer, call.given).values.numpy()[:length]
                return [word.decode(errors="replace") for word in words]
        elif np.size(call.given) == length:
            ids = np.ravel(call.given).astype(int)
            if not np.array_equal(ids, np.arange(length)):
                return list(map(str, ids))
    return list(map(str, range(length)))


def _of_text_model(model: Any, text: object) -> AttentionMaps:
    if not (model.network.attention_methods and hasattr(model.network, "attention_links")):
        raise ValueError(
            "This model shows no attention between the tokens of a text. `TextAttentionClassifier` "
            "and `TextGraphClassifier` do, also with an `encoder`."
        )
    if not isinstance(text, str):
        raise TypeError(f"`example` must be one text. Received: {type(text)}")
    [graph] = model.schema.read(text)
    if len(graph) > MAX_TOKENS:
        raise ValueError(
            f"A map may have {MAX_TOKENS:,} tokens. Received: a text of {len(graph):,}"
        )
    [(_, batch)] = model.schema.batches([graph])
    encoded = model.encoder({name: tf.constant(array) for name, array in batch.items()})
    [maps] = attention_matrices(model, encoded).numpy()
    return AttentionMaps(graph.tokens, list(maps[..., : len(graph), : len(graph)]))
