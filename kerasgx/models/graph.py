"""Models that give one answer for each whole graph."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean, pstdev
from typing import Any, Self

import keras

from kerasgx.encoders.graphs import GraphEncoder
from kerasgx.feeds.graphs import TRAINING_BATCH_SIZE, GraphFeed
from kerasgx.graphs.examples import Graphs, as_graphs
from kerasgx.graphs.schema import GraphSchema
from kerasgx.models.answering import Answering, Classifier, Regressor, averaging_momentum
from kerasgx.models.architectures import optimizer_for, preset, recipe_for
from kerasgx.models.model import Model
from kerasgx.networks.architecture import Architecture
from kerasgx.networks.graph_readouts import PooledNetwork
from kerasgx.tasks import Task
from kerasgx.tasks.labels import Labels

_ANNEALED_EPOCHS, _ANNEALED_STEPS = 36, 1000
_DEFAULTS: dict[str, Any] = {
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
_DEFAULTS_OF: dict[str, dict[str, Any]] = {
    "gat": {"units": 16},
    "gatv2": {"units": 16},
    "residual": {
        "units": 96,
        "learning_rate": 3e-3,
        "aggregation": "sum",
        "anneal": True,
        "batch_size": 32,
    },
}


class GraphModel(Answering, Model):
    """Message passing, pooling over the nodes, and a small multilayer perceptron."""

    schema_class = GraphSchema
    schema: GraphSchema

    def __init__(
        self,
        task: Task,
        schema: GraphSchema,
        architecture: dict[str, Any],
        pooling: str = "sum",
        usual_size: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        shape, sizes = Architecture(**architecture), (schema.scaling.num_features, len(task.names))
        network = PooledNetwork(shape, *sizes, pooling, usual_size, dtype=kwargs.get("dtype"))
        settings = {"architecture": architecture, "pooling": pooling, "usual_size": usual_size}
        encoder = GraphEncoder(schema)
        super().__init__(task, schema, encoder, network, recipe_for(shape), settings, **kwargs)
        self.architecture = shape

    @classmethod
    def from_data(
        cls,
        graphs: Graphs,
        labels: Labels | None = None,
        architecture: str | None = None,
        *,
        pooling: str | None = None,
        normalize: str | None = "auto",
        task: Task | None = None,
        **options: Any,
    ) -> Self:
        """A compiled model, sized for these graphs and labels.

        Args:
            graphs: A list of `gx.Graph` or of SMILES, or a Spektral `Dataset`.
            labels: One label or target a graph. By default each graph's own `label`.
            architecture, normalize, **options: As for `NodeClassifier.from_data`. The defaults suit
                small graphs: four layers of 64, no dropout, jumping knowledge. The architecture is
                `"residual"` if the edges have features or weights, and otherwise `"sage"`.
            pooling: A method of `GraphPooling`, or `"mixed"` for the mean, the sum and the largest.
                The default is `"mixed"` for a residual classifier, and otherwise `"sum"`.
            task: By default it is found from the labels.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the labels do not suit this model, if the graphs differ in their number
                of features, or if an option is unknown.

        Example:
            >>> graphs = [gx.Graph([[n], [1]], [(0, 1)], label=n % 2) for n in range(4)]
            >>> gx.models.GraphClassifier.from_data(graphs, num_layers=2).architecture.name
            'sage'
        """
        if "consistency" in options:
            raise ValueError("`consistency` is an option of NodeClassifier only.")
        graphs = as_graphs(graphs, node_labels=False)
        schema = GraphSchema.fitted(graphs, normalize)
        edge_values = schema.edge_scaling.num_values
        architecture = architecture or ("residual" if edge_values else "sage")
        labels = [graph.label for graph in graphs] if labels is None else labels
        task, targets = cls.task_and_targets(task, labels, len(graphs))
        defaults = _DEFAULTS | _DEFAULTS_OF.get(architecture, {})
        steps = len(graphs) / ((defaults | options).get("batch_size") or TRAINING_BATCH_SIZE)
        defaults["weight_averaging"] = averaging_momentum(steps)
        if (defaults | options).get("anneal"):
            # The last epochs, at a low rate, are the best, so none is skipped.
            epochs = min(max(round(_ANNEALED_STEPS / steps), _ANNEALED_EPOCHS), _DEFAULTS["epochs"])
            defaults |= {"epochs": epochs, "patience": epochs}
        shape = preset(architecture, defaults, options, edge_values)
        sizes = [graph.num_nodes for graph in graphs]
        usual_pooling = "mixed" if architecture == "residual" and not task.is_quantity else "sum"
        pooling = pooling or usual_pooling
        splits_sum = pooling == "mixed" or (pooling == "sum" and task.is_quantity)
        usual_size = [fmean(sizes), max(pstdev(sizes), 1.0)] if splits_sum else None
        model = cls(task, schema.reaching(shape), asdict(shape), pooling, usual_size)
        return model.prepare(optimizer_for(shape), targets)

    def feed(self, x: Graphs) -> GraphFeed:
        """Graphs, ready to be cut into batches."""
        return GraphFeed(self.schema, x)


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphClassifier(Classifier, GraphModel):
    """Classifies whole graphs of any size. Make one with `from_data`.

    Example:
        >>> graphs = [gx.Graph([[n], [1]], [(0, 1)], label="ab"[n % 2]) for n in range(4)]
        >>> gx.models.GraphClassifier.from_data(graphs).predict(graphs).shape
        (4, 2)
    """

    regressor_name = "GraphRegressor"


@keras.saving.register_keras_serializable(package="kerasgx")
class GraphRegressor(Regressor, GraphModel):
    """Predicts one or several numbers for each whole graph. Make one with `from_data`.

    Example:
        >>> graphs = [gx.Graph([[n], [1]], [(0, 1)], label=0.37 * n) for n in range(4)]
        >>> gx.models.GraphRegressor.from_data(graphs).predict(graphs).shape
        (4,)
    """
