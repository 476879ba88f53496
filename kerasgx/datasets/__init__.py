"""Public data sets."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kerasgx.datasets.english import load_movie_rationales, load_rt_polarity, load_sst2
from kerasgx.datasets.japanese import load_chabsa, load_jrte, load_livedoor, load_reviews
from kerasgx.datasets.planetoid import load_citation
from kerasgx.datasets.tables import TableDataset, load_car, load_wine
from kerasgx.datasets.text_dataset import TextDataset
from kerasgx.datasets.tu import load_mutag, load_mutagenicity, mutagen_edges, read_tu
from kerasgx.graphs import Graph

__all__ = ["TableDataset", "TextDataset", "load", "mutagen_edges", "read_tu"]


_LOADERS: dict[str, Callable[..., Any]] = {
    "chabsa": load_chabsa,
    "jrte": load_jrte,
    "livedoor": load_livedoor,
    "rt-polarity": load_rt_polarity,
    "sst2": load_sst2,
    "movie-rationales": load_movie_rationales,
    "reviews": load_reviews,
    "car": load_car,
    "wine": load_wine,
    "mutag": load_mutag,
    "mutagenicity": load_mutagenicity,
    **{name: partial(load_citation, name) for name in ("cora", "citeseer", "pubmed")},
}


def load(name: str, **options: object) -> TextDataset | TableDataset | Graph | list[Graph]:
    """Loads a data set from the folder `KERASGX_DATA` names, or else from a cached download.

    Args:
        name: One of those in docs/data.md, which also gives their terms.
        **options: That data set's own, such as `seed`.

    Returns:
        Texts, a table, one graph with its masks, or a list of graphs.

    Raises:
        ValueError: If the name is unknown.
        OSError: If the download fails.

    Example:
        >>> len(gx.datasets.load("wine"))
        178
    """
    if name.lower() not in _LOADERS:
        raise ValueError(f"`name` must be one of {sorted(_LOADERS)}. Received: name={name!r}")
    return _LOADERS[name.lower()](**options)
