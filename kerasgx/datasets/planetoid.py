"""Cora, Citeseer and Pubmed, from the Planetoid files (Yang et al., 2016)."""

import collections
import pickle
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from kerasgx.datasets.sources import Source
from kerasgx.graphs.graph import SPLITS, Graph

_URL = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/"
_PARTS = ("x", "tx", "ty", "allx", "ally", "graph", "test.index")
_PUBLIC_VALIDATION_NODES = 500
# For random splits, as in Shchur et al. (2018).
_TRAIN_PER_CLASS, _VALIDATION_PER_CLASS = 20, 30

_ALLOWED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("scipy.sparse.csr", "csr_matrix"): scipy.sparse.csr_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        return _ALLOWED[module, name]


def _unpickle(file: Traversable) -> Any:
    with file.open("rb") as stream:
        try:
            value = _AllowListUnpickler(stream, encoding="latin1").load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise pickle.UnpicklingError(f"Refusing to read {file}: {error}") from error
    if scipy.sparse.issparse(value):
        value.check_format()
    return value


class Citations(NamedTuple):
    """One of the three graphs, as arrays."""

    features: scipy.sparse.csr_array
    adjacency: scipy.sparse.csr_matrix
    labels: np.ndarray
    """The classes, one-hot. A node that has none has a row of zeros."""
    masks: list[np.ndarray]
    """The masks of the nodes for training, validation and the test."""


def read_citations(name: str, random_split: bool = False, seed: int = 0) -> Citations:
    """Reads the files, and fetches each one that is lacking."""
    *pickles, index = (_source(f"ind.{name}.{part}").open() for part in _PARTS)
    x, tx, ty, allx, ally, neighbours = map(_unpickle, pickles)
    test_nodes = np.array(index.read_text().split(), int)

    # Test rows come in the order of their index. Citeseer's skips 15 nodes, left as zeros.
    nodes, count = np.concatenate([np.arange(allx.shape[0]), test_nodes]), len(neighbours)
    place = scipy.sparse.eye_array(count, format="csc")[:, nodes]
    features = scipy.sparse.csr_array(place @ scipy.sparse.vstack([allx, tx]))
    labels = place @ np.vstack([ally, ty])
    pairs = np.array([(a, b) for a, others in neighbours.items() for b in others if a != b])
    adjacency = scipy.sparse.csr_matrix((np.ones(len(pairs)), pairs.T), (count, count))

    validation = x.shape[0] + np.arange(_PUBLIC_VALIDATION_NODES)
    public = [np.arange(x.shape[0]), validation, test_nodes]
    parts = _random_parts(labels, seed) if random_split else public
    masks = [np.isin(np.arange(count), part) for part in parts]
    return Citations(features, (adjacency + adjacency.T).astype(bool), labels, masks)


def _source(file: str) -> Source:
    lines = (resources.files(__package__) / "planetoid.sha256").read_text().splitlines()
    checksums = {name: checksum for checksum, name in map(str.split, lines)}
    return Source(f"planetoid/{file}", _URL + file, checksums[file])


def _random_parts(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    rng, cuts = np.random.default_rng(seed), np.cumsum([_TRAIN_PER_CLASS, _VALIDATION_PER_CLASS])
    by_class = [np.split(rng.permutation(np.flatnonzero(column)), cuts) for column in labels.T]
    return [np.concatenate(part) for part in zip(*by_class, strict=True)]


def load_citation(name: str, split: str = "public", seed: int = 0) -> Graph:
    """Loads a citation graph with its masks.

    `split="random"` draws 20 training and 30 validation nodes a class, and tests on the rest.
    """
    if split not in ("public", "random"):
        raise ValueError(f"`split` must be 'public' or 'random'. Received: split={split!r}")
    features, adjacency, labels, masks = read_citations(name, split == "random", seed)
    classes = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    named = {f"{part}_mask": mask for part, mask in zip(SPLITS, masks, strict=True)}
    return Graph.from_scipy(adjacency, features, classes, **named)
