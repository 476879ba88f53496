"""Graph attention over the tokens of a text."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.encoders.encoder import Tensors
from kerasgx.layers import BiLSTM, GraphAttention, GraphPooling
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.operations.neighbours import EdgeList, EdgeScores
from kerasgx.networks.network import Network, small_head

_RELATION_UNITS = 16


@dataclass(frozen=True)
class TokenGraphSettings:
    """The shape of a `TokenGraphNetwork`. Each field is an option of `from_data`."""

    num_layers: int = 2
    """How many graph attention layers there are. With 0 the tokens are pooled as they are."""
    num_heads: int = 4
    """The heads of each layer, which share a token's features between them."""
    attention: str | None = "gat"
    residual: bool = True
    self_loops: bool = False
    """`attention`, `residual` and `self_loops` are passed to each `GraphAttention`."""
    lstm: bool = False
    """Whether an LSTM runs before the graph layers, with its output added to the features."""
    bidirectional: bool = True
    jumping_knowledge: bool = False
    """Whether every graph layer's output is pooled, and not only the last one's."""
    pooling: str = "sum"
    dropout: float = 0.3
    """The dropout rate before each layer."""

    def __post_init__(self) -> None:
        check_count("num_layers", self.num_layers, minimum=0)
        check_count("num_heads", self.num_heads)
        check_rate("dropout", self.dropout)


class TokenGraphNetwork(Network):
    """An optional LSTM, graph attention along a text's edges, and pooling over the tokens.

    Args:
        num_relations: How many kinds of edge the layers tell apart, or None for no edge features.
    """

    def __init__(
        self,
        settings: TokenGraphSettings,
        units: int,
        num_relations: int | None,
        num_outputs: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if units % settings.num_heads or (settings.lstm and units % 2):
            raise ValueError(
                "`units` must be a multiple of `num_heads`, and even for an LSTM. "
                f"Received: {units=}, num_heads={settings.num_heads}"
            )
        self.settings, policy = settings, {"dtype": self.dtype_policy}
        self.drop = keras.layers.Dropout(settings.dropout, **policy)
        if settings.lstm:
            kind, size = (
                (BiLSTM, units // 2) if settings.bidirectional else (keras.layers.LSTM, units)
            )
            self.recurrent = kind(size, return_sequences=True, **policy)
            self.recurrent.supports_masking = True  # It does use the mask, but Keras 3.16 warns.
            self.recurrent.build((None, None, units))
        relations_shape = None
        if num_relations is not None:
            self.relations = keras.layers.Embedding(num_relations + 1, _RELATION_UNITS, **policy)
            self.relations.build()
            relations_shape = (None, None, _RELATION_UNITS)
        self.graph_layers = [
            GraphAttention(
                units // settings.num_heads,
                settings.num_heads,
                attention=settings.attention,
                residual=settings.residual,
                self_loops=settings.self_loops,
                activation="relu",
                # With no bias, a text without words gives zeros whatever its graph, so an
                # explanation's scores account for the whole prediction. They converge faster too.
                use_bias=False,
                dropout=settings.dropout,
                **policy,
            )
            for _ in range(settings.num_layers)
        ]
        for layer in self.graph_layers:
            layer.build((None, None, units), relations_shape)
        self.pool = GraphPooling(settings.pooling, **policy)
        width = units * max(1, settings.num_layers) if settings.jumping_knowledge else units
        self.pool.build((None, None, width))
        self.head = small_head(width, num_outputs)
        self.built = True

    @property
    def attention_methods(self) -> tuple[str, ...]:
        return ("attention",) if self.settings.num_layers and self.settings.attention else ()

    def call(self, encoded: Tensors, training: bool = False) -> tf.Tensor:
        return self._with_scores(encoded, training)[0]

    def attention_links(self, encoded: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """`(E, 3)` rows of (text, source, target), and their attention, `(E, layers, heads)`."""
        layers = self._with_scores(encoded, training=False)[1]
        return layers[0].edges, tf.stack([layer.scores for layer in layers], axis=1)

    def _with_scores(self, encoded: Tensors, training: bool) -> tuple[tf.Tensor, list[EdgeScores]]:
        h, real, edges = encoded["features"], encoded["real"], encoded["edges"]
        if self.settings.lstm:
            h += self.recurrent(self.drop(h, training=training), mask=real, training=training)
        graph = EdgeList.from_pairs(edges, ops.shape(h)[:2], real, self.settings.self_loops)
        relations = self.relations(encoded["relations"]) if "relations" in encoded else None
        states, scores = [], []
        for layer in self.graph_layers:
            h, attention = layer(
                h,
                edges=graph,
                edge_features=relations,
                return_attention_scores=True,
                training=training,
            )
            states.append(h)
            scores.append(attention)
        if self.settings.jumping_knowledge and states:
            h = ops.concatenate(states, axis=-1)
        return self.head(self.pool(self.drop(h, training=training), mask=real)), scores
