"""A pretrained transformer that reads texts of any length, with a gate for each word."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from kerasgx.chunks import ROWS_ARE_FEW, TOKENS_AT_ONCE, map_chunks
from kerasgx.encoders.encoder import Tensors
from kerasgx.encoders.windows import Windows
from kerasgx.layers.checks import check_count
from kerasgx.layers.transformer import Packing, Transformer
from kerasgx.pretrained.published import Published

_CLOSED = 1e-20
# A head that strongly prefers one word attends to it while its gate is barely open. Raising gates
# to this power spreads such changes along an explanation's path, which then needs fewer steps.
_SHARPNESS = 2.0


@dataclass(frozen=True)
class ReaderSettings:
    """What a saved model needs to make its `Reader` again."""

    name: str
    sizes: dict[str, Any]
    """The arguments of the `Transformer`."""
    window: int
    """The most tokens that the transformer sees at once, counting the two marks."""
    marks: Sequence[int]
    """The ids that open and close a window."""

    def __post_init__(self) -> None:
        check_count("window", self.window, minimum=3)

    @classmethod
    def of(cls, published: Published, window: int, num_layers: int | None = None) -> Self:
        """Makes the settings for a published model, or for its first `num_layers` layers."""
        sizes = published.sizes | ({"num_layers": num_layers} if num_layers else {})
        marks = list(published.subwords.frame())
        return cls(published.short_name, sizes, min(window, sizes["max_length"]), marks)


class _Rows(NamedTuple):
    """Windows as `(windows, tokens)`: a mark, some pieces, another mark, and padding."""

    ids: tf.Tensor
    is_piece: tf.Tensor
    gates: tf.Tensor
    """The gate of each piece. Marks and padding have 0."""

    @property
    def counts(self) -> tf.Tensor:
        """How many pieces each window has."""
        return tf.reduce_sum(tf.cast(self.is_piece, "int32"), axis=1)


_Summary = Callable[[tf.Tensor, Packing, _Rows], tf.Tensor]
"""A function that turns packed states into what is wanted of each window."""


class Reader(keras.layers.Layer):
    """Runs a transformer on texts of any length, by cutting each into windows that all count.

    Its methods take an encoder's `pieces` and `piece_words`, as `(B, P)` and `(B, P, 2)`, or with
    an axis of columns after B. In an explanation there are `gates` too, one a word.

    Closing a gate hides the word from attention, so that it changes no other word's state. With all
    gates closed, a text is read as the empty text is.
    """

    def __init__(self, settings: ReaderSettings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = settings.name
        self._window, self._marks = settings.window, tuple(settings.marks)
        self.transformer = Transformer(**settings.sizes, dtype=self.dtype_policy)
        self.width = self.transformer.width
        self.built = True

    def mean_states(self, encoded: Tensors, training: bool, precision: str | None) -> tf.Tensor:
        """`(texts, width)`: the mean state of each text's pieces and marks."""
        means, windows = self._read(encoded, _mean_state, (self.width,), training, precision)
        return tf.math.segment_mean(means, windows.texts)

    def first_states(
        self, encoded: Tensors, training: bool, precision: str | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The state of each window's opening mark, and the text of each window."""
        states, windows = self._read(encoded, _first_state, (self.width,), training, precision)
        return states, windows.texts

    def word_states(self, encoded: Tensors, precision: str | None = None) -> tf.Tensor:
        """`(B, T, width)`: the mean state of the pieces that overlap each word."""
        states, windows = self._read(encoded, _piece_states, (None, self.width), False, precision)
        count, length = tf.unstack(tf.shape(encoded["real"]))
        pieces, words = _overlaps(encoded)
        overlapping = tf.gather(tf.reshape(windows.join(states), (-1, self.width)), pieces)
        means = tf.math.unsorted_segment_mean(overlapping, words, count * length)
        return tf.reshape(means, (count, length, self.width))

    def _read(
        self,
        encoded: Tensors,
        summary: _Summary,
        shape: tuple[int | None, ...],
        training: bool,
        precision: str | None,
    ) -> tuple[tf.Tensor, Windows]:
        rows, windows = self._cut(encoded)
        is_gated = "gates" in encoded

        def run(some: _Rows, for_gradients: bool) -> tf.Tensor:
            # An explanation's check needs more digits than bfloat16 has.
            how = "float32" if is_gated else precision, for_gradients
            ids, positions, packing = self._packed(some, is_gated)
            states = self.transformer.run(ids, positions, packing, *how)
            return summary(states, packing, some)

        if training or ROWS_ARE_FEW.get():
            return run(rows, True), windows
        return _in_groups(run, rows, tf.TensorSpec((None, *shape)), is_gated), windows

    def _cut(self, encoded: Tensors) -> tuple[_Rows, Windows]:
        pieces = tf.reshape(encoded["pieces"], (-1, tf.shape(encoded["pieces"])[-1]))
        gates = tf.ones_like(pieces, "float32")
        if "gates" in encoded:
            own, words = _overlaps(encoded)
            overlapping = tf.gather(tf.reshape(encoded["gates"], [-1]), words)
            means = tf.math.unsorted_segment_mean(overlapping, own, tf.size(pieces))
            gates = tf.reshape(means, tf.shape(pieces))
        windows = Windows(pieces >= 0, self._window - 2)
        ids, gates = (windows.cut(x[..., None])[..., 0] for x in (pieces, gates))
        opening, closing = self._marks
        ids = tf.pad(
            tf.where(windows.real, ids, closing), [(0, 0), (0, 1)], constant_values=closing
        )
        around = [(0, 0), (1, 1)]
        rows = _Rows(
            tf.pad(ids, [(0, 0), (1, 0)], constant_values=opening),
            tf.pad(windows.real, around),
            tf.pad(tf.where(windows.real, gates, 0.0), around),
        )
        return rows, windows

    def _packed(self, rows: _Rows, is_gated: bool) -> tuple[tf.Tensor, tf.Tensor, Packing]:
        """The ids of the real tokens, the vectors of their positions, and where they stand."""
        real = tf.sequence_mask(rows.counts + 2, tf.shape(rows.ids)[1])
        bias = _SHARPNESS * tf.math.log(rows.gates + _CLOSED)
        packing = Packing.of(real, tf.where(rows.is_piece, bias, 0.0))
        window, position = tf.unstack(packing.places, axis=1)
        positions = self.transformer.embed_positions(position)
        if is_gated:
            # As the words go, the closing mark moves up to where an empty text has it.
            is_closing = tf.equal(position, tf.gather(rows.counts, window) + 1)
            gone = 1 - tf.reduce_sum(rows.gates, 1) / tf.cast(tf.maximum(rows.counts, 1), "float32")
            moved = tf.where(is_closing, tf.gather(gone, window), 0.0)[:, None]
            positions += moved * (self.transformer.embed_positions([1]) - positions)
        return packing.packed(rows.ids), positions, packing


def _overlaps(encoded: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
    """Each piece and word that share a character, as flat positions in their padded arrays."""
    num_pieces, length = tf.shape(encoded["pieces"])[-1], tf.shape(encoded["real"])[-1]
    real = tf.cast(tf.where(tf.reshape(encoded["pieces"], [-1]) >= 0)[:, 0], "int32")
    first, last = tf.unstack(tf.gather(tf.reshape(encoded["piece_words"], (-1, 2)), real), axis=1)
    starts = real // num_pieces * length
    words = tf.ragged.range(starts + first, starts + last + 1)
    return tf.gather(real, words.value_rowids()), words.values


def _mean_state(states: tf.Tensor, packing: Packing, rows: _Rows) -> tf.Tensor:
    """Averages each window's states. The weight that gates take from pieces goes to the marks."""
    counts = tf.cast(rows.counts, "float32")[:, None]
    of_marks = 1 + (counts - tf.reduce_sum(rows.gates, 1, keepdims=True)) / 2
    weights = packing.packed(tf.where(rows.is_piece, rows.gates, of_marks) / (counts + 2))
    return tf.math.segment_sum(weights[:, None] * states, packing.places[:, 0])


def _first_state(states: tf.Tensor, packing: Packing, rows: _Rows) -> tf.Tensor:
    return tf.gather_nd(states, tf.where(tf.equal(packing.places[:, 1], 0)))


def _piece_states(states: tf.Tensor, packing: Packing, rows: _Rows) -> tf.Tensor:
    return packing.padded(states)[:, 1:-1]


def _in_groups(
    run: Callable[[_Rows, bool], tf.Tensor], rows: _Rows, spec: tf.TensorSpec, is_gated: bool
) -> tf.Tensor:
    """Runs `run(rows)` a few windows at a time, so that memory does not grow with a text's length.

    For the gates' gradient each group is run again. Keeping its states would take 1 MB a token.
    """
    count, length = tf.unstack(tf.shape(rows.ids))
    size = tf.maximum(TOKENS_AT_ONCE // length, 1)

    def group(gates: tf.Tensor, some: tf.Tensor) -> _Rows:
        return _Rows(*(tf.gather(x, some) for x in (rows.ids, rows.is_piece, gates)))

    def forward(gates: tf.Tensor) -> tf.Tensor:
        return map_chunks(count, size, lambda some: run(group(gates, some), False), spec)

    @tf.custom_gradient
    def with_gradient(gates: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def backward(slopes: tf.Tensor, variables: Sequence[Any] = ()) -> Any:
            def of_group(some: tf.Tensor) -> tf.Tensor:
                own = group(gates, some)
                return tf.gradients(run(own, True), own.gates, tf.gather(slopes, some))[0]

            slopes = tf.convert_to_tensor(slopes)
            found = map_chunks(count, size, of_group, tf.TensorSpec((None, None)))
            return (found, [None] * len(variables)) if variables else found

        return forward(gates), backward

    return with_gradient(rows.gates) if is_gated else forward(rows.gates)
