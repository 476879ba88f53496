"""Models that give an answer for each node of a graph."""

from dataclasses import asdict, replace
from typing import Any, Self

import keras
import numpy as np

from kerasgx.encoders.graphs import NodeEncoder
from kerasgx.feeds.node_inputs import NodeInputs
from kerasgx.feeds.nodes import NodeFeed, node_labels, node_weights
from kerasgx.graphs.batching import join_features
from kerasgx.graphs.examples import Graphs, as_graphs
from kerasgx.graphs.feature_scaling import FeatureScaling
from kerasgx.graphs.features import is_mostly_zeros
from kerasgx.graphs.schema import NodeSchema
from kerasgx.models.answering import Answering, Classifier, Regressor
from kerasgx.models.architectures import optimizer_for, preset, recipe_for
from kerasgx.models.auto_architecture import Candidate, choose_architecture
from kerasgx.models.model import Model
from kerasgx.networks.architecture import Architecture
from kerasgx.networks.graph_readouts import NodeNetwork
from kerasgx.tasks import Task


class NodeModel(Answering, Model):
    """Message passing that ends in each node's outputs."""

    schema_class = NodeSchema
    schema: NodeSchema

    def __init__(
        self,
        task: Task,
        schema: NodeSchema,
        architecture: dict[str, Any],
        form: str = "edges",
        **kwargs: Any,
    ) -> None:
        shape, sizes = Architecture(**architecture), (schema.scaling.num_features, len(task.names))
        if shape.consistency and not task.is_exclusive:
            raise ValueError("`consistency` is for nodes that have one class each.")
        network = NodeNetwork(shape, *sizes, dtype=kwargs.get("dtype"))
        settings = {"architecture": architecture, "form": form}
        encoder = NodeEncoder(schema)
        super().__init__(task, schema, encoder, network, recipe_for(shape), settings, **kwargs)
        self.architecture, self._inputs = shape, NodeInputs(schema, network.stack, form)

    @classmethod
    def from_data(
        cls,
        graph: Graphs,
        architecture: str | None = None,
        *,
        form: str = "edges",
        normalize: str | None = "auto",
        task: Task | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model, sized for this graph and its labels.

        Args:
            graph: A `gx.Graph` with `labels`, a list of them, or a Spektral `Dataset`.
            architecture: `"gat"`, `"gatv2"`, `"gcn"`, `"sage"`, `"appnp"` or `"gcnii"`, with its
                paper's settings; `"residual"`; or `"mlp"`, which ignores edges. By default a few
                are trained briefly, and the one with the lowest validation loss is taken.
            form: `"edges"` works on edge lists. `"batched"` works on padded adjacency matrices,
                with the same weights and results, at a cost that grows with the nodes squared.
            normalize: `"rows"` makes each node's features sum to 1, `"standard"` standardises
                each feature, `"largest"` divides each by its largest value, and None does nothing.
                For sparse features `"auto"` takes rows, or in a residual network the largest.
            task: By default it is found from the labels.
            **options: Fields of `Architecture`, such as `units`, `num_layers`, `dropout`,
                `learning_rate` and `jumping_knowledge`.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, or if an option is unknown.

        Example:
            >>> graph = gx.Graph([[1], [2], [3]], [(0, 1), (1, 2)], ["a", None, "b"])
            >>> gx.models.NodeClassifier.from_data(graph, "gcn", units=8).class_names
            ['a', 'b']
        """
        graphs = as_graphs(graph, node_labels=True)
        schema = NodeSchema.fitted(graphs, normalize)
        graphs = schema.graphs(graphs)
        features, labels = join_features(graphs), node_labels(graphs)
        rows = np.flatnonzero(node_weights(graphs, "train"))
        unseen = [label for label in np.delete(labels, rows) if label is not None]
        task, targets = cls.task_and_targets(task, labels[rows], len(rows), unseen)
        of_task = {} if task.is_exclusive else _without_competing_classes(is_mostly_zeros(features))

        def build(candidate: Candidate, form: str = "edges") -> Any:
            defaults = candidate.defaults | of_task
            shape = preset(candidate.name, defaults, options, schema.edge_scaling.num_values)
            scaled = schema
            if shape.name == "residual" and normalize == "auto" and schema.scaling.method == "rows":
                # Rows that sum to 1 are tiny beside what the residual blocks add to them.
                scaled = replace(schema, scaling=FeatureScaling.fitted(features, "largest"))
            model = cls(task, scaled.reaching(shape), asdict(shape), form)
            return model.prepare(optimizer_for(shape), targets)

        if architecture is not None:
            return build(Candidate(architecture, {}), form)
        chosen = choose_architecture(graphs, build, options)
        return build(chosen, form)

    def feed(self, x: Graphs) -> NodeFeed:
        """The nodes of a graph, ready to be cut into batches."""
        return NodeFeed(self._inputs, self.schema.graphs(x))


def _without_competing_classes(has_sparse_features: bool) -> dict[str, Any]:
    """Returns the settings for a multi-label or regression task.

    They overrule those of the papers, which pick one class from a bag of words.
    """
    if has_sparse_features:
        return {"consistency": 0.0, "weight_decay": 5e-5, "later_weight_decay": 5e-5}
    # Dropping half of a few measurements leaves noise, which shrinks every prediction.
    return {"consistency": 0.0, "dropout": 0.0, "edge_dropout": 0.0}


@keras.saving.register_keras_serializable(package="kerasgx")
class NodeClassifier(Classifier, NodeModel):
    """Classifies the nodes of a graph. Make one with `from_data`.

    Example:
        >>> graph = gx.Graph([[1], [2], [3]], [(0, 1), (1, 2)], ["a", None, "b"])
        >>> gx.models.NodeClassifier.from_data(graph).predict(graph).shape
        (3, 2)
    """

    regressor_name = "NodeRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class NodeRegressor(Regressor, NodeModel):
    """Predicts one or several numbers for each node of a graph. Make one with `from_data`.

    Example:
        >>> graph = gx.Graph([[1], [2], [3]], [(0, 1), (1, 2)], [0.5, None, 2.25])
        >>> gx.models.NodeRegressor.from_data(graph).predict(graph).shape
        (3,)
    """
