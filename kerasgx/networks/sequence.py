"""Self-attention and a BiLSTM over the tokens of a text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from kerasgx.encoders.encoder import Tensors
from kerasgx.encoders.windows import Windows
from kerasgx.layers import BiLSTM, GraphPooling, SeqSelfAttention
from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.networks.network import Network


@dataclass(frozen=True)
class SequenceSettings:
    """The shape of a `SequenceNetwork`. Each field is an option of `from_data`."""

    window: int = 64
    """The most tokens that attention and the LSTM see at once. A longer text is read in pieces."""
    order: str = "lstm-first"
    """The order of the two layers is `"lstm-first"` or `"attention-first"`."""
    attention_type: str = "multiplicative"
    """Attention is `"multiplicative"` or `"additive"`, as in `SeqSelfAttention`."""
    lstm_units: int | None = None
    """Each direction of the LSTM has this size. The default is half of a token's features."""
    residual: bool = True
    """Whether each layer's input is added to its output."""
    pooling: str = "attention"
    """A method of `GraphPooling`, or `"last"` for the LSTM's final states."""
    dropout: float = 0.3
    """The dropout rate before the layers and before the outputs."""

    def __post_init__(self) -> None:
        check_count("window", self.window)
        check_choice("order", self.order, ("lstm-first", "attention-first"))
        check_choice("attention_type", self.attention_type, ("multiplicative", "additive"))
        check_choice("pooling", self.pooling, ("sum", "mean", "max", "attention", "last"))
        check_rate("dropout", self.dropout)
        if self.pooling == "last" and self.order != "attention-first":
            raise ValueError("pooling='last' needs order='attention-first', to end in the LSTM.")


class Inside(NamedTuple):
    """Holds the outputs of one pass, and what the attention layer gave for each window."""

    outputs: tf.Tensor
    attended: tf.Tensor
    scores: tf.Tensor
    windows: Windows


class SequenceNetwork(Network):
    """A BiLSTM and self-attention, in either order, and then pooling over the tokens."""

    def __init__(
        self, settings: SequenceSettings, units: int, num_outputs: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.settings = settings
        lstm_units = units // 2 if settings.lstm_units is None else settings.lstm_units
        self._pools = settings.pooling != "last"
        if settings.residual and self._pools and 2 * lstm_units != units:
            raise ValueError(
                "`residual` needs `units` to be twice `lstm_units`. "
                f"Received: {units=}, {lstm_units=}"
            )
        policy = {"dtype": self.dtype_policy}
        self.drop = keras.layers.Dropout(settings.dropout, **policy)
        self.attention = SeqSelfAttention(
            attention_type=settings.attention_type, name="attention", **policy
        )
        attended_units = 2 * lstm_units if settings.order == "lstm-first" else units
        self.attention.build((None, None, attended_units))
        self.bilstm = BiLSTM(lstm_units, return_sequences=self._pools, **policy)
        self.bilstm.build((None, None, units))
        if self._pools:
            self.pool = GraphPooling(settings.pooling, **policy)
            self.pool.build((None, None, 2 * lstm_units))
        self.head = keras.layers.Dense(num_outputs, dtype="float32")
        self.head.build((None, 2 * lstm_units))
        self.built = True

    @property
    def attention_methods(self) -> tuple[str, ...]:
        return ("attention", "attention_output")

    def call(self, encoded: Tensors, training: bool = False) -> tf.Tensor:
        return self.inside(encoded, training).outputs

    def inside(self, encoded: Tensors, training: bool = False) -> Inside:
        """Runs the network, and keeps what its attention did."""
        settings, windows = self.settings, Windows(encoded["real"], self.settings.window)
        h, real = self.drop(windows.cut(encoded["features"]), training=training), windows.real

        def recur(h: tf.Tensor) -> tf.Tensor:
            states = self.bilstm(h, mask=real)
            return h + states if settings.residual and self._pools else states

        if settings.order == "lstm-first":
            h = recur(h)
        attended, scores = self.attention(h, mask=real, return_attention_scores=True)
        h = h + attended if settings.residual else attended
        if settings.order == "attention-first":
            h = recur(h)
        pooled = (
            self.pool(windows.join(h), mask=encoded["real"]) if self._pools else windows.mean(h)
        )
        return Inside(self.head(self.drop(pooled, training=training)), attended, scores, windows)

    def attention_links(self, encoded: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """`(E, 3)` rows of (text, source, target), and their attention, `(E, layers, heads)`."""
        _, _, scores, windows = self.inside(encoded)
        at = tf.where(windows.real[:, :, None] & windows.real[:, None])
        piece, target, source = tf.unstack(at, axis=1)
        ends = [tf.gather_nd(windows.positions, tf.stack([piece, i], 1)) for i in (source, target)]
        links = tf.stack([tf.gather(windows.texts, piece), *ends], axis=1)
        return links, tf.gather_nd(scores, at)[:, None, None]

    def attention_output(self, encoded: Tensors) -> tf.Tensor:
        """`(B, T, F)`: what the attention layer gives for each token."""
        inside = self.inside(encoded)
        return inside.windows.join(inside.attended)
