"""A text's words as features."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.encoders.ngram_scores import NgramScores
from kerasgx.encoders.reader import Reader, ReaderSettings
from kerasgx.encoders.string_ids import StringIds
from kerasgx.encoders.texts import TextEncoder
from kerasgx.encoders.token_embedding import TokenEmbedding
from kerasgx.pretrained.precision import training_precision
from kerasgx.text.schema import TextSchema
from kerasgx.tracing import Traced

# At this length the transformer's states outweigh the word vectors, which know no context.
_STATE_LENGTH = 4.0


class TokenEncoder(TextEncoder):
    """Gives each token `units` features, and passes on a text's edges and their relations' ids.

    With the settings of a `reader`, each word's state in that frozen transformer is among its
    features. A batch may bring those `states`, so that they are not found anew in every epoch.
    """

    def __init__(
        self,
        schema: TextSchema,
        units: int,
        word_dropout: float,
        ngrams: NgramScores | None = None,
        reader: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, ngrams, **kwargs)
        policy = {"dtype": self.dtype_policy}
        self.embedding = TokenEmbedding(schema.vocabulary, units, **policy)
        self.drop_words = keras.layers.Dropout(word_dropout, (None, None, 1), **policy)
        self.relation_ids = StringIds(schema.vocabulary.relations if schema.uses_relations else ())
        self.reader = None if reader is None else Reader(ReaderSettings(**reader), **policy)
        if self.reader is not None:
            self.reader.trainable, width = False, self.reader.width
            self.centre = self.add_weight(
                (width,), "zeros", "float32", trainable=False, autocast=False
            )
            self.projection = keras.layers.Dense(units, use_bias=False, **policy)
            self.projection.build((None, width))
            self.find_states = Traced(self._states, self.raw_spec)
            self.find_training_states = Traced(
                lambda batch: self._states(batch, training_precision()), self.raw_spec
            )

    def adapt(self, states: np.ndarray) -> None:
        """Learns the mean of some words' states, which says nothing about any one of them."""
        if len(states):
            self.centre.assign(states.mean(axis=0))

    def _states(self, batch: Tensors, precision: str | None = None) -> tf.Tensor:
        assert self.reader is not None
        return self.reader.word_states(super().call(batch, training=True), precision)

    def _projected(self, states: tf.Tensor) -> tf.Tensor:
        # Padding has no state, and neither has white space that the tokenizer passes over.
        has_state = tf.reduce_any(tf.not_equal(states, 0), -1, keepdims=True)
        centred = _STATE_LENGTH * tf.math.l2_normalize(states - self.centre.value, -1)
        return self.projection(tf.where(has_state, centred, 0.0))

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        encoded, features = super().call(batch, training), self.embedding(batch["words"])
        if self.reader is not None:
            encoded["embedded"] = features
            features += self._projected(
                batch["states"] if "states" in batch else self._states(batch)
            )
        encoded["features"] = self.drop_words(features, training=training)
        if "edges" in batch:
            encoded["edges"] = batch["edges"]
        if "relations" in batch:
            encoded["relations"] = self.relation_ids(batch["relations"])
        return encoded

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        encoded, features = super().gated(encoded, gates), encoded["features"]
        if self.reader is not None:
            features = encoded["embedded"] + self._projected(self.reader.word_states(encoded))
        return encoded | {"features": features * tf.cast(gates, features.dtype)[..., None]}
