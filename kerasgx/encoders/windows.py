"""Long texts as several rows of a batch."""

import tensorflow as tf

from kerasgx.layers.operations.neighbours import Tensor


class Windows:
    """Cuts each text into the fewest windows of at most `size` tokens, of near-equal length.

    Args:
        real: `(B, T)`, true for a text's tokens and false for the padding after them.
    """

    def __init__(self, real: Tensor, size: int) -> None:
        self._shape = tf.unstack(tf.shape(real))
        lengths = tf.reduce_sum(tf.cast(real, "int32"), axis=1)
        counts = tf.maximum(-(-lengths // size), 1)
        self.texts = tf.repeat(tf.range(self._shape[0]), counts)
        """The text that each window belongs to."""
        ranks = tf.range(tf.size(self.texts)) - tf.gather(tf.cumsum(counts, 0, True), self.texts)
        length, count = tf.gather(lengths, self.texts), tf.gather(counts, self.texts)
        size, spare = length // count, length % count
        starts, ends = (rank * size + tf.minimum(rank, spare) for rank in (ranks, ranks + 1))
        positions = starts[:, None] + tf.range(tf.maximum(tf.reduce_max(ends - starts), 1))
        self.real = positions < ends[:, None]
        self.positions = tf.where(self.real, positions, 0)
        """`(windows, length)`: where in its text each token stands."""
        self._flat = self.texts[:, None] * self._shape[1] + self.positions
        self._shares = tf.cast(ends - starts, "float32") / tf.cast(tf.maximum(length, 1), "float32")

    def cut(self, x: Tensor) -> Tensor:
        """Cuts `(B, T, F)` into `(windows, length, F)`. Where `real` is false, it means nothing."""
        return tf.gather(tf.reshape(x, (-1, x.shape[-1])), self._flat)

    def join(self, windows: Tensor) -> Tensor:
        """Joins `(windows, length, F)` back into `(B, T, F)`, with zeros for padding."""
        rows = tf.where(self.real, self._flat, -1)
        joined = tf.math.unsorted_segment_sum(windows, rows, self._shape[0] * self._shape[1])
        return tf.reshape(joined, (*self._shape, windows.shape[-1]))

    def join_pairs(self, scores: Tensor) -> Tensor:
        """Joins `(windows, length, length)` into `(B, T, T)`, with zeros between two windows."""
        batch, length = (tf.cast(size, "int64") for size in self._shape)
        flat, positions = tf.cast(self._flat, "int64"), tf.cast(self.positions, "int64")
        cells = flat[:, :, None] * length + positions[:, None]
        cells = tf.where(self.real[:, :, None] & self.real[:, None], cells, -1)
        joined = tf.math.unsorted_segment_sum(scores, cells, batch * length * length)
        return tf.reshape(joined, (batch, length, length))

    def mean(self, per_window: Tensor) -> Tensor:
        """Averages `(windows, F)` into `(B, F)`, with each window weighted by its length."""
        weighted = per_window * tf.cast(self._shares, per_window.dtype)[:, None]
        return tf.math.unsorted_segment_sum(weighted, self.texts, self._shape[0])
