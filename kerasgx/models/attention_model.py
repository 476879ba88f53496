"""A wrapper that returns a text model's attention together with its predictions."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.layers.checks import MAX_DENSE_VALUES
from kerasgx.models.text import TextModel
from kerasgx.tracing import Traced


class AttentionModel(keras.Model):
    """Gives a text model's predictions and its attention in one pass.

    For `B` texts of at most `T` tokens it gives the predictions, the attention layer's output
    `(B, T, F)`, and the scores `(B, T, T)`, whose row i is what token i attends to. Padding, and
    tokens in different pieces of a long text, get zeros.
    """

    def __init__(self, model: TextModel) -> None:
        super().__init__()
        self.model = model
        self.built = True
        self._traced = Traced(self.call, model.encoder.raw_spec)

    def call(self, batch: Tensors) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        model, encoded = self.model, self.model.encoder(batch)
        outputs, attended, scores, windows = model.network.inside(encoded)
        outputs = model.calibration([outputs, *model.encoder.side_outputs(encoded)])
        return model.task.predictions(outputs), windows.join(attended), windows.join_pairs(scores)

    def predict(self, x: Iterable[str], *, verbose: int = 0) -> tuple[np.ndarray, ...]:
        """Returns the predictions, and the attention layer's output and scores, for raw texts."""
        graphs = self.model.schema.read(x)
        count, length = len(graphs), max([1, *map(len, graphs)])
        if count * length**2 > MAX_DENSE_VALUES:
            raise ValueError(
                f"The scores of {count:,} texts of up to {length:,} tokens would be more than "
                f"{MAX_DENSE_VALUES:,} values. Pass fewer or shorter texts."
            )
        specs = self._traced.graph.structured_outputs
        predictions = np.zeros((count, specs[0].shape[1]), specs[0].dtype.as_numpy_dtype)
        attended = np.zeros((count, length, specs[1].shape[2]), np.float32)
        scores = np.zeros((count, length, length), np.float32)
        for positions, batch in self.model.schema.batches(graphs):
            for whole, part in zip(
                (predictions, attended, scores), self._traced(batch), strict=True
            ):
                corner: Any = (positions, *map(slice, part.shape[1:]))
                whole[corner] = part
        return self.model.task.shaped(predictions), attended, scores
