"""A graph with node features, labels and masks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from kerasgx.graphs import arguments, converters
from kerasgx.graphs.features import Features
from kerasgx.graphs.named_columns import Names
from kerasgx.splits import hold_out

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import spektral

type Matrix = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix

MAX_DENSE_NODES = 20_000
_FEW_CLASSES, _NODES_PER_CLASS = 10, 10
_EDGE_DATA = ("edge_features", "edge_weights")
SPLITS = ("train", "validation", "test")


class Graph:
    """One graph. It copies and checks its data, and cannot be changed: see `replace`.

    Args:
        features: `(N, F)`, a NumPy array or a SciPy sparse matrix; or a DataFrame, whose columns of
            words are categories. A read-only float32 memory map stays on disk. None gives each
            node a one-hot feature of its own.
        edges: `(E, 2)` rows of (source, target); messages flow to the target. They are kept
            sorted by target. A repeated edge counts once, unless edges have features or weights.
        labels: For each node a class, a list of labels, a number, or a row of numbers. None, NaN
            and `unlabelled` mark a node that has none.
        label: The whole graph's class, labels, number or row of numbers.
        train_mask, validation_mask, test_mask: One boolean, or one weight, a node.
        directed: False adds the reverse of each edge. If most are listed both ways already, with
            the same data, only the missing reverses are added.
        edge_features: `(E, D)` numbers, or a DataFrame.
        edge_weights: `(E,)` strengths of at least 0.
        feature_names, edge_feature_names: By these a model finds features, and explanations name
            them. A DataFrame brings its own.
        smiles: The molecule whose atoms the nodes are. `from_smiles` sets it.
        node_ids: The nodes' own names.
        unlabelled: Pass None if -1 is a class or a value. Among other negative numbers it is one.

    Raises:
        ValueError: If the lengths differ, a feature is not finite, or an edge names no node.

    Example:
        >>> gx.Graph([[1.0], [2.0], [3.0]], [(0, 1)], ["a", "b", None], directed=False)
        <Graph of 3 nodes, 2 edges and 1 features>
    """

    features: Features
    edges: np.ndarray
    labels: np.ndarray | None
    """The nodes' labels as an object array, with None for a node that has none."""
    label: Any
    train_mask: np.ndarray | None
    validation_mask: np.ndarray | None
    test_mask: np.ndarray | None
    node_ids: tuple[Hashable, ...] | None
    directed: bool
    edge_features: np.ndarray | None
    """The edges' features, which like their weights are in the order of `edges`."""
    edge_weights: np.ndarray | None
    feature_names: Names | None
    edge_feature_names: Names | None
    smiles: str | None

    def __init__(
        self,
        features: Matrix | pd.DataFrame | None,
        edges: ArrayLike,
        labels: Iterable[Any] | None = None,
        *,
        label: object = None,
        train_mask: ArrayLike | None = None,
        validation_mask: ArrayLike | None = None,
        test_mask: ArrayLike | None = None,
        directed: bool = True,
        node_ids: Sequence[Hashable] | None = None,
        unlabelled: object = -1,
        edge_features: Matrix | pd.DataFrame | None = None,
        edge_weights: ArrayLike | None = None,
        feature_names: Sequence[str] | None = None,
        edge_feature_names: Sequence[str] | None = None,
        smiles: str | None = None,
    ) -> None:
        if features is None:
            listed = np.max(arguments.read_pairs(edges, arguments.MAX_NODES), initial=-1) + 1
            features = scipy.sparse.eye_array(listed if node_ids is None else len(node_ids))
        features, names = arguments.with_names("features", features, feature_names)
        of_edges, edge_names = arguments.with_names(
            "edge_features", edge_features, edge_feature_names
        )
        matrix = arguments.read_features(features)
        count = matrix.shape[0]
        given = zip(SPLITS, (train_mask, validation_mask, test_mask), strict=True)
        masks = {
            f"{name}_mask": arguments.read_mask(f"{name}_mask", mask, count) for name, mask in given
        }
        arguments.check_disjoint(masks)
        if node_ids is not None:
            arguments.check_length("node_ids", (len(node_ids),), count)
            arguments.check_distinct(node_ids)
        vars(self).update(
            masks,
            features=matrix,
            labels=None if labels is None else arguments.read_labels(labels, count, unlabelled),
            label=arguments.read_label(label),
            node_ids=None if node_ids is None else tuple(node_ids),
            directed=bool(directed),
            feature_names=names,
            edge_feature_names=edge_names,
            smiles=smiles,
            **arguments.read_edges(edges, count, directed, of_edges, edge_weights),
        )
        arguments.check_names("feature_names", names, matrix)
        arguments.check_names("edge_feature_names", edge_names, self.edge_features)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A Graph cannot be changed. Use `graph.replace({name}=...)`.")

    def __repr__(self) -> str:
        return (
            f"<Graph of {self.num_nodes:,} nodes, {len(self.edges):,} edges "
            f"and {self.num_features:,} features>"
        )

    @property
    def num_nodes(self) -> int:
        """How many nodes there are."""
        return int(self.features.shape[0])

    @property
    def num_features(self) -> int:
        """How many features each node has."""
        return int(self.features.shape[1])

    @property
    def has_edge_data(self) -> bool:
        """Whether the edges have features or weights."""
        return self.edge_features is not None or self.edge_weights is not None

    @property
    def labelled(self) -> np.ndarray:
        """Whether each node has a label."""
        if self.labels is None:
            return np.zeros(self.num_nodes, bool)
        return np.not_equal(self.labels, np.array(None))

    def replace(self, **changes: Any) -> Graph:
        """A copy with some of the constructor's arguments changed.

        Of new `edges`, those that the graph has already keep their features and weights. Features
        of another width, or in a DataFrame, do not keep the old names.
        """
        kept: dict[str, Any] = dict(vars(self))
        if "labels" not in changes:
            kept["unlabelled"] = None
        for name in ("features", "edge_features"):
            old, new = kept[name], changes.get(name, kept[name])
            if hasattr(new, "iloc") or np.shape(new)[1:] != np.shape(old)[1:]:
                kept[f"{name.removesuffix('s')}_names"] = None
        if (
            "edges" in changes
            or np.shape(changes.get("features", self.features))[0] != self.num_nodes
        ):
            kept["smiles"] = None
        if "edges" in changes and self.has_edge_data:
            present = [name for name in _EDGE_DATA if kept[name] is not None]
            if not changes.keys() & set(present):
                directed = changes.get("directed", self.directed)
                changes |= arguments.with_their_data(self, changes["edges"], directed) | {
                    name: changes[name] for name in _EDGE_DATA if name in changes
                }
            elif missing := [name for name in present if name not in changes]:
                raise ValueError(f"With new `edges` and their data, pass `{missing[0]}` too.")
        return Graph(**kept | changes)

    def with_masks(self, **masks: ArrayLike | None) -> Graph:
        """A copy with other masks. Unlike that from `replace`, it shares this graph's arrays."""
        graph = copy(self)
        vars(graph).update({k: arguments.read_mask(k, x, self.num_nodes) for k, x in masks.items()})
        arguments.check_disjoint({f"{name}_mask": vars(graph)[f"{name}_mask"] for name in SPLITS})
        return graph

    def split(self, validation: float = 0.1, test: float = 0.2, seed: int | None = 0) -> Graph:
        """A copy with new masks, which share out each class's nodes at random.

        Args:
            validation, test: The shares of the labelled nodes. The rest are for training.
            seed: The seed of the random choice.

        Raises:
            ValueError: If the graph has no labels, or the shares leave nothing for training.

        Example:
            >>> graph = gx.Graph(np.ones((20, 1)), [], [0, 1] * 10).split(0.1, 0.2)
            >>> int(graph.test_mask.sum())
            4
        """
        if not (validation >= 0 and test >= 0 and validation + test < 1):
            raise ValueError(f"The shares must sum to below 1. Received: {validation=}, {test=}")
        if self.labels is None:
            raise ValueError("A graph needs `labels` to be split.")
        rng, rest, masks = np.random.default_rng(seed), self.labelled, {}
        for name, share in (("test", test), ("validation", validation / (1 - test))):
            held = masks[f"{name}_mask"] = np.zeros(self.num_nodes, bool)
            held[rest] = hold_out(_strata(self.labels[rest]), share, rng)
            rest = rest & ~held
        return self.with_masks(train_mask=rest, **masks)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """The adjacency: row i has the weights, or 1, of the nodes that node i attends to."""
        weights, (sources, targets) = self.edge_weights, self.edges.T
        weights = np.ones(len(sources), np.float32) if weights is None else weights
        return scipy.sparse.csr_array((weights, (targets, sources)), (self.num_nodes,) * 2)

    def adjacency(self) -> np.ndarray:
        """`to_scipy()` as a dense, boolean matrix."""
        if self.num_nodes > MAX_DENSE_NODES:
            raise ValueError(
                f"A dense adjacency may have at most {MAX_DENSE_NODES:,} nodes. Use the edge-list "
                f"form, `graph.edges`. Received: {self.num_nodes:,} nodes"
            )
        return self.to_scipy().astype(bool).toarray()

    @staticmethod
    def from_scipy(
        adjacency: Matrix, features: Matrix, labels: Iterable[Any] | None = None, **options: Any
    ) -> Graph:
        """Makes a graph from a matrix whose entry (i, j) is an edge from i to j.

        Its entries are the weights, unless all are 1. If one is negative, they are a feature. The
        other arguments are the constructor's. For the matrix of `to_scipy`, pass its transpose.

        Example:
            >>> gx.Graph.from_scipy([[0, 1], [0, 0]], [[1], [2]]).edges.tolist()
            [[0, 1]]
        """
        edges = converters.matrix_edges(adjacency, features)
        return Graph(features, labels=labels, **converters.overruled(edges, options))

    @staticmethod
    def from_networkx(
        graph: nx.Graph,
        features: str | Sequence[str] | None = None,
        labels: str | None = None,
        *,
        edge_features: str | Sequence[str] | None = None,
        weight: str | None = "weight",
        **options: Any,
    ) -> Graph:
        """Makes a graph from one of networkx, directed or not, with any parallel edges.

        Args:
            features: The node attributes, numbers, vectors or categories, to join into features.
                With none, each node gets a one-hot feature of its own.
            labels: The node attribute that holds the class. Nodes may lack it.
            edge_features: The edge attributes to join into features. By default they are all that
                every edge has, except names.
            weight: The edge attribute that holds the weight, which is 1 where it is absent.

        Raises:
            ValueError: If a node lacks a feature, or no node has the label.

        Example:
            >>> import networkx as nx
            >>> gx.Graph.from_networkx(nx.karate_club_graph(), labels="club").labels[0]
            'Mr. Hi'
        """
        found = converters.from_networkx(graph, features, labels, edge_features, weight)
        return Graph(**converters.overruled(found, options))

    @staticmethod
    def from_spektral(source: spektral.data.Graph | spektral.data.Dataset, **options: Any) -> Graph:
        """Makes a graph from a Spektral `Graph`, or a `Dataset` of one with its masks."""
        return Graph(**converters.overruled(converters.from_spektral(source), options))

    @staticmethod
    def from_smiles(smiles: str, label: object = None) -> Graph:
        """Makes the graph of a molecule, with named features of its atoms and bonds.

        It needs RDKit: `pip install 'kerasgx[chem]'`. Hydrogens are counted at their atoms.

        Args:
            smiles: The molecule.
            label: Its class, labels or values.

        Raises:
            ValueError: If RDKit cannot read it.

        Example:
            >>> ethanol = gx.Graph.from_smiles("CCO", label=-0.77)
            >>> ethanol.num_nodes, ethanol.feature_names[0], ethanol.edge_feature_names[0]
            (3, 'element = C', 'bond = single')
        """
        from kerasgx.graphs.molecules import molecule_arguments

        return Graph(**molecule_arguments(smiles), label=label)


def _strata(labels: np.ndarray) -> np.ndarray:
    """Each node's class; or one stratum, for numbers and sets of labels that seldom repeat."""
    classes, strata = np.unique([str(label) for label in labels], return_inverse=True)
    seldom_repeat = len(classes) > max(_FEW_CLASSES, len(labels) / _NODES_PER_CLASS)
    return np.zeros_like(strata) if seldom_repeat else strata
