"""Public data sets."""

from collections.abc import Callable
from typing import Any

from kerasgx.datasets.japanese import load_chabsa, load_jrte, load_reviews
from kerasgx.datasets.text_dataset import TextDataset

__all__ = ["TextDataset", "load"]

_LOADERS: dict[str, Callable[..., Any]] = {
    "chabsa": load_chabsa,
    "jrte": load_jrte,
    "reviews": load_reviews,
}


def load(name: str, **options: Any) -> Any:
    """Loads a data set from the folder `KERASGX_DATA` names, or else from a cached download."""
    if name not in _LOADERS:
        raise ValueError(f"`name` must be one of {sorted(_LOADERS)}. Received: name={name!r}")
    return _LOADERS[name](**options)
