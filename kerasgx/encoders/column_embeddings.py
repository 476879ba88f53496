"""A learned vector for each number and category of a row (after Gorishniy et al., 2022)."""

import keras
import numpy as np
import tensorflow as tf

from kerasgx.encoders.columns import ColumnEncoder
from kerasgx.encoders.encoder import Tensors
from kerasgx.graphs.batching import in_batches
from kerasgx.tables.features import Features, spread_of

_FEWEST_ROWS_NEEDED, _MOST_ROWS_NEEDED = 10, 200


def find_knots(values: np.ndarray, pieces: int) -> np.ndarray:
    """Up to `pieces + 1` of the values, which cut them into pieces with about as many rows each.

    A very common value counts for no more than a quarter of a piece. Else a column that is mostly
    zeros would have no pieces left for its amounts.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= pieces + 1:
        return distinct
    totals = np.cumsum(np.minimum(counts, len(values) / (4 * pieces)))
    positions = np.searchsorted(totals, np.linspace(0, totals[-1], pieces + 1))
    return distinct[np.unique(np.minimum(positions, len(distinct) - 1))]


def find_trust(codes: np.ndarray, count: int, truth: np.ndarray) -> np.ndarray:
    """Finds, from 0 to 1, how much of each category's mean target is more than noise.

    It scales the category's vector, and so the pace at which that learns. Else a column of
    postcodes that tell nothing is memorised before the other columns have been learned.
    """
    known = ~np.isnan(codes)
    codes, truth = codes[known].astype(int) - 1, truth[known]
    sizes = np.bincount(codes, minlength=count)
    if not 1 < count < len(codes):
        return np.ones(count)
    truth = truth - truth.mean(axis=0)
    totals = np.array([np.bincount(codes, values, count) for values in truth.T])
    # An analysis of variance, in which the categories' effects are random.
    between = (totals**2 / np.maximum(sizes, 1)).sum()
    noise = ((truth**2).sum() - between) / (len(codes) - count)
    effect = (between - (count - 1) * noise) / (len(codes) - (sizes**2).sum() / len(codes) + 1e-9)
    # A column that tells nothing by itself may still matter together with another.
    needed = noise / effect if effect * _MOST_ROWS_NEEDED > noise else _MOST_ROWS_NEEDED
    return sizes / (sizes + max(needed, _FEWEST_ROWS_NEEDED))


class ColumnEmbeddings(ColumnEncoder):
    """Gives each signal a vector, which is 0 on average, and 0 for a missing or new value.

    A category looks its vector up. A number's is a straight line plus a curve, which is the sum of
    one ramp between each two knots.
    """

    def __init__(self, features: Features, size: int, pieces: int) -> None:
        super().__init__(features)
        self._size, self._pieces = size, pieces
        signals = features.signals
        is_coded = np.array([one.names is not None and not one.ordered for one in signals], bool)
        self._coded, self._measured = np.flatnonzero(is_coded), np.flatnonzero(~is_coded)
        counts = [len(signals[index].names or ()) for index in self._coded]
        self._offsets = np.cumsum([0, *counts], dtype=np.int32)
        count, rows = len(self._measured), int(self._offsets[-1]) + 1
        self.knots = self._add_statistic("knots", count, pieces + 1)
        self.moments = self._add_statistic("moments", 2, count, initializer="ones")
        self.ramp_means = self._add_statistic("ramp_means", count, pieces, dtype="float32")
        self.shares = self._add_statistic("shares", rows, 1, dtype="float32")
        self.trust = self._add_statistic("trust", rows, 1, dtype="float32")
        normal = keras.initializers.RandomNormal(stddev=size**-0.5)
        if count:
            self.lines = self.add_weight((count, size), normal, "float32", name="lines")
            self.ramps = self.add_weight((count, pieces, size), "zeros", "float32", name="ramps")
        if counts:
            self.vectors = self.add_weight((rows, size), normal, "float32", name="vectors")

    @property
    def owners(self) -> np.ndarray:
        columns = np.array([signal.column for signal in self.features.signals], np.int32)
        return np.repeat(columns[[*self._measured, *self._coded]], self._size)

    def adapt(self, signals: np.ndarray, truth: np.ndarray) -> None:
        super().adapt(signals, truth)
        knots, moments, ramp_means = (
            x.numpy() for x in (self.knots, self.moments, self.ramp_means)
        )
        for slot, index in enumerate(self._measured):
            values = signals[:, index][~np.isnan(signals[:, index])]
            values = values if len(values) else np.zeros(1)
            own = find_knots(values, self._pieces)
            knots[slot] = np.pad(own, (0, self._pieces + 1 - len(own)), "edge")
            is_flag = self.features.signals[index].part == "missing"
            moments[:, slot] = values.mean(), 1 if is_flag else spread_of(values)
            pieces, fractions = np.divmod(np.interp(values, own, np.arange(len(own))), 1)
            counts, within = (
                np.bincount(pieces.astype(int), weights, self._pieces + 1)
                for weights in (None, fractions)
            )
            ramp_means[slot] = ((len(values) - np.cumsum(counts) + within) / len(values))[:-1]
        self.knots.assign(knots)
        self.moments.assign(moments)
        self.ramp_means.assign(ramp_means)
        if len(self._coded):
            self._adapt_categories(signals, truth)

    def _adapt_categories(self, signals: np.ndarray, truth: np.ndarray) -> None:
        shares = self.mean.numpy()[np.isin(self.features.sources, self._coded)]
        self.shares.assign(np.append(0, shares)[:, None])
        columns = zip(signals[:, self._coded].T, np.diff(self._offsets), strict=True)
        trust = [find_trust(codes, count, truth) for codes, count in columns]
        self.trust.assign(np.concatenate([[0], *trust])[:, None])

    def _looked_up(self, arrays: Tensors) -> Tensors:
        return self._placed(self._signals(arrays))

    def _placed(self, signals: tf.Tensor) -> Tensors:
        """Where each number lies among its knots and on its line, and each category's row."""
        values, knots = tf.gather(signals, self._measured, axis=1), self.knots.value
        is_missing, positions = tf.math.is_nan(values), values
        distances = (values - self.moments[0]) / self.moments[1]
        if len(self._measured):
            within = tf.clip_by_value(tf.transpose(values), knots[:, :1], knots[:, -1:])
            piece = tf.clip_by_value(tf.searchsorted(knots, within) - 1, 0, self._pieces - 1)
            low, high = (tf.gather(knots, piece + end, batch_dims=1) for end in (0, 1))
            fraction = tf.math.divide_no_nan(within - low, high - low)
            positions = tf.transpose(tf.cast(piece, "float64") + fraction)
        codes = tf.gather(signals, self._coded, axis=1)
        rows = tf.where(tf.math.is_nan(codes), np.float64(0), codes + self._offsets[:-1])
        return {
            "positions": tf.where(is_missing, -1.0, tf.cast(positions, "float32")),
            "distances": tf.where(is_missing, 0.0, tf.cast(distances, "float32")),
            "rows": tf.cast(rows, "int32"),
        }

    def call(self, batch: Tensors, training: bool = False) -> Tensors:
        vectors = [self._of_numbers(batch)] if len(self._measured) else []
        if len(self._coded):
            vectors.append(self._of_categories(batch["rows"]))
        features = tf.reshape(tf.concat(vectors, axis=1), (-1, len(self.owners)))
        return super().call({"features": features})

    def _of_numbers(self, batch: Tensors) -> tf.Tensor:
        positions = batch["positions"][..., None]
        ramps = tf.clip_by_value(positions - np.arange(self._pieces, dtype=np.float32), 0, 1)
        curves = tf.einsum("bnp,npd->bnd", ramps - self.ramp_means.value, self.ramps.value)
        return tf.where(
            positions < 0, 0.0, curves + batch["distances"][..., None] * self.lines.value
        )

    def _of_categories(self, rows: tf.Tensor) -> tf.Tensor:
        vectors = self.vectors.value * self.trust.value
        weighted = tf.stop_gradient(vectors * self.shares.value)[1:]
        means = [tf.reduce_sum(own, 0) for own in tf.split(weighted, np.diff(self._offsets))]
        return tf.where(rows[..., None] > 0, tf.gather(vectors, rows) - means, 0.0)

    def as_matrix(self) -> np.ndarray:
        """Gives the matrix from plain features to vectors, taking each curve as a straight line."""
        features, means, scales = self.features, self.mean.numpy(), self.scale.numpy()
        low, high = means - scales, means + scales
        for index in np.flatnonzero(~features.is_measure):
            feature = features.all[index]
            high[index] = feature.code or 1
            is_one_hot = feature.code is not None and not feature.is_step
            low[index] = np.nan if is_one_hot else high[index] - 1

        def embedded(values: np.ndarray, some: np.ndarray) -> np.ndarray:
            signals = np.full((len(some), len(features.signals)), np.nan)
            signals[np.arange(len(some)), features.sources[some]] = values[some]
            return self(self._placed(tf.constant(signals)))["features"].numpy()

        parts = in_batches(np.arange(len(high)), 1024)
        changes = np.vstack([embedded(high, some) - embedded(low, some) for some in parts])
        return changes / np.where(features.is_measure, 2, 1)[:, None]
