"""`gx.attention_maps`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx import drawing
from kerasgx.attribution.any_model.model_inputs import ArrayStructure, ModelInputs
from kerasgx.attribution.explaining import subject_of
from kerasgx.attribution.results.maps import AttentionMaps
from kerasgx.attribution.subjects.hub_subject import HubSubject, is_hub_classifier
from kerasgx.attribution.subjects.row_subject import attention_matrices
from kerasgx.attribution.subjects.subject import ZooModel
from kerasgx.attribution.taps import layers_in, recorded_attention
from kerasgx.layers import SeqSelfAttention

MAX_TOKENS = 5_000


def attention_maps(
    model: keras.Model, example: str | ArrayStructure, tokens: Sequence[str] | None = None
) -> AttentionMaps:
    """The attention scores of every layer and head, for one example.

    Args:
        model: A text model from `gx.models`, a KerasHub BERT or DistilBERT classifier, or any Keras
            model with `MultiHeadAttention` or `SeqSelfAttention` layers.
        example: For the first two a text. For any other model its inputs, as a batch of one.
        tokens: For any other model: labels for the positions.

    Returns:
        The maps, which can be drawn.

    Raises:
        ValueError: If the model has no such attention, or a text has more than 5,000 tokens.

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

    inputs = ModelInputs.read(model, example, "example")
    if len(inputs) != 1:
        raise ValueError(f"`example` must be a batch of one. Received: {len(inputs)} rows")
    layers = layers_in(model, (keras.layers.MultiHeadAttention, SeqSelfAttention))
    with recorded_attention(layers) as calls:
        model(inputs.pack([tf.constant(array) for array in inputs.arrays]), training=False)
    if not calls or any(scores.shape.rank > 4 for _, scores in calls):
        raise ValueError("`model` must run MultiHeadAttention or SeqSelfAttention on a sequence.")
    maps = [np.reshape(scores, (-1, *scores.shape[-2:])) for _, scores in calls]
    length = maps[0].shape[-1]
    drawing.check_count("tokens", length if tokens is None else len(tokens), length, "positions")
    return AttentionMaps(list(map(str, range(length) if tokens is None else tokens)), maps)


def _of_text_model(model: Any, text: object) -> AttentionMaps:
    if not (model.network.attention_methods and hasattr(model.network, "attention_links")):
        raise ValueError("This model has no attention between the tokens of a text.")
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
