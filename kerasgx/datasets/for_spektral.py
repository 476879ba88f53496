"""The citation graphs as a Spektral data set, where Spektral is installed."""

from typing import Any

import scipy.sparse
import spektral

from kerasgx.datasets.planetoid import read_citations


class Citation(spektral.datasets.Citation):
    """Spektral's `Citation`, with sparse features, safe unpickling and verified downloads.

    Args:
        seed: The seed of the random split.
        **kwargs: The other arguments of Spektral's `Citation`.
    """

    def __init__(self, name: str, random_split: bool = False, seed: int = 0, **kwargs: Any) -> None:
        self.seed = seed
        super().__init__(name, random_split, **kwargs)

    def download(self) -> None:
        """Does nothing: `read` fetches each file that it lacks."""

    def read(self) -> list[spektral.data.Graph]:
        """Reads the one graph, and sets the masks."""
        features, adjacency, labels, masks = read_citations(self.name, self.random_split, self.seed)
        if self.normalize_x:
            features = scipy.sparse.diags_array(1 / features.sum(axis=1).clip(1e-12)) @ features
        self.mask_tr, self.mask_va, self.mask_te = masks
        graph = spektral.data.Graph(a=adjacency.astype(self.dtype), y=labels.astype(self.dtype))
        graph.x = features.astype(self.dtype)  # Its constructor takes dense features only.
        return [graph]
