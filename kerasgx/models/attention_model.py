from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.layers.checks import MAX_DENSE_VALUES
from kerasgx.layers.neighbours import Tensor
from kerasgx.tracing import Traced

if TYPE_CHECKING:
    from kerasgx.models.text_attention_classifier import TextAttentionClassifier


class AttentionModel(keras.Model):
    """A `TextAttentionClassifier` with its attention laid open, in one pass.

    For `B` texts of at most `T` tokens it gives the probabilities, the attention layer's output
    `(B, T, F)`, and the scores `(B, T, T)`, whose row i is what token i attends to. Padding, and
    tokens in different pieces of a long text, get zeros.
    """

    def __init__(self, classifier: TextAttentionClassifier) -> None:
        super().__init__()
        self.classifier = classifier
        self.built = True
        self._traced = Traced(self.call, classifier.batch_spec)

    def call(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        logits, attended, scores, windows = self.classifier.forward(self.classifier.embed(batch))
        return tf.nn.softmax(logits), windows.join(attended), windows.join_pairs(scores)

    def predict(self, x: Iterable[str], *, verbose: Any = 0) -> tuple[np.ndarray, ...]:
        """The three outputs for raw texts."""
        graphs = self.classifier.read(x)
        count, length = len(graphs), max([1, *map(len, graphs)])
        if count * length**2 > MAX_DENSE_VALUES:
            raise ValueError(
                f"The scores of {count:,} texts of up to {length:,} tokens would be more than "
                f"{MAX_DENSE_VALUES:,} values. Pass fewer or shorter texts."
            )
        specs = self._traced.graph.structured_outputs
        shapes = [specs[0].shape[1:], (length, specs[1].shape[2]), (length, length)]
        outputs = tuple(np.zeros((count, *shape), np.float32) for shape in shapes)
        for positions, batch in self.classifier.batches(graphs):
            for whole, part in zip(outputs, self._traced(batch), strict=True):
                corner: Any = (positions, *map(slice, part.shape[1:]))
                whole[corner] = part
        return outputs
