from typing import Any

import keras
from keras import ops

from kerasgx.layers.checks import check_choice, check_count, check_rate
from kerasgx.layers.message_passing import MessagePassing, Shape
from kerasgx.layers.neighbours import EdgeScores, Neighbours, Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphAttention(MessagePassing):
    """Graph attention: GAT (Veličković et al., 2018) or GATv2 (Brody et al., 2022).

    For each head, target i and source j, with the message `m_ij = W x_j + W_edge e_ij`:

        "gat":    s_ij = LeakyReLU(a_target . W x_i + a . m_ij)
        "gatv2":  s_ij = a . LeakyReLU(W_target x_i + m_ij)
        None:     s_ij = 0, the plain mean
        h_i = activation(sum_j softmax_j(s_ij) m_ij + W_residual x_i + bias)

    `residual=False, self_loops=True` is the papers' layer. Unlike in PyG, edge features reach
    the message as well as the score, so they count even where a node has one neighbour.

    Args:
        units: Size of each head.
        num_heads: Number of heads.
        attention: `"gat"`, `"gatv2"` or `None`.
        concat_heads: Concatenate the heads, or else average them.
        residual: Add each node's own features, through a projection of their own.
        self_loops: Let each node attend to itself.
        attention_dropout: Dropout rate of the attention weights.
        negative_slope: Slope of the LeakyReLU below zero.
        attention_regularizer: Regularizer of `a`; by default `kernel_regularizer`.
        **kwargs: `activation`, `use_bias`, `dropout` (of the input features), `seed`, and
            `kernel_` and `bias_` `initializer` and `regularizer`, as elsewhere in Keras.

    Call arguments:
        x: Node features, `(B, N, F)` or `(N, F)`.
        adjacency: `(B, N, N)` or `(N, N)`. Row i is non-zero at the nodes that i attends to.
        edges: Instead of `adjacency`: (source, target) rows, `(E, 2)`, or `(B, E, 2)` padded
            with -1. A repeated edge counts once, with the features of its first row.
        edge_features: The shape of `adjacency`, or of `edges` less its last axis, plus `(D,)`.
        return_attention_scores: Also return the attention weights, before dropout.
        mask: `(B, N)` or `(N,)`, false for padding. Keras passes the mask of `x` as `x_mask`.

    Returns:
        Node features of size `num_heads * units`, or `units` if heads are averaged. On request,
        also scores: `(B, heads, N, N)` for an adjacency, `EdgeScores` for an edge list.
    """

    def __init__(
        self,
        units: int,
        num_heads: int = 1,
        *,
        attention: str | None = "gat",
        concat_heads: bool = True,
        residual: bool = True,
        self_loops: bool = False,
        attention_dropout: float = 0.0,
        negative_slope: float = 0.2,
        attention_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, self_loops=self_loops, **kwargs)
        check_count("num_heads", num_heads)
        check_choice("attention", attention, ("gat", "gatv2", None))
        check_rate("attention_dropout", attention_dropout)
        self.num_heads = int(num_heads)
        self.attention = attention
        self.concat_heads = concat_heads
        self.residual = residual
        self.attention_dropout = attention_dropout
        self.negative_slope = negative_slope
        self.attention_regularizer = keras.regularizers.get(attention_regularizer)

    @property
    def output_units(self) -> int:
        return self.units * self.num_heads if self.concat_heads else self.units

    def build(self, x_shape: Shape, edge_features_shape: Shape | None = None) -> None:
        width, vector = self.num_heads * self.units, (self.num_heads, self.units)
        self.kernel = self.add_kernel("kernel", (x_shape[-1], width))
        if self.attention is not None:
            self.attention_kernel = self.add_kernel("attention", vector, self.attention_regularizer)
        if self.attention == "gat":
            self.target_kernel = self.add_kernel("target", vector, self.attention_regularizer)
        elif self.attention == "gatv2":
            self.target_kernel = self.add_kernel("target", (x_shape[-1], width))
        if self.residual:
            self.residual_kernel = self.add_kernel("residual", (x_shape[-1], self.output_units))
        self.edge_kernel = None
        if edge_features_shape is not None:
            self.edge_kernel = self.add_kernel("edge", (edge_features_shape[-1], width))
        super().build(x_shape)

    def call(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        mask: Tensor | None = None,
        x_mask: Tensor | None = None,
    ) -> Any:
        mask = x_mask if mask is None else mask
        x, graph = self.prepare(x, adjacency, edges, mask, training, edge_features)
        if (edge_features is None) != (self.edge_kernel is None):
            built = "without" if self.edge_kernel is None else "with"
            raise ValueError(f"This layer was built {built} `edge_features`: call it {built} them.")
        edge_terms = None
        if edge_features is not None:
            edge_features = graph.align(ops.cast(edge_features, self.compute_dtype))
            edge_terms = self._split_heads(ops.matmul(edge_features, self.edge_kernel))

        values = self._split_heads(ops.matmul(x, self.kernel))
        weights = graph.softmax(self._scores(graph, x, values, edge_terms))
        kept = self.drop(weights, self.attention_dropout, training)
        h = graph.aggregate(kept, values, edge_terms)
        if self.concat_heads:
            h = ops.reshape(h, (*ops.shape(h)[:-2], self.output_units))
        else:
            h = ops.mean(h, axis=-2)
        if self.residual:
            h += ops.matmul(x, self.residual_kernel)
        h = self.finish(h, mask)
        return (h, graph.report(weights)) if return_attention_scores else h

    def _split_heads(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (*ops.shape(x)[:-1], self.num_heads, self.units))

    def _scores(
        self, graph: Neighbours, x: Tensor, values: Tensor, edge_terms: Tensor | None
    ) -> Tensor:
        """The scoring rule, for both forms of input."""
        if self.attention is None:
            zeros = ops.zeros_like(graph.present, self.compute_dtype)
            return ops.repeat(zeros, self.num_heads, axis=-1)

        def weigh(heads: Tensor, vector: Tensor = self.attention_kernel) -> Tensor:
            return ops.sum(heads * vector, axis=-1)

        def rectified_sum(targets: Tensor, sources: Tensor, edges: Tensor | None) -> Tensor:
            total = graph.at_targets(targets) + graph.at_sources(sources)
            return ops.leaky_relu(total if edges is None else total + edges, self.negative_slope)

        if self.attention == "gatv2":
            targets = self._split_heads(ops.matmul(x, self.target_kernel))
            return weigh(rectified_sum(targets, values, edge_terms))
        # GAT's dot products come first, so only one number a head is gathered for each edge.
        edges = None if edge_terms is None else weigh(edge_terms)
        return rectified_sum(weigh(values, self.target_kernel), weigh(values), edges)

    def compute_output_spec(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        return_attention_scores: bool = False,
        **kwargs: Any,
    ) -> Any:
        h = super().compute_output_spec(x, adjacency, edges, edge_features)
        if not return_attention_scores:
            return h
        *batch, nodes, _ = x.shape
        if adjacency is not None:
            return h, keras.KerasTensor((*batch, self.num_heads, nodes, nodes), self.compute_dtype)
        pairs = keras.KerasTensor((None, 2 + len(batch)), "int32")
        return h, EdgeScores(pairs, keras.KerasTensor((None, self.num_heads), self.compute_dtype))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "num_heads": self.num_heads,
            "attention": self.attention,
            "concat_heads": self.concat_heads,
            "residual": self.residual,
            "attention_dropout": self.attention_dropout,
            "negative_slope": self.negative_slope,
            "attention_regularizer": keras.regularizers.serialize(self.attention_regularizer),
        }
