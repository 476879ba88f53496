from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kerasgx.graphs import Graph
from kerasgx.graphs.batching import EvenBatches, GraphSet, in_batches, join_features
from kerasgx.graphs.converters import as_graphs
from kerasgx.graphs.features import dense
from kerasgx.layers import GraphPooling
from kerasgx.layers.checks import check_count
from kerasgx.layers.neighbours import EdgeList, Tensor
from kerasgx.models.architectures import Architecture, preset
from kerasgx.models.classifier import ClassWeight, averaging_momentum, validation_rows
from kerasgx.models.feature_scaling import FeatureScaling
from kerasgx.models.graph_model import GraphModel, relative
from kerasgx.models.graph_network import GraphNetwork
from kerasgx.models.labels import Label, as_labels, find_classes
from kerasgx.models.step_model import Step

_DEFAULTS = {
    "units": 64,
    "num_layers": 4,
    "num_heads": 4,
    "residual": True,
    "dropout": 0.0,
    "edge_dropout": 0.0,
    "jumping_knowledge": "concat",
    "learning_rate": 4e-3,
    "weight_decay": 0.0,
    "later_weight_decay": 0.0,
    "epochs": 200,
    "patience": 20,
}
_HEAD_UNITS = 64
_BATCH_SIZE = 64
_PREDICT_BATCH_SIZE = 256

