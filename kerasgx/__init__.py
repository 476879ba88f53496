"""Keras 3 graph and text models that explain themselves.

Everything is imported on first use, so that importing this package does not load TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from kerasgx.registry import register_with_keras

if TYPE_CHECKING:
    from kerasgx import attribution, datasets, drawing, graphs, layers, models, runs, text
    from kerasgx.attribution import Explanation, explain, integrated_gradients
    from kerasgx.graphs import Graph

__version__ = "0.1.0"
__all__ = [
    "Explanation",
    "Graph",
    "attribution",
    "datasets",
    "drawing",
    "explain",
    "graphs",
    "integrated_gradients",
    "layers",
    "models",
    "runs",
    "text",
]

_HOMES = {
    "Explanation": "attribution",
    "Graph": "graphs",
    "explain": "attribution",
    "integrated_gradients": "attribution",
}

register_with_keras()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kerasgx' has no attribute {name!r}")
    module = importlib.import_module(f"kerasgx.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
