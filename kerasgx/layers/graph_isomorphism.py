from typing import Any

import keras
from keras import ops

from kerasgx.layers.checks import check_choice, check_count
from kerasgx.layers.message_passing import MessagePassing, Shape
from kerasgx.layers.operations.neighbours import Tensor


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphIsomorphism(MessagePassing):
    """GIN (Xu et al., 2019), or with edge features GINE (Hu et al., 2020). It can count neighbours.

        m_ij = w_ij x_j, or with edge features w_ij ReLU(x_j + W_edge e_ij + bias_edge)
        h_i = activation(W ReLU(W_hidden ((1 + epsilon) x_i + sum_j m_ij) + bias_hidden) + bias)

    Args:
        units: Size of the output.
        aggregation: `"sum"`, or in its place `"max"` or `"mean"`.
        hidden_units: Size of the hidden layer; by default `units`.
        learn_epsilon: Whether `epsilon` is trained, or stays 0.
        **kwargs: `activation`, `use_bias`, `dropout` (of the input features), `seed`, and
            `kernel_` and `bias_` `initializer` and `regularizer`, as elsewhere in Keras.

    Call arguments:
        x, adjacency, edges, edge_features, edge_weights, mask: As for `GraphAttention`.
        x_target: The targets of a bipartite graph, with as many features as `x`.

    Raises:
        ValueError: If the shapes do not agree, an edge names no node, or an adjacency is too large.

    Example:
        >>> layer = gx.layers.GraphIsomorphism(4, aggregation="max")
        >>> tuple(layer(np.ones((3, 5)), edges=np.array([[0, 1], [2, 1]])).shape)
        (3, 4)
    """

    targets_share_features = True

    def __init__(
        self,
        units: int,
        *,
        aggregation: str = "sum",
        hidden_units: int | None = None,
        learn_epsilon: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("self_loops", False)
        super().__init__(units, **kwargs)
        check_choice("aggregation", aggregation, ("sum", "max", "mean"))
        self.hidden_units = self.units if hidden_units is None else hidden_units
        check_count("hidden_units", self.hidden_units)
        self.aggregation, self.learn_epsilon = aggregation, learn_epsilon

    def build(
        self,
        x_shape: Shape,
        edge_features_shape: Shape | None = None,
        x_target_shape: Shape | None = None,
    ) -> None:
        """Makes the weights, for inputs of this shape."""
        width = x_shape[-1] or 0
        if x_target_shape is not None and x_target_shape[-1] != width:
            raise ValueError(
                f"`x_target` must have the {width} features of `x`, because they are added. "
                f"Received: x_target.shape={tuple(x_target_shape)}"
            )
        self.epsilon = self.add_weight((), "zeros", trainable=self.learn_epsilon, name="epsilon")
        self.hidden_kernel = self.add_kernel("hidden", (width, self.hidden_units))
        self.hidden_bias = self.add_weight((self.hidden_units,), "zeros", name="hidden_bias")
        self.kernel = self.add_kernel("kernel", (self.hidden_units, self.units))
        self.add_edge_kernel(edge_features_shape, width)
        if self.edge_kernel is not None:
            self.edge_bias = self.add_weight((width,), "zeros", name="edge_bias")
        if self.aggregation == "max":
            self.values_per_edge = width
        super().build(x_shape)

    def call(  # type: ignore[override]
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        x_target: Tensor | None = None,
        training: bool | None = None,
        mask: Tensor | None = None,
        x_mask: Tensor | None = None,
    ) -> Tensor:
        """Runs the layer. The class's docstring has the arguments and the result."""
        mask = x_mask if mask is None else mask
        x, graph = self.prepare(
            x, adjacency, edges, mask, training, edge_features, edge_weights, x_target
        )
        combine = graph.max if self.aggregation == "max" else graph.sum
        if self.edge_kernel is not None:
            total = combine(ops.relu(graph.at_sources(x) + self.edge_terms(graph) + self.edge_bias))
        elif self.aggregation == "max":
            total = combine(graph.at_sources(x))
        else:
            total = graph.sum_of_sources(x)
        if self.aggregation == "mean":
            total = graph.as_mean(total)
        hidden = ops.matmul((1 + self.epsilon) * x + total, self.hidden_kernel) + self.hidden_bias
        return self.finish(ops.matmul(ops.relu(hidden), self.kernel), mask, x_target)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "aggregation": self.aggregation,
            "hidden_units": self.hidden_units,
            "learn_epsilon": self.learn_epsilon,
        }
