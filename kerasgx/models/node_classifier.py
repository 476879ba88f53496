from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy.special import softmax

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import join_features
from kerasgx.graphs.converters import as_graphs
from kerasgx.layers.checks import MAX_DENSE_VALUES, check_choice, check_count, check_dense_size
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.layers.sparse_features import SparseFeatures
from kerasgx.models.architectures import Architecture, preset
from kerasgx.models.auto_architecture import choose_architecture
from kerasgx.models.classifier import ClassWeight, validation_rows
from kerasgx.models.epoch_model import Steps
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.graph_model import GraphModel, relative
from kerasgx.models.graph_network import GraphNetwork
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.layer_by_layer import LayerByLayer
from kerasgx.models.node_blocks import (
    SampledSteps,
    block_spec,
    edge_list,
    read_fanout,
    share_of_block,
)
from kerasgx.models.node_data import NodeInputs, evaluation_weights, node_labels, node_weights
from kerasgx.models.step_model import Step

_SHARPNESS = 2
MAX_FULL_BATCH_EDGES = 15_000_000
_BLOCK_NODES = 4096
_LEAST = {"epochs": 10, "patience": 2}

Labelled = tuple[np.ndarray, np.ndarray, np.ndarray]
"""(nodes, class indices, weights)."""


@keras.saving.register_keras_serializable(package="kerasgx")
class NodeClassifier(GraphModel):
    """Classifies the nodes of a graph. See `from_data`.

    Wherever it takes a `graph`, that is a `gx.Graph`, a list of them or a Spektral `Dataset`.
    """

    kind = "node"

    def __init__(
        self,
        class_names: Sequence[Label],
        architecture: Architecture,
        scaling: FeatureScaling,
        form: str = "edges",
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, architecture, scaling, **kwargs)
        check_choice("form", form, ("edges", "batched"))
        self.form = form
        self._node_inputs = NodeInputs(scaling, architecture, form)
        self.network = GraphNetwork(
            architecture, scaling.num_features, len(class_names), dtype=self.dtype_policy
        )
        self._layer_by_layer = LayerByLayer(self.network, scaling)
        self._spec: dict[str, tf.TensorSpec] | None = None
        self.built = True

    @classmethod
    def from_data(
        cls,
        graph: Any,
        architecture: str | None = None,
        *,
        form: str = "edges",
        normalize: str | None = "auto",
        **options: Any,
    ) -> NodeClassifier:
        """A compiled model, sized for this graph.

        Args:
            architecture: `"gat"`, `"gatv2"`, `"gcn"`, `"sage"`, `"appnp"` or `"gcnii"`, with its
                paper's settings; or `"mlp"`, which ignores edges. By default it is chosen by how
                far the edges help to predict the training labels.
            form: `"edges"` works on edge lists. `"batched"` works on padded adjacency matrices,
                with the same weights and results, at a cost that grows with the nodes squared.
            normalize: `"rows"` makes each node's features sum to 1, `"standard"` standardises
                each feature, and None does neither. `"auto"` takes rows for sparse features.
            **options: Fields of `Architecture`, such as `units`, `num_layers`, `dropout`,
                `learning_rate` and `jumping_knowledge`.
        """
        graphs = as_graphs(graph, node_labels=True)
        scaling = FeatureScaling.fitted(join_features(graphs), normalize)
        labels = [label for label in node_labels(graphs) if label is not None]
        class_names = find_classes(as_labels(labels, len(labels)))
        defaults: dict[str, Any] = {}
        if architecture is None:
            architecture, defaults = choose_architecture(graphs, scaling)
        model = cls(class_names, preset(architecture, defaults, options), scaling, form)
        model.compile_defaults()
        return model

    def call(self, inputs: dict[str, Any], training: bool = False) -> Tensor:
        """Probabilities for all nodes, or for those in `inputs["rows"]`."""
        if "logits" in inputs:
            return keras.activations.softmax(inputs["logits"])
        logits = self._logits(inputs, training)
        if training and self.architecture.consistency:
            passes = ops.softmax(ops.stack([logits, self._logits(inputs, training)]))
            goal = ops.stop_gradient(ops.mean(passes, axis=0)) ** _SHARPNESS
            goal /= ops.sum(goal, axis=-1, keepdims=True)
            disagreement = ops.mean(ops.sum(ops.square(passes - goal), axis=-1))
            self.add_loss(self.architecture.consistency * disagreement)
        if "rows" in inputs:
            logits = ops.take(logits, inputs["rows"], axis=0)
        return keras.activations.softmax(logits)

    def _logits(self, inputs: dict[str, Any], training: bool) -> Tensor:
        x = inputs.get("features")
        if "degrees" in inputs:
            logits = self.network(x, edges=edge_list(inputs, self.architecture), training=training)
        elif self.form == "batched":
            logits = self.network(
                x, adjacency=inputs["adjacency"], mask=inputs["mask"], training=training
            )
            logits = ops.take(ops.reshape(logits, (-1, logits.shape[-1])), inputs["real_rows"], 0)
        else:
            count = inputs["nodes"].shape[0]
            if x is None:
                shape = (count, self.scaling.num_features)
                x = SparseFeatures(shape, inputs["by_row"], inputs.get("by_column"))
            edges = EdgeList(inputs["sources"], inputs["targets"], (count,), is_sorted=True)
            logits = self.network(x=x, edges=edges, training=training)
        return ops.cast(logits, "float32")

    def read_out(self, h: Tensor, places: Tensor, fields: dict[str, Tensor]) -> Tensor:
        h = tf.scatter_nd(places, h, [*tf.unstack(tf.shape(fields["real"])), h.shape[-1]])
        return tf.gather(h, fields["focus"], batch_dims=1) if "focus" in fields else h

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec] | None:
        return self._spec and dict(self._spec)

    def share_of(self, inputs: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
        if "logits" in inputs:
            return super().share_of(inputs, rows)
        return share_of_block(inputs, rows, self.architecture.rounds)

    def fit(
        self,
        graph: Any,
        *,
        fanout: int | Sequence[int] | None = None,
        batch_size: int = 512,
        validation_split: float = 0.1,
        validation_data: Any = None,
        class_weight: ClassWeight = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """Trains on the labels of the graph's `train_mask`; by default in one step an epoch.

        Args:
            fanout: Train on `batch_size` nodes at a time, each with this many sampled neighbours a
                hop. A list has a number for each hop, nearest first.
            validation_split: The share of each class's training nodes to validate on, if there is
                no `validation_mask` and no `validation_data`.
            validation_data: Another graph to validate on.
            class_weight: Weights by class name, or `"balanced"`.
            **options: `callbacks`, `initial_epoch`, `verbose` and `checkpoint`, as for the text
                models. `epochs` and `patience` (None for no early stopping) default to the
                architecture's, divided among the steps of an epoch.
        """
        graphs, rng = self._read(graph), self.new_rng()
        weights, held = evaluation_weights(graphs, "train"), node_weights(graphs, "validation")
        others, others_weight = graphs, class_weight
        if validation_data is not None:
            others, others_weight = self._read(validation_data), None
            held = evaluation_weights(others, "validation")
        elif not held.any():
            rows = np.flatnonzero(weights)
            rows = rows[validation_rows(self._classes_at(graphs, rows), validation_split)]
            held[rows], weights[rows] = weights[rows], 0
        training = self._labelled(graphs, weights, class_weight)
        validation = [self._labelled(others, held, others_weight)] if held.any() else []
        if fanout is None:
            if (count := sum(len(each.edges) for each in graphs)) > MAX_FULL_BATCH_EDGES:
                raise ValueError(
                    f"One step may take {MAX_FULL_BATCH_EDGES:,} edges, and this graph has "
                    f"{count:,}. Sample neighbours: `fit(graph, fanout=10)`."
                )
            step, tests = (
                self._step(graphs, training, True),
                [self._step(others, v) for v in validation],
            )
            return self.run_epochs(lambda: [step], 1, tests, **self.schedule | options)

        check_count("batch_size", batch_size)
        if len(graphs) > 1 or len(others) > 1:
            raise ValueError(
                f"`fanout` is for one graph. Received: {max(len(graphs), len(others))}"
            )
        shared = self.scaling, self.architecture, read_fanout(fanout, self.architecture), batch_size
        steps = SampledSteps(graphs[0], *shared, training, rng)
        checks: Steps = SampledSteps(others[0], *shared, validation[0], None) if validation else []
        schedule: dict[str, Any] = {
            name: max(least, self.schedule[name] // len(steps)) for name, least in _LEAST.items()
        }
        with self._taking(block_spec(self.scaling.num_features)):
            return self.run_epochs(steps.__iter__, len(steps), checks, **schedule | options)

    @contextmanager
    def _taking(self, spec: dict[str, tf.TensorSpec]) -> Iterator[None]:
        """Steps on these inputs, in place of those compiled for whole graphs."""
        compiled = self.train_function, self.test_function
        self._spec, self.train_function, self.test_function = spec, None, None
        try:
            yield
        finally:
            self._spec, (self.train_function, self.test_function) = None, compiled

    def evaluate(self, graph: Any, split: str = "test", **options: Any) -> Any:
        """The loss and metrics on `"train"`, `"validation"` or `"test"` nodes.

        A graph with no masks is evaluated on all its labelled nodes. `options` are `return_dict`,
        `callbacks` and `verbose`.
        """
        graphs = self._read(graph)
        labelled = self._labelled(graphs, evaluation_weights(graphs, split))
        if not (_is_large(graphs) or self._is_replicated):
            return self.run_evaluation([self._step(graphs, labelled)], **options)
        logits = np.concatenate([self._layer_by_layer(each, _BLOCK_NODES) for each in graphs])
        with self._taking({"logits": tf.TensorSpec((None, len(self.class_names)))}):
            return self.run_evaluation(
                [({"logits": logits[labelled[0]]}, *labelled[1:])], **options
            )

    def predict(self, graph: Any, *, batch_size: int | None = None, verbose: Any = 0) -> Any:
        """Probabilities, one row a node; for several graphs, a list of such arrays.

        With `batch_size`, and for a large graph, it goes layer by layer, that many nodes at a time.
        The result is the same.
        """
        graphs = self._read(graph)
        if batch_size is not None or _is_large(graphs):
            size = _BLOCK_NODES if batch_size is None else batch_size
            parts = [softmax(self._layer_by_layer(each, size, verbose), axis=1) for each in graphs]
        else:
            self.make_predict_function()
            joined = self.predict_function(self._node_inputs.for_all(graphs)).numpy()
            parts = np.split(joined, np.cumsum([each.num_nodes for each in graphs[:-1]], dtype=int))
        return parts[0] if len(graphs) == 1 and not isinstance(graph, list | tuple) else parts

    def _read(self, graph: Any) -> list[Graph]:
        graphs = as_graphs(graph, node_labels=True)
        if self.form == "batched":
            nodes = max(graph.num_nodes for graph in graphs)
            for layer in [*self.network.hidden, *self.network.head]:
                check_dense_size((len(graphs), nodes, nodes), layer.values_per_edge)
        return graphs

    def _classes_at(self, graphs: list[Graph], rows: np.ndarray) -> np.ndarray:
        return self.class_indices(node_labels(graphs)[rows], len(rows))

    def _labelled(
        self, graphs: list[Graph], weights: np.ndarray, class_weight: ClassWeight = None
    ) -> Labelled:
        """Only the labels of the nodes with a weight are read."""
        rows = np.flatnonzero(weights)
        y = self._classes_at(graphs, rows)
        return rows, y, relative(self.example_weights(y, class_weight, weights[rows]))

    def _step(self, graphs: list[Graph], labelled: Labelled, training: bool = False) -> Step:
        rows, y, weights = labelled
        inputs = self._node_inputs.for_rows(graphs, rows, training)
        return inputs, tf.constant(y), tf.constant(weights)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"form": self.form}


def _is_large(graphs: list[Graph]) -> bool:
    """Features that are mapped from a file may be more than memory holds."""
    size = sum(graph.num_nodes + len(graph.edges) for graph in graphs)
    values = sum(graph.features.size for graph in graphs)
    return size > MAX_FULL_BATCH_EDGES or values > MAX_DENSE_VALUES
