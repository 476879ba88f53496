"""What all graph layers share: both input forms, masks, dropout, bias and activation."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.layers.checks import (
    check_count,
    check_dense_size,
    check_edge_range,
    check_edge_weights,
    check_graph,
    check_rate,
)
from kerasgx.layers.operations.dropout import dropout
from kerasgx.layers.operations.graph_forms import Bipartite, as_tensor, listed
from kerasgx.layers.operations.neighbours import Adjacency, EdgeList, Neighbours, Tensor
from kerasgx.layers.operations.sparse_features import SparseFeatures

Shape = tuple[int | None, ...]
# Keras does not show `compute_mask` the arguments of a call.
_is_bipartite = ContextVar("is_bipartite", default=False)


def project(x: Tensor, kernel: Tensor) -> Tensor:
    return x.times(kernel) if isinstance(x, SparseFeatures) else ops.matmul(x, kernel)


class MessagePassing(keras.layers.Layer):
    """Base class of the graph layers. A subclass states its rule in `propagate`.

    One that takes more arguments has a `call` of its own, around `prepare` and `finish`.
    """

    values_per_edge = 1
    """The size of the largest tensor kept for each entry of an adjacency."""
    targets_share_features = False
    """Whether the targets of a bipartite graph must have the features that its sources have."""
    edge_kernel: keras.Variable | None = None

    def __init__(
        self,
        units: int,
        *,
        self_loops: bool,
        activation: str | Callable[..., Tensor] | None = None,
        use_bias: bool = True,
        dropout: float = 0.0,
        kernel_initializer: str | keras.Initializer = "glorot_uniform",
        bias_initializer: str | keras.Initializer = "zeros",
        kernel_regularizer: str | keras.Regularizer | None = None,
        bias_regularizer: str | keras.Regularizer | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("units", units)
        check_rate("dropout", dropout)
        self.units = int(units)
        self.self_loops = self_loops
        self.activation = keras.activations.get(activation)
        self.use_bias = use_bias
        self.dropout = dropout
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.supports_masking = True

    @property
    def output_units(self) -> int:
        """How many features each node has afterwards."""
        return self.units

    def add_kernel(self, name: str, shape: Shape, regularizer: Any = None) -> keras.Variable:
        """Adds a weight with the layer's kernel initializer and regularizer."""
        # An unseeded Keras initializer repeats its draw, so each kernel gets a fresh one.
        initializer = keras.initializers.get(keras.initializers.serialize(self.kernel_initializer))
        regularizer = regularizer or self.kernel_regularizer
        return self.add_weight(shape, initializer, regularizer=regularizer, name=name)

    def build(self, x_shape: Shape) -> None:
        self.num_features = x_shape[-1]
        if self.use_bias:
            self.bias = self.add_weight(
                (self.output_units,),
                self.bias_initializer,
                regularizer=self.bias_regularizer,
                name="bias",
            )

    def add_edge_kernel(self, edge_features_shape: Shape | None, units: int) -> None:
        """Adds the projection of edge features, if there are any."""
        if edge_features_shape is not None:
            self.edge_kernel = self.add_kernel("edge", (edge_features_shape[-1], units))
            self.values_per_edge = units

    def edge_terms(self, graph: Neighbours) -> Tensor:
        """Projects each edge's features to the term that they add to its message."""
        return ops.matmul(ops.cast(graph.features, self.compute_dtype), self.edge_kernel)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Also takes SciPy's matrices, and Spektral's `layer([x, a])` and `layer([x, a, e])`."""
        if args and isinstance(args[0], list | tuple):
            if len(args) > 1 or len(args[0]) not in (2, 3):
                raise ValueError(
                    "Call a graph layer as `layer(x, adjacency)` or `layer(x, edges=edges)`, with "
                    f"an array or tensor `x`. Received: a list of {len(args[0])} items"
                )
            kwargs |= dict(zip(("edge_features",), args[0][2:], strict=False))
            args = tuple(args[0][:2])
        named = {name: as_tensor(value) for name, value in kwargs.items()}
        with _is_bipartite.set(named.get("x_target") is not None):
            return super().__call__(*map(as_tensor, args), **named)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        """Passes the nodes' mask on, unless it is the sources' and the output is the targets'."""
        return None if _is_bipartite.get() else previous_mask

    def drop(self, x: Tensor, rate: float, training: bool | None) -> Tensor:
        """Applies dropout in training, to dense or sparse features."""
        if not (training and rate):
            return x
        if isinstance(x, SparseFeatures):
            return x.dropout(rate, self.seed_generator)
        return dropout(x, rate, self.seed_generator)

    def call(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        training: bool | None = None,
        mask: Tensor | None = None,
        x_mask: Tensor | None = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
    ) -> Tensor:
        """Runs the layer. The class's docstring has the arguments and the result."""
        mask = x_mask if mask is None else mask
        x, graph = self.prepare(x, adjacency, edges, mask, training, edge_features, edge_weights)
        return self.finish(self.propagate(x, graph, training), mask)

    def propagate(self, x: Tensor, graph: Neighbours, training: bool | None) -> Tensor:
        """Gives each node's new features, from its own and its neighbours'."""
        raise NotImplementedError

    def prepare(
        self,
        x: Tensor,
        adjacency: Tensor | None,
        edges: Tensor | None,
        mask: Tensor | None,
        training: bool | None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        x_target: Tensor | None = None,
    ) -> tuple[Tensor, Neighbours]:
        """Checks the inputs. Returns the features, masked and dropped out, and the graph.

        With `x_target`, the features are those of the sources and then those of the targets.
        """
        if isinstance(edge_weights, tf.SparseTensor):
            edge_weights = edge_weights.values
        check_graph(x, adjacency, edges, edge_features, edge_weights, x_target)
        if isinstance(adjacency, tf.SparseTensor):
            edges, edge_features, edge_weights = listed(adjacency, edge_features, edge_weights)
            adjacency = None
        if isinstance(x, tf.SparseTensor):
            x = tf.sparse.to_dense(tf.sparse.reorder(x))
        if not isinstance(x, SparseFeatures):
            x = ops.cast(x, self.compute_dtype)
        mask = None if mask is None else ops.cast(mask, "bool")
        if adjacency is None and not isinstance(edges, EdgeList):
            x = check_edge_range(x, edges, x_target)
        if x_target is not None:
            if self.self_loops:
                raise ValueError("A bipartite graph has no self-loops. Pass `self_loops=False`.")
            both = Bipartite(x, x_target)
            x, mask = (
                both.nodes(self.targets_share_features),
                mask if mask is None else both.mask(mask),
            )
            if adjacency is None:
                edges = both.edges(edges)
            else:
                matrices = adjacency, edge_features, edge_weights
                adjacency, edge_features, edge_weights = map(both.square, matrices)
        if x.shape[-1] != self.num_features:
            raise ValueError(
                f"`x` must have the {self.num_features} features that this layer was built for. "
                f"Received: x.shape={tuple(x.shape)}"
            )
        if mask is not None:
            x = ops.where(mask[..., None], x, 0)
        graph: Neighbours
        if adjacency is not None:
            check_dense_size(tuple(adjacency.shape), self.values_per_edge)
            graph = Adjacency(adjacency, mask, self.self_loops)
        elif isinstance(edges, EdgeList):
            graph = edges
        else:
            has_data = edge_features is not None or edge_weights is not None
            graph = EdgeList.from_pairs(edges, ops.shape(x)[:-1], mask, self.self_loops, has_data)
        self._check_edge_features(edge_features is not None, graph)
        graph.carry(edge_features, edge_weights, self.compute_dtype)
        if edge_weights is not None:
            x = check_edge_weights(x, graph.weights)
        return self.drop(x, self.dropout, training), graph

    def _check_edge_features(self, are_given: bool, graph: Neighbours) -> None:
        """Refuses a call whose edge features do not match what the layer was built for.

        A model's own `EdgeList` may bring features, which only some of its layers read.
        """
        are_read = self.edge_kernel is not None
        if are_given != are_read and (are_given or graph.features is None):
            built = "with" if are_read else "without"
            raise ValueError(f"This layer was built {built} `edge_features`: call it {built} them.")

    def finish(self, h: Tensor, mask: Tensor | None, x_target: Tensor | None = None) -> Tensor:
        """Adds the bias, applies the activation, and drops sources or sets padding to zero."""
        if x_target is not None:
            h, mask = h[..., ops.shape(h)[-2] - ops.shape(x_target)[-2] :, :], None
        h = self.activation(h + self.bias if self.use_bias else h)
        return h if mask is None else ops.where(ops.cast(mask, "bool")[..., None], h, 0)

    def compute_output_spec(
        self,
        x: Tensor,
        adjacency: Tensor | None = None,
        edges: Tensor | None = None,
        edge_features: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        """Tells Keras the shape of the result, without running the layer."""
        x_target = kwargs.get("x_target")
        check_graph(x, adjacency, edges, edge_features, kwargs.get("edge_weights"), x_target)
        nodes = x if x_target is None else x_target
        return keras.KerasTensor((*nodes.shape[:-1], self.output_units), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "self_loops": self.self_loops,
            "activation": keras.activations.serialize(self.activation),
            "use_bias": self.use_bias,
            "dropout": self.dropout,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "bias_regularizer": keras.regularizers.serialize(self.bias_regularizer),
            "seed": self.seed,
        }
