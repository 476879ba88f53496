"""A graph with node features, labels and masks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from kerasgx.graphs import arguments, converters
from kerasgx.graphs.features import Features
from kerasgx.splits import hold_out

if TYPE_CHECKING:
    import networkx as nx
    import spektral

Matrix: TypeAlias = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix

MAX_DENSE_NODES = 20_000
_FEW_CLASSES, _NODES_PER_CLASS = 10, 10
SPLITS = ("train", "validation", "test")


class Graph:
    """One graph. It copies and checks its data, and cannot be changed: see `replace`.

    Args:
        features: `(N, F)`, a NumPy array or a SciPy sparse matrix. A read-only float32
            memory map, as from `np.load(path, mmap_mode="r")`, stays on disk.
        edges: `(E, 2)` rows of (source, target); messages flow to the target. They are kept
            sorted by target, each edge once.
        labels: For each node a class, a list of labels, a number, or a row of numbers. None, NaN
            and `unlabelled` mark a node that has none.
        label: The same for the whole graph.
        train_mask, validation_mask, test_mask: One boolean, or one weight, a node.
        directed: False adds the reverse of each edge.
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
    """An object array, with None for unlabelled nodes."""
    label: Any
    train_mask: np.ndarray | None
    validation_mask: np.ndarray | None
    test_mask: np.ndarray | None
    node_ids: tuple[Hashable, ...] | None

    def __init__(
        self,
        features: Matrix,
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
    ) -> None:
        matrix = arguments.read_features(features)
        count = matrix.shape[0]
        given = zip(SPLITS, (train_mask, validation_mask, test_mask), strict=True)
        masks = {
            f"{name}_mask": arguments.read_mask(f"{name}_mask", mask, count) for name, mask in given
        }
        arguments.check_disjoint(masks)
        if node_ids is not None:
            arguments.check_length("node_ids", (len(node_ids),), count)
        vars(self).update(
            masks,
            features=matrix,
            edges=arguments.read_edges(edges, count, directed),
            labels=None if labels is None else arguments.read_labels(labels, count, unlabelled),
            label=arguments.read_label(label),
            node_ids=None if node_ids is None else tuple(node_ids),
        )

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
    def labelled(self) -> np.ndarray:
        """Whether each node has a label."""
        if self.labels is None:
            return np.zeros(self.num_nodes, bool)
        return np.not_equal(self.labels, np.array(None))

    def replace(self, **changes: Any) -> Graph:
        """A copy with some of the constructor's arguments changed."""
        kept: dict[str, Any] = {} if "labels" in changes else {"unlabelled": None}
        return Graph(**vars(self) | kept | changes)

    def split(self, validation: float = 0.1, test: float = 0.2, seed: int | None = 0) -> Graph:
        """A copy with new masks, which share out each class's nodes at random.

        Args:
            validation, test: The shares of the labelled nodes. The rest are for training.
            seed: Of the random choice.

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
        return self.replace(train_mask=rest, **masks)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """The adjacency: row i marks the nodes that node i attends to."""
        ones, (sources, targets) = np.ones(len(self.edges), np.float32), self.edges.T
        return scipy.sparse.csr_array((ones, (targets, sources)), (self.num_nodes,) * 2)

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

        The other arguments are the constructor's.

        Example:
            >>> gx.Graph.from_scipy([[0, 1], [0, 0]], [[1], [2]]).edges.tolist()
            [[0, 1]]
        """
        return Graph(features, converters.matrix_edges(adjacency, features), labels, **options)

    @staticmethod
    def from_networkx(
        graph: nx.Graph,
        features: str | Sequence[str] | None = None,
        labels: str | None = None,
        **options: Any,
    ) -> Graph:
        """Makes a graph from one of networkx, directed or not.

        Args:
            features: The node attributes, numbers or vectors, to join into features. With none,
                each node gets a one-hot feature of its own.
            labels: The node attribute that holds the class. Nodes may lack it.

        Raises:
            ValueError: If a node lacks a feature, or no node has the label.

        Example:
            >>> import networkx as nx
            >>> gx.Graph.from_networkx(nx.karate_club_graph(), labels="club").labels[0]
            'Mr. Hi'
        """
        return Graph(**converters.from_networkx(graph, features, labels) | options)

    @staticmethod
    def from_spektral(source: spektral.data.Graph | spektral.data.Dataset, **options: Any) -> Graph:
        """Makes a graph from a Spektral `Graph`, or a `Dataset` of one with its masks."""
        return Graph(**converters.from_spektral(source) | options)


def _strata(labels: np.ndarray) -> np.ndarray:
    """Each node's class; or one stratum, for numbers and sets of labels that seldom repeat."""
    classes, strata = np.unique([str(label) for label in labels], return_inverse=True)
    seldom_repeat = len(classes) > max(_FEW_CLASSES, len(labels) / _NODES_PER_CLASS)
    return np.zeros_like(strata) if seldom_repeat else strata
