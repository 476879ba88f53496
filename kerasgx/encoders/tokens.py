"""A text's words as features."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.encoders.encoder import RowEncoder, Tensors
from kerasgx.encoders.ngram_scores import NgramScores
from kerasgx.encoders.string_ids import StringIds
from kerasgx.encoders.token_embedding import TokenEmbedding
from kerasgx.text.schema import TextSchema

_SPECS = {
    "words": tf.TensorSpec((None, None), "string"),
    "edges": tf.TensorSpec((None, None, 2), "int32"),
    "relations": tf.TensorSpec((None, None), "string"),
}


class TokenEncoder(RowEncoder):
    """Gives each token `units` features, and passes on a text's edges and their relations' ids.

    With `ngrams`, it also gives each token's share of that linear model's outputs.
    """

    def __init__(
        self,
        schema: TextSchema,
        units: int,
        word_dropout: float,
        ngrams: NgramScores | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema = schema
        self.embedding = TokenEmbedding(schema.vocabulary, units, dtype=self.dtype_policy)
        self.drop_words = keras.layers.Dropout(
            word_dropout, (None, None, 1), dtype=self.dtype_policy
        )
        self.relation_ids = StringIds(schema.vocabulary.relations if schema.uses_relations else ())
        self.ngrams = ngrams
        self.built = True

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        return {name: _SPECS[name] for name in self.schema.fields}

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        words = batch["words"]
        encoded = {
            "features": self.drop_words(self.embedding(words), training=training),
            "real": tf.not_equal(words, ""),
        }
        if "edges" in batch:
            encoded["edges"] = batch["edges"]
        if "relations" in batch:
            encoded["relations"] = self.relation_ids(batch["relations"])
        # The network is trained by itself.
        if self.ngrams is not None and not training:
            encoded["ngram_scores"] = self.ngrams(words)
        return encoded

    def linear_outputs(self, encoded: Tensors) -> list[tf.Tensor]:
        if self.ngrams is None:
            return []
        return [ops.sum(encoded["ngram_scores"], axis=1) + self.ngrams.bias]

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        return encoded | {
            name: encoded[name] * tf.cast(gates, encoded[name].dtype)[..., None]
            for name in ("features", "ngram_scores")
            if name in encoded
        }
