"""A model that says which nodes of a graph are likely to be linked."""

from collections.abc import Hashable, Iterable
from dataclasses import asdict, fields, replace
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

import keras
import numpy as np
import pandas as pd

from kerasgx.encoders.links import LinkBatch, LinkEncoder
from kerasgx.feeds.feed import Batching
from kerasgx.feeds.links import LinkFeed, link_batch
from kerasgx.files import PathLike
from kerasgx.graphs import Graph, links
from kerasgx.graphs.batching import join_edges
from kerasgx.graphs.examples import is_one_node, node_positions
from kerasgx.graphs.features import Features, check_width, is_mostly_zeros
from kerasgx.graphs.link_schema import LinkSchema, node_names, one_graph
from kerasgx.graphs.links import Pairs, PairsById
from kerasgx.graphs.ranking import Scorer
from kerasgx.layers.checks import check_count
from kerasgx.models.model import Model
from kerasgx.networks.links import LinkNetwork, LinkSettings
from kerasgx.tasks import Task
from kerasgx.tasks.links import LINK, NO_LINK, RECALL_AT, Linking
from kerasgx.tracing import Traced
from kerasgx.training.fitting import Fitting
from kerasgx.training.labelled import Split
from kerasgx.training.links import LinkFitting
from kerasgx.training.loop import Callbacks, Figures
from kerasgx.training.trainable import Recipe
from kerasgx.training.trials import trial_loss

_WITH_OWN_VECTORS: dict[str, Any] = {
    "units": 64,
    "steps": 3,
    "teleport": 0.2,
    "self_loops": False,
    "temperature": 0.15,
    "dropout": 0.0,
    "hidden_share": 0.0,
    "rivals": 4096,
    "learning_rate": 0.05,
    "epochs": 500,
}
_VALIDATION_SHARE, _ENOUGH_TO_VALIDATE, _FEWEST_TO_CHOOSE = 0.05, 100, 500
_TRIAL_EPOCHS, _TRIAL_PATIENCE = 100, 10
_PROBED_NODES = 20_000
_PLAIN_SHARE, _MOST_PLAIN_VALUES = 1.5, 2**25


