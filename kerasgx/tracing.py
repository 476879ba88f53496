from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf


def traced(function: Callable[..., Any], *specs: Any) -> Callable[..., Any]:
    """`function` as a graph for arguments of these specs, traced when it is first called.

    A plain `tf.function` would warn of retracing when several models are each used once.
    """
    concrete = cache(lambda: tf.function(function, specs, autograph=False).get_concrete_function())
    return lambda *arguments: concrete()(*arguments)
