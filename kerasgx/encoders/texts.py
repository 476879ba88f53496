"""What the encoders of texts share: pieces for a transformer, and n-grams."""

from typing import Any

import tensorflow as tf

from kerasgx.encoders.encoder import RowEncoder, Tensors
from kerasgx.encoders.ngram_scores import NgramScores
from kerasgx.text.schema import TextSchema

_SPECS = {
    "words": ((None,), "string"),
    "edges": ((None, 2), "int32"),
    "relations": ((None,), "string"),
    "pieces": ((None,), "int32"),
    "piece_words": ((None, 2), "int32"),
}


class TextEncoder(RowEncoder):
    """Passes on a text's pieces. With `ngrams`, it gives each word's share of their outputs too.

    Args:
        num_columns: How many texts an example has, if they are the columns of a table. Every
            tensor then has an axis for them, after the examples'.
    """

    def __init__(
        self,
        schema: TextSchema,
        ngrams: NgramScores | None = None,
        num_columns: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.schema, self.ngrams, self.num_columns = schema, ngrams, num_columns
        self.built = True

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        rows = (None,) if self.num_columns is None else (None, self.num_columns)
        specs = {name: _SPECS[name] for name in self.schema.fields}
        return {name: tf.TensorSpec((*rows, *own), dtype) for name, (own, dtype) in specs.items()}

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        encoded: Tensors = {
            name: batch[name] for name in ("pieces", "piece_words") if name in batch
        }
        encoded["real"] = tf.not_equal(batch["words"], "")
        # The network is trained without the n-grams, which are solved apart from it.
        if self.ngrams is not None and not training:
            encoded["ngram_scores"] = self.ngrams(batch["words"])
        return encoded

    def side_outputs(self, encoded: Tensors) -> list[tf.Tensor]:
        if self.ngrams is None:
            return []
        scores = encoded["ngram_scores"]
        return [tf.reduce_sum(scores, range(1, scores.shape.rank - 1)) + self.ngrams.bias]

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        if self.ngrams is None:
            return encoded | {"gates": gates}
        return encoded | {
            "gates": gates,
            "ngram_scores": encoded["ngram_scores"] * gates[..., None],
        }