@keras.saving.register_keras_serializable(package="kerasgx")
class LinkPredictor(Model):
    """Scores pairs of nodes, and lists each node's likeliest new links. Make one with `from_data`.

    A link has no direction. The graph may have one kind of node, or users and items.

    Example:
        >>> graph = gx.Graph(None, [(0, 1), (1, 2), (2, 0), (2, 3)], directed=False)
        >>> model = gx.models.LinkPredictor.from_data(graph)
        >>> model.predict(graph, [(0, 3), (1, 3)]).shape
        (2,)
    """

    schema_class = LinkSchema
    schema: LinkSchema
    network: LinkNetwork

    def __init__(
        self, task: Task, schema: LinkSchema, settings: dict[str, Any], **kwargs: Any
    ) -> None:
        checked = LinkSettings(**settings)
        encoder, network = LinkEncoder(schema), LinkNetwork(checked, schema)
        recipe = Recipe(checked.epochs, checked.patience)
        super().__init__(task, schema, encoder, network, recipe, {"settings": settings}, **kwargs)
        self.settings, self._runner = checked, _Runner(self.encoder, self.network)

    @classmethod
    def from_data(
        cls,
        graph: Graph,
        *,
        items: Iterable[Hashable] | Literal["auto"] | None = "auto",
        own_vectors: bool | None = None,
        normalize: str | None = "auto",
        **options: Any,
    ) -> Self:
        """A compiled model, sized for this graph.

        Args:
            graph: Its edges are the known links. It needs no features and no labels.
            items: Where all links join a user and an item: the items. By default they are found,
                if no source is also a target or the nodes of one kind come first. None says that
                there is one kind of node.
            own_vectors: Whether each node learns a vector of its own. Without features it must;
                with them, both ways are tried by default, and validation links decide.
            normalize: As for `NodeClassifier.from_data`.
            **options: Fields of `LinkSettings`, such as `units`, `steps` and `learning_rate`.

        Returns:
            The model, not yet trained.

        Raises:
            ValueError: If the graph has no link, if one joins two of a kind, or if an option is
                unknown.
        """
        graph, known = one_graph(graph), [field.name for field in fields(LinkSettings)]
        if unknown := sorted(options.keys() - known):
            raise ValueError(f"The options of a LinkPredictor are {known}. Received: {unknown}")
        schema = LinkSchema.of(graph, normalize, _read_items(graph, items))
        data = _for_training(schema, graph, None, None)
        if own_vectors is False and not schema.reads_features:
            raise ValueError("The graph has no features, so its nodes need `own_vectors`.")

        features = schema.scaling(schema.features_of(data.graph))
        are_words = is_mostly_zeros(features) and np.prod(features.shape) <= _MOST_PLAIN_VALUES
        usual: dict[str, Any] = {"plain_share": _PLAIN_SHARE if are_words else 0.0}

        def build(with_vectors: bool) -> Any:
            settings = LinkSettings(**usual | (_WITH_OWN_VECTORS if with_vectors else {}) | options)
            with_nodes = replace(schema, known_nodes=node_names(graph) if with_vectors else ())
            model = cls(Linking(), with_nodes.reaching(settings), asdict(settings))
            _start_from(features, model.network)
            optimizer = keras.optimizers.Adam(settings.learning_rate, epsilon=1e-8)
            optimizer.build(model.trainable_variables)
            model.compile(optimizer)
            return model

        def loss(with_vectors: bool) -> float:
            return trial_loss(lambda: build(with_vectors), data, _TRIAL_EPOCHS, _TRIAL_PATIENCE)

        if own_vectors is None and schema.reads_features and len(data.pairs) >= _FEWEST_TO_CHOOSE:
            own_vectors = min((False, True), key=loss)
        return build(bool(own_vectors) or not schema.reads_features)

    def feed(self, x: Pairs | Graph) -> LinkFeed:
        """Pairs, or else all of a graph's links, ready to be cut into batches."""
        pairs = x if isinstance(x, Pairs) else _for_training(self.schema, x, None, 0)
        return LinkFeed(self.schema, self.settings, pairs, self._runner)

    def fitting(self, split: Split, batching: Batching) -> Fitting:
        """Returns the object that trains the model on these links."""
        return LinkFitting(self, self._steps, split, batching)

    def fit(  # type: ignore[override]
        self,
        graph: Graph,
        *,
        epochs: int | None = None,
        patience: int | Literal["auto"] | None = "auto",
        batch_size: int | None = None,
        validation_split: float | None = None,
        validation_data: PairsById | None = None,
        checkpoint: PathLike | None = None,
        callbacks: Callbacks = None,
        initial_epoch: int = 0,
        verbose: int | str = "auto",
    ) -> keras.callbacks.History:
        """Learns to rank the graph's links above random pairs, stops early, and calibrates.

        Validation links are taken out of the graph, in both directions, for the whole of training.

        Args:
            graph: The known links. Leave those of a test out.
            batch_size: The most links that a step learns from. Each step runs the whole graph.
            validation_split: The share of the links to hold out. By default a twentieth, and up to
                a fifth of few.
            validation_data: Links to validate on instead.
            epochs, patience, checkpoint, callbacks, initial_epoch, verbose: As for every model.

        Returns:
            The `History`. Its loss is that of the ranking.
        """
        return super().fit(
            _for_training(self.schema, graph, validation_data, validation_split),
            epochs=epochs,
            patience=patience,
            batch_size=batch_size,
            validation_split=0,
            checkpoint=checkpoint,
            callbacks=callbacks,
            initial_epoch=initial_epoch,
            verbose=verbose,
        )

    def predict(self, graph: Graph, pairs: PairsById) -> np.ndarray:  # type: ignore[override]
        """The probability that each pair is a link, if links and random pairs are equally common.

        All edges of the graph carry messages, so pass it without the links that you test on.

        Args:
            graph: The graph that the model was trained on, or a later state of it.
            pairs: Rows of two nodes, by id if the graph has ids and otherwise by position.
        """
        return self.task.shaped(self.predict_rows(Pairs.by_id(one_graph(graph), pairs)))

    def predict_on_batch(self, graph: Graph, pairs: PairsById) -> np.ndarray:  # type: ignore[override]
        """Calls `predict`. Keras expects a method of this name."""
        return self.predict(graph, pairs)

    def top_k(
        self,
        graph: Graph,
        nodes: Hashable | list[Hashable] | range | np.ndarray,
        k: int = 10,
        *,
        candidates: Iterable[Hashable] | None = None,
    ) -> pd.DataFrame:
        """Each node's likeliest links, of those that it does not have yet.

        Args:
            graph: As for `predict`.
            nodes: One node, or a list.
            k: How many to list for each.
            candidates: The nodes to choose from. By default all, or all of the other kind.

        Returns:
            The columns `node`, `rank` (from 1), `candidate` and `probability`.

        Example:
            >>> ids = ["ann", "bo", "tea", "jam"]
            >>> graph = gx.Graph(None, [(0, 2), (1, 2), (1, 3)], node_ids=ids)
            >>> gx.models.LinkPredictor.from_data(graph).top_k(graph, "ann").candidate.tolist()
            ['jam']
        """
        check_count("k", k)
        graph, everyone = self.schema.graph(graph), np.arange(one_graph(graph).num_nodes)
        listed: Any = [nodes] if is_one_node(graph, nodes) else nodes
        asked, is_item = np.array(node_positions(graph, listed), int), self.schema.is_item(graph)
        groups = [(np.ones(len(asked), bool), everyone)]
        if candidates is not None:
            groups = [(groups[0][0], np.unique(np.array(node_positions(graph, candidates), int)))]
        elif is_item is not None:
            groups = [(is_item[asked] == kind, everyone[is_item != kind]) for kind in (False, True)]
        scorer, found = self._runner(graph), []
        for mask, others in groups:
            best, scores = scorer.top(graph, asked[mask], others, k)
            rows, ranks = np.nonzero(np.isfinite(scores))
            columns = np.flatnonzero(mask)[rows], ranks + 1, best[rows, ranks], scores[rows, ranks]
            found.append(columns)
        rows, ranks, best, scores = map(np.concatenate, zip(*found, strict=True))
        outputs = self.calibration([np.stack([np.zeros_like(scores), scores], axis=1)])
        ids = np.fromiter(graph.node_ids, object) if graph.node_ids else everyone
        table = {"node": ids[asked[rows]], "rank": ranks, "candidate": ids[best]}
        table["probability"] = self.task.shaped(self.task.predictions(outputs).numpy())
        return pd.DataFrame(table).iloc[np.argsort(rows, kind="stable")].reset_index(drop=True)

    def scorer(self, graph: Graph) -> Scorer:
        """The nodes' vectors, whose products are the pairs' scores before calibration."""
        return self._runner(self.schema.graph(graph))

    def test_pairs(self, graph: Graph, test: PairsById) -> tuple[Pairs, list[str]]:
        """Returns the test links and as many random pairs, with a label for each.

        The graph that comes with the pairs lacks the test links.
        """
        graph = self.schema.graph(graph)
        is_item = self.schema.is_item(graph)
        linked = links.distinct_links(links.pair_positions(graph, test), graph, is_item)
        unlinked = links.unlinked_pairs(linked, graph, is_item)
        if not len(unlinked):
            raise ValueError("A test needs at least one link, and one pair that is not linked.")
        pairs = Pairs(links.without_links(graph, linked), np.vstack([linked, unlinked]))
        return pairs, [LINK] * len(linked) + [NO_LINK] * len(unlinked)

    def evaluate(  # type: ignore[override]
        self, graph: Graph, test: PairsById, *, k: int = RECALL_AT, return_dict: bool = False
    ) -> list[float] | Figures:
        """How well the model finds these links, which carry no message while it is tested.

        Args:
            graph: With or without the test links.
            test: Links that the model was not trained on.
            k: How many of each node's likeliest links count for the recall.
            return_dict: As in Keras.

        Returns:
            The log loss and the AUC against as many random pairs, and the recall at k: the share
            of a node's test links that are in its `top_k`, averaged over nodes or users.
        """
        pairs, labels = self.test_pairs(graph, test)
        targets, rule = self.task.encode(labels, len(labels)), self.calibration.rule()
        scored = self.task.score(targets, self.predict_rows(pairs), rule)
        linked, is_item = pairs.pairs[targets == 1], self.schema.is_item(pairs.graph)
        recall = self._runner(pairs.graph).recall(pairs.graph, linked, is_item, k)
        figures = {"loss": scored["log_loss"], "auc": scored["auc"], f"recall_at_{k}": recall}
        return figures if return_dict else list(figures.values())

    def test_on_batch(  # type: ignore[override]
        self, graph: Graph, test: PairsById, return_dict: bool = False
    ) -> list[float] | Figures:
        """Calls `evaluate`. Keras expects a method of this name."""
        return self.evaluate(graph, test, return_dict=return_dict)


