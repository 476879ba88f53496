"""What the node and graph classifiers share."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.graphs import Graph
from kerasgx.graphs.features import dense
from kerasgx.graphs.neighbourhood import EdgeIndex, Field
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.models.architectures import Architecture
from kerasgx.models.classifier import Classifier
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.graph_network import GraphNetwork
from kerasgx.models.labels import Label


def relative(weights: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1, so that Keras's loss is their weighted mean."""
    return (weights / weights.mean()).astype(np.float32)


class GraphModel(Classifier):
    """A classifier that is built from an `Architecture`."""

    network: GraphNetwork

    def __init__(
        self,
        class_names: Sequence[Label],
        architecture: Architecture,
        scaling: FeatureScaling,
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, **kwargs)
        self.architecture, self.scaling = architecture, scaling

    def compile_defaults(self) -> None:
        optimizer = keras.optimizers.Adam(
            self.architecture.learning_rate,
            epsilon=1e-8,
            use_ema=self.architecture.weight_averaging > 0,
            ema_momentum=self.architecture.weight_averaging,
        )
        optimizer.build(self.trainable_variables)
        self.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        return loss if training or self.architecture.validate_penalty else loss - sum(self.losses)

    def field(self, graph: Graph, node: int | None) -> Field:
        """All that the answer for a node, or for the whole graph, depends on."""
        index, loops = EdgeIndex.of(graph), self.architecture.self_loops
        nodes, edges = index.part(node, self.architecture.rounds, loops)
        features = dense(self.scaling(graph.features[nodes]))
        focus = 0 if node is None else int(np.searchsorted(nodes, node))
        return Field(nodes, edges, features, index.degrees(nodes, loops), focus)

    @property
    def field_spec(self) -> dict[str, tf.TensorSpec]:
        """Of padded `Field`s."""
        return {
            "features": tf.TensorSpec((None, None, self.scaling.num_features)),
            "edges": tf.TensorSpec((None, None, 2), "int32"),
            "degrees": tf.TensorSpec((None, None)),
            "real": tf.TensorSpec((None, None), "bool"),
            "focus": tf.TensorSpec((None,), "int32"),
        }

    @property
    def attention_layers(self) -> list[keras.Layer]:
        layers = [*self.network.hidden, *self.network.head]
        return [layer for layer in layers if getattr(layer, "attention", None)]

    def field_logits(self, fields: dict[str, Tensor], edge_gates: Tensor | None = None) -> Tensor:
        """One row for each padded `Field`. Added self-loops have no gates.

        The fields run as one graph without the padding, which can be most of a batch.
        """
        places, listed = tf.where(fields["real"]), tf.where(fields["edges"][..., 0] >= 0)
        sizes = tf.reduce_sum(tf.cast(fields["real"], "int32"), axis=1)
        firsts = tf.gather(tf.cumsum(sizes, exclusive=True), listed[:, :1])
        sources, targets = tf.unstack(tf.gather_nd(fields["edges"], listed) + firsts, axis=1)
        count = tf.shape(places)[0]
        loops = tf.range(count if self.architecture.self_loops else 0)
        graph = EdgeList(tf.concat([sources, loops], 0), tf.concat([targets, loops], 0), (count,))
        graph.whole_degrees = tf.gather_nd(fields["degrees"], places)[:, None]
        if edge_gates is not None:
            graph.gates = tf.concat([tf.gather_nd(edge_gates, listed), tf.ones(tf.shape(loops))], 0)
        h = self.network(tf.gather_nd(fields["features"], places), edges=graph)
        return tf.cast(self.read_out(h, tf.cast(places, "int32"), fields), "float32")

    def read_out(self, h: Tensor, places: Tensor, fields: dict[str, Tensor]) -> Tensor:
        """Logits from the network's output, a row for each (field, node) of `places`."""
        raise NotImplementedError

    @property
    def schedule(self) -> dict[str, Any]:
        """`fit`'s defaults."""
        return {"epochs": self.architecture.epochs, "patience": self.architecture.patience}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "architecture": asdict(self.architecture),
            "scaling": asdict(self.scaling),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        parts = {
            "architecture": Architecture(**config["architecture"]),
            "scaling": FeatureScaling(**config["scaling"]),
        }
        return super().from_config(config | parts)
