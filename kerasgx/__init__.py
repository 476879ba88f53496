"""Keras 3 graph and text models that explain themselves.

Everything is imported on first use, so that importing this package does not load TensorFlow.
"""

import lazy_loader

from kerasgx.registry import register_with_keras

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_with_keras()
