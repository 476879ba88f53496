"""Why a model answered as it did, and how far to trust that answer.

Names are imported on first use: an `Explanation` needs no TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
