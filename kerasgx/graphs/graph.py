"""A graph with node features, labels and masks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from kerasgx.graphs import arguments
from kerasgx.graphs.features import Features
from kerasgx.graphs.splits import hold_out

if TYPE_CHECKING:
    import networkx as nx

MAX_DENSE_NODES = 20_000
SPLITS = ("train", "validation", "test")


class Graph:
    """One graph. It copies and checks its data, and cannot be changed: see `replace`.

    Args:
        features: `(N, F)`, a NumPy array or a SciPy sparse matrix. A read-only float32
            memory map, as from `np.load(path, mmap_mode="r")`, stays on disk.
        edges: `(E, 2)` rows of (source, target); messages flow to the target. They are kept
            sorted by target, each edge once.
        labels: One class a node. None, NaN and `unlabelled` mark a node that has none.
        label: The class of the whole graph.
        train_mask, validation_mask, test_mask: One boolean, or one weight, a node.
        directed: False adds the reverse of each edge.
        node_ids: The nodes' own names.
        unlabelled: Pass None if -1 is one of your classes.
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
        features: Any,
        edges: Any,
        labels: Iterable[Any] | None = None,
        *,
        label: Any = None,
        train_mask: Any = None,
        validation_mask: Any = None,
        test_mask: Any = None,
        directed: bool = True,
        node_ids: Sequence[Hashable] | None = None,
        unlabelled: Any = -1,
    ) -> None:
        features = arguments.read_features(features)
        count = features.shape[0]
        given = zip(SPLITS, (train_mask, validation_mask, test_mask), strict=True)
        masks = {
            f"{name}_mask": arguments.read_mask(f"{name}_mask", mask, count) for name, mask in given
        }
        arguments.check_disjoint(masks)
        if node_ids is not None:
            arguments.check_length("node_ids", (len(node_ids),), count)
        vars(self).update(
            masks,
            features=features,
            edges=arguments.read_edges(edges, count, directed),
            labels=None if labels is None else arguments.read_labels(labels, count, unlabelled),
            label=label.item() if isinstance(label, np.generic) else label,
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
        return int(self.features.shape[0])

    @property
    def num_features(self) -> int:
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
        """A copy with new masks, which share out each class's nodes at random."""
        if not (validation >= 0 and test >= 0 and validation + test < 1):
            raise ValueError(f"The shares must sum to below 1. Received: {validation=}, {test=}")
        if self.labels is None:
            raise ValueError("A graph needs `labels` to be split.")
        rng, rest, masks = np.random.default_rng(seed), self.labelled, {}
        for name, share in (("test", test), ("validation", validation / (1 - test))):
            held = masks[f"{name}_mask"] = np.zeros(self.num_nodes, bool)
            classes = np.unique(self.labels[rest].astype(str), return_inverse=True)[1]
            held[rest] = hold_out(classes, share, rng)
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
    def from_scipy(adjacency: Any, features: Any, labels: Any = None, **options: Any) -> Graph:
        """From a matrix whose entry (i, j) is an edge from i to j, as in SciPy and networkx."""
        from kerasgx.graphs import converters

        return Graph(features, converters.matrix_edges(adjacency, features), labels, **options)

    @staticmethod
    def from_networkx(
        graph: nx.Graph,
        features: str | Sequence[str] | None = None,
        labels: str | None = None,
        **options: Any,
    ) -> Graph:
        """From a networkx graph, directed or not.

        Args:
            features: The node attributes, numbers or vectors, to join into features. With none,
                each node gets a one-hot feature of its own.
            labels: The node attribute that holds the class. Nodes may lack it.
        """
        from kerasgx.graphs import converters

        return converters.from_networkx(graph, features, labels, **options)

    @staticmethod
    def from_spektral(source: Any, **options: Any) -> Graph:
        """From a Spektral `Graph`, or a `Dataset` of one graph together with its masks."""
        from kerasgx.graphs import converters

        return converters.from_spektral(source, **options)