Labels = Iterable[Label] | None


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphClassifier(GraphModel):
    """Classifies whole graphs of any size: graph network -> pooling -> MLP. See `from_data`.

    Wherever it takes `graphs`, that is a list of `gx.Graph` or a Spektral `Dataset`, and `labels`
    defaults to the graphs' own.
    """

    kind = "graph"

    def __init__(
        self,
        class_names: Sequence[Label],
        architecture: Architecture,
        scaling: FeatureScaling,
        pooling: str = "sum",
        **kwargs: Any,
    ) -> None:
        super().__init__(class_names, architecture, scaling, **kwargs)
        self.network = GraphNetwork(
            architecture, scaling.num_features, None, dtype=self.dtype_policy
        )
        self.pool = GraphPooling(pooling, dtype="float32")
        self.hidden = keras.layers.Dense(_HEAD_UNITS, activation="relu", dtype="float32")
        # Sums over many nodes are large, so the last layer starts small.
        small = keras.initializers.RandomNormal(stddev=0.01)
        self.head = keras.layers.Dense(len(class_names), kernel_initializer=small, dtype="float32")
        self.pool.build((None, self.network.output_units))
        self.hidden.build((None, self.network.output_units))
        self.head.build((None, _HEAD_UNITS))
        self.built = True

    @classmethod
    def from_data(
        cls,
        graphs: Any,
        labels: Labels = None,
        architecture: str = "sage",
        *,
        pooling: str = "sum",
        normalize: str | None = "auto",
        **options: Any,
    ) -> GraphClassifier:
        """A compiled model, sized for these graphs and labels.

        Args:
            architecture, normalize, **options: As for `NodeClassifier`. The defaults suit small
                graphs: four layers of 64, no dropout, jumping knowledge and weight averaging.
            pooling: A method of `GraphPooling`.
        """
        if "consistency" in options:
            raise ValueError("`consistency` is an option of NodeClassifier only.")
        graphs = as_graphs(graphs, node_labels=False)
        scaling = FeatureScaling.fitted(join_features(graphs), normalize)
        defaults = _DEFAULTS | ({"units": 16} if architecture in ("gat", "gatv2") else {})
        defaults["weight_averaging"] = averaging_momentum(len(graphs) / _BATCH_SIZE)
        settings = preset(architecture, defaults, options)
        model = cls(find_classes(_labels_of(graphs, labels)), settings, scaling, pooling)
        model.compile_defaults()
        return model

    def call(self, batch: dict[str, Tensor], training: bool = False) -> Tensor:
        """Probabilities for a `GraphSet.batch`."""
        x, count = batch["features"], ops.shape(batch["node_counts"])[0]
        edges = EdgeList(batch["sources"], batch["targets"], ops.shape(x)[:1], is_sorted=True)
        h = self.network(x, edges=edges, training=training)
        pooled = self.pool(h, graph_ids=batch["graph_ids"], num_graphs=count + 1)[:count]
        return keras.activations.softmax(self.head(self.hidden(pooled)))

    def read_out(self, h: Tensor, places: Tensor, fields: dict[str, Tensor]) -> Tensor:
        pooled = self.pool(h, graph_ids=places[:, 0], num_graphs=tf.shape(fields["real"])[0])
        return self.head(self.hidden(pooled))

    def inputs_spec(self, training: bool) -> dict[str, tf.TensorSpec] | None:
        if training:
            return None
        # One pass over graphs of new sizes would not repay compiling for them.
        names = ("sources", "targets", "graph_ids", "node_counts")
        spec = {name: tf.TensorSpec([None], "int32") for name in names}
        return spec | {"features": tf.TensorSpec([None, self.scaling.num_features])}

    def share_of(self, inputs: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
        first, end = np.searchsorted(inputs["graph_ids"], [rows[0], rows[-1] + 1]).tolist()
        own = (inputs["targets"] >= first) & (inputs["targets"] < end)
        return {name: inputs[name][own] - first for name in ("sources", "targets")} | {
            "features": inputs["features"][first:end],
            "graph_ids": inputs["graph_ids"][first:end] - int(rows[0]),
            "node_counts": inputs["node_counts"][rows],
        }

    def fit(
        self,
        graphs: Any,
        labels: Labels = None,
        *,
        batch_size: int = _BATCH_SIZE,
        validation_split: float = 0.1,
        validation_data: Any = None,
        class_weight: ClassWeight = None,
        sample_weight: Sequence[float] | None = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """Trains on random batches of equal size; a few graphs an epoch may be drawn twice.

        Args:
            validation_split: A share of each class, if there is no `validation_data`.
            validation_data: Graphs, or a tuple (graphs, labels).
            class_weight: Weights by class name, or `"balanced"`.
            **options: `epochs`, `patience`, `callbacks`, `initial_epoch`, `verbose` and
                `checkpoint`, as for `NodeClassifier.fit`.
        """
        check_count("batch_size", batch_size)
        data, y = self._labelled(graphs, labels)
        weights = relative(self.example_weights(y, class_weight, sample_weight))
        rng, held = self.new_rng(), np.zeros(len(y), bool)
        if validation_data is None:
            held = validation_rows(y, validation_split)
            validation = _steps(data, y, weights, np.flatnonzero(held))
        else:
            pair = isinstance(validation_data, tuple) and not isinstance(validation_data[0], Graph)
            validation = self._test_steps(*validation_data if pair else (validation_data, None))
        batches = EvenBatches(data, np.flatnonzero(~held), batch_size, rng)

        def epoch() -> Iterator[Step]:
            return ((batch, y[rows], weights[rows]) for rows, batch in batches)

        return self.run_epochs(epoch, len(batches), validation, **self.schedule | options)

    def evaluate(self, graphs: Any, labels: Labels = None, **options: Any) -> Any:
        """The loss and metrics. `options` are `return_dict`, `callbacks` and `verbose`."""
        return self.run_evaluation(self._test_steps(graphs, labels), **options)

    def predict(
        self, graphs: Any, *, batch_size: int = _PREDICT_BATCH_SIZE, verbose: Any = 0
    ) -> np.ndarray:
        """Probabilities: one row a graph, one column for each of `class_names`."""
        check_count("batch_size", batch_size)
        graphs = as_graphs(graphs, node_labels=False)
        if not graphs:
            return self.predict_batches([], 0, verbose)
        data, parts = self._store(graphs), in_batches(np.arange(len(graphs)), batch_size)
        batches = ((rows, data.batch(rows)) for rows in parts)
        return self.predict_batches(batches, len(graphs), verbose)

    def _store(self, graphs: list[Graph]) -> GraphSet:
        features = dense(self.scaling(join_features(graphs)))
        return GraphSet(graphs, features, self.architecture.self_loops)

    def _labelled(self, graphs: Any, labels: Labels) -> tuple[GraphSet, np.ndarray]:
        graphs = as_graphs(graphs, node_labels=False)
        return self._store(graphs), self.class_indices(_labels_of(graphs, labels), len(graphs))

    def _test_steps(self, graphs: Any, labels: Labels) -> list[Step]:
        data, y = self._labelled(graphs, labels)
        return _steps(data, y, np.ones(len(y), np.float32), np.arange(len(y)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pooling": self.pool.method}


def _labels_of(graphs: list[Graph], labels: Labels) -> list[Label]:
    return as_labels([graph.label for graph in graphs] if labels is None else labels, len(graphs))


def _steps(data: GraphSet, y: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> list[Step]:
    return [(data.batch(r), y[r], weights[r]) for r in in_batches(rows, _PREDICT_BATCH_SIZE)]
