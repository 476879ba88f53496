"""What every encoder can do."""

from typing import Any

import keras
import tensorflow as tf

from kerasgx.encoders.ngram_scores import NgramScores

Tensors = dict[str, tf.Tensor]


class Encoder(keras.layers.Layer):
    """Takes one of a feed's batches, and gives what the model's network takes."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.ngrams: NgramScores | None = None
        """A linear model that answers beside the network, and is solved rather than trained."""

    @property
    def num_side_parts(self) -> int:
        """How many models answer beside the network."""
        return 0 if self.ngrams is None else 1

    def side_outputs(self, encoded: Any) -> list[tf.Tensor]:
        """Gives the raw outputs of each model that answers beside the network."""
        return []


class RowEncoder(Encoder):
    """An encoder of examples that are a row of tokens or columns, each with a gate.

    It gives named tensors, among them `features`, and `real`, which is true where a gate stands
    for something.
    """

    @property
    def raw_spec(self) -> dict[str, tf.TensorSpec]:
        """The arrays that the schema's `batches` gives."""
        raise NotImplementedError

    def encode_raw(self, arrays: Tensors) -> Tensors:
        """Encodes one of the schema's `batches`."""
        return self(arrays)

    def gated(self, encoded: Tensors, gates: tf.Tensor) -> Tensors:
        """Scales each token or column of `encoded` by its gate: 1 keeps it, and 0 removes it."""
        raise NotImplementedError
