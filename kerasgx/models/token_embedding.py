"""Node features for tokens."""

from typing import Any

import keras
import numpy as np
from keras import ops

from kerasgx.layers.neighbours import Tensor
from kerasgx.text.encoder import TextEncoder
from kerasgx.text.vocabulary import UNKNOWN

# Pretrained vectors of this length learn at about the pace of the embeddings beside them.
_VECTOR_LENGTH = 3.0


class TokenEmbedding(keras.layers.Layer):
    """A word's projected pretrained vector, plus learned embeddings of the word and its kanji.

    Padding, and words and kanji outside the vocabulary, have no learned part.
    """

    def __init__(self, encoder: TextEncoder, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        # Not zeros: no gradient passes a ReLU at zero, and a word may have nothing else.
        small = keras.initializers.RandomNormal(stddev=0.02)
        self.words = self.add_weight((len(encoder.words), units), small, name="words")
        self.kanji = self.add_weight((len(encoder.kanji), units), "zeros", name="kanji")
        self.has_vectors = encoder.vectors_shape[1] > 0
        if self.has_vectors:
            self.vectors = self.add_weight(
                encoder.vectors_shape, "zeros", trainable=False, autocast=False, name="vectors"
            )
            self.kernel = self.add_weight(
                (encoder.vectors_shape[1], units), "glorot_uniform", name="kernel"
            )

    def set_vectors(self, table: np.ndarray) -> None:
        """Takes pretrained vectors, centred and of equal length. Rows of zeros stay zeros."""
        if self.has_vectors:
            known = table.any(axis=1, keepdims=True)
            centred = np.where(known, table - table.mean(axis=0, where=known), 0)
            lengths = np.linalg.norm(centred, axis=1, keepdims=True)
            self.vectors.assign(_VECTOR_LENGTH * centred / np.maximum(lengths, 1e-12))

    def call(self, batch: dict[str, Tensor]) -> Tensor:
        def look_up(table: Tensor, ids: Tensor) -> Tensor:
            return ops.where((ids > UNKNOWN)[..., None], ops.take(table, ids, axis=0), 0)

        x = look_up(self.words, batch["words"]) + ops.sum(look_up(self.kanji, batch["kanji"]), -2)
        if self.has_vectors:
            vectors = ops.take(self.vectors, batch["vectors"], axis=0)
            x += ops.matmul(ops.cast(vectors, x.dtype), self.kernel)
        return x
