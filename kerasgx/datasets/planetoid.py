"""Cora, Citeseer and Pubmed, from the Planetoid files (Yang et al., 2016)."""

import collections
import pickle
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np
import scipy.sparse
import spektral

from kerasgx.datasets.sources import Source
from kerasgx.graphs import Graph

_URL = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/"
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


class Citation(spektral.datasets.Citation):
    """Spektral's `Citation`, with sparse features, safe unpickling and verified downloads.

    Args:
        seed: Of the random split.
        **kwargs: As for Spektral's.
    """

    def __init__(self, name: str, random_split: bool = False, seed: int = 0, **kwargs: Any) -> None:
        self.seed = seed
        super().__init__(name, random_split, **kwargs)

    def download(self) -> None:
        """Does nothing: `read` fetches each file that it lacks."""

    def read(self) -> list[spektral.data.Graph]:
        *pickles, index = (self._source(suffix).open() for suffix in self.suffixes)
        x, _, tx, ty, allx, ally, neighbours = map(_unpickle, pickles)
        test_nodes = np.array(index.read_text().split(), int)

        # Test rows come in the order of their index. Citeseer's skips 15 nodes, left as zeros.
        nodes, count = np.concatenate([np.arange(allx.shape[0]), test_nodes]), len(neighbours)
        place = scipy.sparse.eye_array(count, format="csc")[:, nodes]
        features = scipy.sparse.csr_array(place @ scipy.sparse.vstack([allx, tx]))
        if self.normalize_x:
            features = scipy.sparse.diags_array(1 / features.sum(axis=1).clip(1e-12)) @ features
        labels = place @ np.vstack([ally, ty])

        pairs = np.array([(a, b) for a, others in neighbours.items() for b in others if a != b])
        adjacency = scipy.sparse.csr_matrix((np.ones(len(pairs)), pairs.T), (count, count))
        adjacency = (adjacency + adjacency.T).astype(bool)

        if self.random_split:
            parts = self._random_parts(labels)
        else:
            validation = x.shape[0] + np.arange(_PUBLIC_VALIDATION_NODES)
            parts = [np.arange(x.shape[0]), validation, test_nodes]
        self.mask_tr, self.mask_va, self.mask_te = (np.isin(np.arange(count), p) for p in parts)
        graph = spektral.data.Graph(a=adjacency.astype(self.dtype), y=labels.astype(self.dtype))
        graph.x = features.astype(self.dtype)  # Its constructor takes dense features only.
        return [graph]

    def _source(self, suffix: str) -> Source:
        file = f"ind.{self.name}.{suffix}"
        lines = (resources.files(__package__) / "planetoid.sha256").read_text().splitlines()
        checksums = {name: checksum for checksum, name in map(str.split, lines)}
        return Source(f"planetoid/{file}", _URL + file, checksums[file])

    def _random_parts(self, labels: np.ndarray) -> list[np.ndarray]:
        rng, cuts = (
            np.random.default_rng(self.seed),
            np.cumsum([_TRAIN_PER_CLASS, _VALIDATION_PER_CLASS]),
        )
        by_class = [np.split(rng.permutation(np.flatnonzero(column)), cuts) for column in labels.T]
        return [np.concatenate(part) for part in zip(*by_class, strict=True)]


def load_citation(name: str, split: str = "public", seed: int = 0) -> Graph:
    """`split="random"` draws 20 training and 30 validation nodes a class, and tests on the rest."""
    if split not in ("public", "random"):
        raise ValueError(f"`split` must be 'public' or 'random'. Received: split={split!r}")
    return Graph.from_spektral(Citation(name, random_split=split == "random", seed=seed))
