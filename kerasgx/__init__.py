"""Keras 3 graph and text models that explain themselves.

Everything is imported on first use, so that importing this package does not load TensorFlow.
"""

import gc
from typing import Any

import lazy_loader

from kerasgx.registry import register_with_keras

__version__ = "0.2.0"
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    # Importing TensorFlow makes a million objects, and searching them for garbage takes a fifth of
    # its time.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _imported(name)
    finally:
        if was_collecting:
            gc.enable()


register_with_keras()