class _Runner:
    """Computes the vectors of all nodes. It caches a graph's tensors while that graph exists."""

    def __init__(self, encoder: LinkEncoder, network: LinkNetwork) -> None:
        self._schema = encoder.schema
        self._vectors = Traced(lambda batch: network.vectors(encoder(batch)))
        self._kept: WeakKeyDictionary[Graph, LinkBatch] = WeakKeyDictionary()

    def __call__(self, graph: Graph) -> Scorer:
        schema = self._schema
        if graph not in self._kept:
            check_width(schema.features_of(graph), schema.scaling.num_features)
            edges = join_edges([graph], schema.self_loops, schema.edge_scaling)
            self._kept[graph] = link_batch(schema, graph, edges, training=False)
        vectors = self._vectors(self._kept[graph]).numpy()
        return Scorer(vectors, vectors)


def _read_items(graph: Graph, items: Any) -> np.ndarray | None:
    if items is None or (isinstance(items, str) and items == "auto"):
        return None if items is None else links.item_mask(graph)
    is_item = np.isin(np.arange(graph.num_nodes), node_positions(graph, items))
    if len(alike := graph.edges[is_item[graph.edges].sum(axis=1) != 1]):
        ends = [node_names(graph)[node] for node in alike[0]]
        raise ValueError(f"Each link must join a user and one of the `items`. Received: {ends}")
    return is_item


