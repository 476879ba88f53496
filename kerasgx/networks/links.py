"""A vector for each node, smoothed over the graph; a pair's score is how alike its two are."""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from kerasgx.encoders.links import EncodedPairs
from kerasgx.graphs.link_schema import LinkSchema
from kerasgx.layers.checks import check_count, check_rate
from kerasgx.layers.graph_convolution import normalized_sum
from kerasgx.layers.internals import under_xla
from kerasgx.layers.node_projection import NodeProjection
from kerasgx.layers.operations.neighbours import EdgeList
from kerasgx.layers.operations.sparse_features import Slices, SparseFeatures
from kerasgx.networks.network import Network

# A cosine would jump at an explanation's baseline of zeros, so very short vectors stay short.
_SOFTNESS = 0.01
_VECTOR_SCALE = 0.1
_PLAIN_STEPS, _PLAIN_TELEPORT = 2, 0.4


@dataclass(frozen=True)
class LinkSettings:
    """A network for links, and how to train it. Each field is an option of `from_data`."""

    units: int = 128
    steps: int = 4
    """How many times the vectors are smoothed over the edges."""
    teleport: float = 0.2
    """The share of its own vector that a node keeps in each step."""
    self_loops: bool = True
    temperature: float = 0.2
    """A pair's score is the cosine of its vectors over this."""
    dropout: float = 0.5
    plain_share: float = 0.0
    """How much the cosine of the smoothed features themselves counts, beside the learned one."""
    hidden_share: float = 0.3
    """A step hides this share of the links and learns them. With 0 it learns all, hiding none."""
    rivals: int = 512
    """How many random nodes a step ranks each link against, memory allowing."""
    learning_rate: float = 0.005
    epochs: int = 300
    patience: int = 30

    def __post_init__(self) -> None:
        check_count("units", self.units)
        check_count("rivals", self.rivals)
        check_count("steps", self.steps, minimum=0)
        for name in ("teleport", "dropout", "hidden_share"):
            check_rate(name, getattr(self, name))
        if not self.temperature > 0:
            raise ValueError(f"`temperature` must be above 0. Received: {self.temperature!r}")

    @property
    def rounds(self) -> int:
        return self.steps

    @property
    def hops(self) -> int:
        """How many edges away a node has influence. Smoothing reads the farthest nodes' degrees."""
        return self.steps + 1


class LinkNetwork(Network):
    """APPNP's smoothing on features, or LightGCN's on learned vectors (He et al., 2020), or both.

    Its outputs are 0 and a pair's score. With `rivals`, the first is the log of their summed
    exponentials instead, so that the cross-entropy is a sampled softmax.
    """

    def __init__(self, settings: LinkSettings, schema: LinkSchema, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.settings, units = settings, settings.units
        self.projection = self.own_vectors = self.edge_kernel = self.plain_share = None
        if schema.reads_features:
            self.projection = NodeProjection(
                units, use_bias=False, dropout=settings.dropout, dtype="float32"
            )
            self.projection.build((None, schema.scaling.num_features))
        if schema.known_nodes:
            start = keras.initializers.RandomNormal(stddev=_VECTOR_SCALE)
            self.own_vectors = self.add_weight((len(schema.known_nodes), units), start, name="own")
        if count := schema.edge_scaling.num_values:
            self.edge_kernel = self.add_weight((count, 1), "zeros", name="edge")
        if settings.plain_share and schema.reads_features:
            size = schema.scaling.num_features
            share = keras.initializers.Constant(settings.plain_share)
            self.feature_factors = self.add_weight((size,), "ones", trainable=False, name="factors")
            self.plain_share = self.add_weight((), share, trainable=False, name="plain_share")
        self.built = True

    def vectors(self, encoded: EncodedPairs, training: bool = False) -> tf.Tensor:
        """A row for each node. The product of two is their pair's score."""
        edges, parts = encoded.graph.links["edges"], []
        if self.projection is not None:
            parts.append(self.projection(x=encoded.graph.features, edges=edges, training=training))
        if self.own_vectors is not None and (numbers := encoded.node_numbers) is not None:
            is_known = ops.cast(numbers >= 0, "float32")[:, None] * encoded.node_gates
            parts.append(is_known * tf.gather(self.own_vectors.value, tf.maximum(numbers, 0)))
        weights = edges.strengths()
        if self.edge_kernel is not None:
            weights *= 2 * ops.sigmoid(ops.matmul(edges.features, self.edge_kernel))
        settings = self.settings
        slices = encoded.slices if under_xla() else None
        learned = self._unit(
            tf.add_n(parts), edges, weights, settings.steps, settings.teleport, slices
        )
        # The plain part has nothing to learn, so ranking goes without it.
        if self.plain_share is None or encoded.rivals is not None:
            return learned
        x, steps = encoded.graph.features, min(settings.steps, _PLAIN_STEPS)
        weighted = (x.dense() if isinstance(x, SparseFeatures) else x) * self.feature_factors
        plain = self._unit(weighted, edges, weights, steps, _PLAIN_TELEPORT)
        return ops.concatenate([learned, ops.sqrt(ops.abs(self.plain_share)) * plain], axis=1)

    def _unit(
        self,
        own: tf.Tensor,
        edges: EdgeList,
        weights: tf.Tensor,
        steps: int,
        teleport: float,
        slices: Slices | None = None,
    ) -> tf.Tensor:
        """Smooths the nodes' vectors over the edges, and scales them all to the same length."""

        def smoothed(graph: EdgeList) -> tf.Tensor:
            h, spread = own, partial(normalized_sum, graph, weights=weights)
            if slices is not None:
                spread = _sliced(slices, graph, own.shape[0]).times  # type: ignore[assignment]
            for _ in range(steps):
                h = (1 - teleport) * spread(h) + teleport * own
            return h

        h = whole = smoothed(edges)
        if edges.gates is not None:
            # Like degrees, lengths stay as they are in an explanation of edges. Otherwise a node's
            # own vector would grow to fill the place of its edges, and leave them no credit.
            ungated = copy(edges)
            ungated.gates = None
            whole = smoothed(ungated)
        squares = ops.sum(whole * whole, axis=1, keepdims=True) + _SOFTNESS
        return h * ops.rsqrt(squares * self.settings.temperature)

    def call(self, encoded: EncodedPairs, training: bool = False) -> tf.Tensor:
        z, pairs = self.vectors(encoded, training), encoded.graph.rows
        firsts, seconds = tf.unstack(pairs, 2, axis=-1)
        scores = ops.sum(tf.gather(z, firsts) * tf.gather(z, seconds), axis=-1)
        if (rivals := encoded.rivals) is None:
            return ops.stack([ops.zeros_like(scores), scores], axis=-1)
        products = tf.matmul(tf.gather(z, rivals.anchors), tf.gather(z, rivals.nodes), False, True)
        # No score is above this, so the exponentials need no maximum of their own.
        most = 1 / self.settings.temperature
        totals = ops.log(ops.sum(ops.exp(products - most), axis=1) + 1e-30) + most
        return ops.stack([tf.gather(totals, rivals.anchor_of), scores], axis=-1)


def _sliced(slices: Slices, edges: EdgeList, count: int) -> SparseFeatures:
    """The matrix that `normalized_sum` multiplies by. It is its own transpose."""
    scale = ops.rsqrt(ops.maximum(edges.degrees(), 1.0))
    values = edges.strengths() * edges.at_sources(scale) * edges.at_targets(scale)
    matrix = slices._replace(values=tf.gather(tf.pad(values[:, 0], [(1, 0)]), slices.values))
    return SparseFeatures((count, count), matrix, matrix)
