from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import check_choice, check_count, check_rate, is_sparse
from kerasgx.layers.message_passing import MessagePassing, Shape, project
from kerasgx.layers.operations.graph_forms import of_targets
from kerasgx.layers.operations.neighbours import EdgeScores, Neighbours, Tensor

Projections = dict[str, Tensor]


def _project_all(x: Tensor, kernels: Projections) -> Projections:
    """Multiplies `x` by each kernel, in one pass over `x`."""
    sizes = [kernel.shape[-1] for kernel in kernels.values()]
    joined = project(x, ops.concatenate(list(kernels.values()), axis=-1))
    return dict(zip(kernels, tf.split(joined, sizes, axis=-1), strict=True))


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
            It may be a SciPy matrix or a `tf.SparseTensor`, which is run as an edge list.
        edges: Instead of `adjacency`: (source, target) rows, `(E, 2)`, or `(B, E, 2)` padded
            with -1. A repeated edge counts once, unless edges have features or weights.
        edge_features: The shape of `adjacency`, or of `edges` less its last axis, plus `(D,)`.
            For a sparse adjacency, a row for each stored entry.
        edge_weights: A number of at least 0 for each edge, shaped as `edge_features` without
            `(D,)`. An edge counts as often as its weight.
        x_target: For a bipartite graph, the features of the targets, which get the outputs. `x`
            and `mask` are then the sources', and an adjacency has a row for each target.
        return_attention_scores: Also return the attention weights, before dropout.
        mask: `(B, N)` or `(N,)`, false for padding. Keras passes the mask of `x` as `x_mask`.

    Returns:
        Node features of size `num_heads * units`, or `units` if heads are averaged. On request,
        also scores: `(B, heads, N, N)` for an adjacency, `EdgeScores` for an edge list.

    Raises:
        ValueError: If the shapes do not agree, an edge names no node, or an adjacency is too large.

    Example:
        >>> layer = gx.layers.GraphAttention(4, num_heads=2)
        >>> tuple(layer(np.ones((3, 5)), edges=np.array([[0, 1], [1, 2]])).shape)
        (3, 8)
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
        attention_regularizer: str | keras.Regularizer | None = None,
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

    def build(
        self,
        x_shape: Shape,
        edge_features_shape: Shape | None = None,
        x_target_shape: Shape | None = None,
    ) -> None:
        """Makes the weights, for inputs of this shape. A kernel's last rows are the targets'."""
        if x_target_shape is not None:
            x_shape = (None, sum(shape[-1] or 0 for shape in (x_shape, x_target_shape)))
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
        self.add_edge_kernel(edge_features_shape, width)
        wide = self.attention == "gatv2" or edge_features_shape is not None
        self.values_per_edge = width if wide else self.num_heads
        super().build(x_shape)

    def call(  # type: ignore[override]
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        mask: Tensor | None = None,
        x_mask: Tensor | None = None,
        edge_weights: Tensor | None = None,
        x_target: Tensor | None = None,
    ) -> Any:
        """Runs the layer. The class's docstring has the arguments and the result."""
        mask, sources = x_mask if mask is None else mask, x
        x, graph = self.prepare(
            x, adjacency, edges, mask, training, edge_features, edge_weights, x_target
        )
        kernels = self._message_kernels(self.kernel)
        if self.attention == "gat":
            kernels["target"] = self._times_vectors(self.kernel, self.target_kernel)
        elif self.attention == "gatv2":
            kernels["target"] = self.target_kernel
        if self.residual:
            kernels["residual"] = self.residual_kernel
        nodes, links = _project_all(x, kernels), {}
        if self.edge_kernel is not None:
            edge_features = ops.cast(graph.features, self.compute_dtype)
            links = _project_all(edge_features, self._message_kernels(self.edge_kernel))

        weights = graph.softmax(self._scores(graph, nodes, links))
        h = graph.aggregate(
            self.drop(weights, self.attention_dropout, training),
            self._split_heads(nodes["message"]),
            self._split_heads(links["message"]) if links else None,
        )
        if self.concat_heads:
            h = ops.reshape(h, (*ops.shape(h)[:-2], self.output_units))
        else:
            h = ops.mean(h, axis=-2)
        h = self.finish(h + nodes["residual"] if self.residual else h, mask, x_target)
        if not return_attention_scores:
            return h
        scores = graph.report(weights)
        return h, scores if x_target is None else of_targets(scores, sources)

    def _scores(self, graph: Neighbours, nodes: Projections, links: Projections) -> Tensor:
        """Scores each edge for each head, whether the graph is an adjacency or an edge list."""
        if self.attention is None:
            zeros = ops.zeros_like(graph.present, self.compute_dtype)
            return ops.repeat(zeros, self.num_heads, axis=-1)
        source = "source" if self.attention == "gat" else "message"
        total = graph.at_targets(nodes["target"]) + graph.at_sources(nodes[source])
        total = ops.leaky_relu(total + links[source] if links else total, self.negative_slope)
        return (
            total if self.attention == "gat" else self._times_vectors(total, self.attention_kernel)
        )

    def _message_kernels(self, kernel: Tensor) -> Projections:
        if self.attention != "gat":
            return {"message": kernel}
        # GAT's vectors fold into the kernel, so only one number a head is gathered for a score.
        return {"message": kernel, "source": self._times_vectors(kernel, self.attention_kernel)}

    def _times_vectors(self, x: Tensor, vectors: Tensor) -> Tensor:
        """Dots each head's part of `x` with that head's vector, as one block-diagonal product."""
        blocks = (
            ops.expand_dims(vectors, -1)
            * ops.eye(self.num_heads, dtype=self.compute_dtype)[:, None]
        )
        return ops.matmul(x, ops.reshape(blocks, (-1, self.num_heads)))

    def _split_heads(self, x: Tensor) -> Tensor:
        return ops.reshape(x, (*ops.shape(x)[:-1], self.num_heads, self.units))

    def compute_output_spec(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        return_attention_scores: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Tells Keras the shape of the result, without running the layer."""
        h = super().compute_output_spec(x, adjacency, edges, edge_features, **kwargs)
        if not return_attention_scores:
            return h
        batch = x.shape[:-2]
        if adjacency is not None and not is_sparse(adjacency):
            shape = (*batch, self.num_heads, h.shape[-2], x.shape[-2])
            return h, keras.KerasTensor(shape, self.compute_dtype)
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