def _for_training(schema: LinkSchema, graph: Graph, given: Any, share: float | None) -> Pairs:
    """The links to learn from, in the graph without the validation links."""
    graph = schema.graph(graph)
    is_item = schema.is_item(graph)
    known = links.distinct_links(graph.edges, graph, is_item)
    if given is not None:
        held = links.distinct_links(links.pair_positions(graph, given), graph, is_item)
    else:
        usual = np.clip(_ENOUGH_TO_VALIDATE / max(len(known), 1), _VALIDATION_SHARE, 0.2)
        held = known[links.drawn_by_name(known, graph, usual if share is None else share)]
    rest = links.without_links(graph, held)
    if not len(rest.edges):
        raise ValueError("The graph has no link between two different nodes to learn from.")
    learned = links.distinct_links(rest.edges, rest, is_item)
    return Pairs(rest, learned, held, links.unlinked_pairs(held, graph, is_item))


def _start_from(features: Features, network: LinkNetwork) -> None:
    """Initialises the projection so that nodes with similar features get similar vectors.

    Sparse features are taken for words, and are weighted by TF-IDF first.
    """
    from sklearn.utils.extmath import randomized_svd

    if network.projection is None:
        return
    rng, units = np.random.default_rng(0), network.settings.units
    sample = features[np.sort(rng.permutation(features.shape[0])[:_PROBED_NODES])]
    rarity = np.ones(sample.shape[1])
    if is_mostly_zeros(sample):
        rarity += np.log((1 + sample.shape[0]) / (1 + (sample != 0).sum(axis=0)))
    axes = randomized_svd(sample * rarity, min(units, *sample.shape), random_state=0)[2].T
    rotation = np.linalg.qr(rng.standard_normal((units, units)))[0][: axes.shape[1]]
    kernel = rarity[:, None] * axes @ rotation
    network.projection.kernel.assign(kernel / _usual_length(sample @ kernel))
    if network.plain_share is not None:
        network.feature_factors.assign(rarity / _usual_length(sample * rarity))


def _usual_length(rows: Features) -> float:
    return float(np.sqrt((rows * rows).sum() / rows.shape[0])) or 1.0
