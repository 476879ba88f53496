"""Reading and replacing what a layer gives, in models of any kind."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras

from kerasgx.layers.internals import layers_within

Tap = Callable[..., Any]
"""Takes a layer's own `call`, and then the arguments of that."""

_lock = threading.RLock()


@contextmanager
def tapped(taps: Mapping[keras.Layer, Tap]) -> Iterator[None]:
    """Sends this thread's calls of the layers through their taps, and then leaves no trace.

    A subclassed model has no graph to rewire, so this is the only way in. It is needed while a
    function is traced, not while that runs.
    """
    thread = threading.get_ident()

    def through(call: Any, tap: Tap) -> Any:
        return lambda *args, **kwargs: (
            tap(call, *args, **kwargs) if threading.get_ident() == thread else call(*args, **kwargs)
        )

    with _lock:
        own_calls = {layer: vars(layer).get("call") for layer in taps}
        try:
            for layer, tap in taps.items():
                vars(layer)["call"] = through(layer.call, tap)
            yield
        finally:
            for layer, call in own_calls.items():
                vars(layer).pop("call", None)
                if call is not None:
                    vars(layer)["call"] = call


def layers_in(model: keras.Layer, kind: Any = keras.Layer) -> list[keras.Layer]:
    """The layers of this kind within a model, at any depth."""
    return [layer for layer in layers_within(model) if isinstance(layer, kind)]


@contextmanager
def recorded_attention(layers: Iterable[keras.Layer]) -> Iterator[list[tuple[Any, Any]]]:
    """Fills a list with (layer, scores) as these attention layers are called."""
    calls = []

    def record(layer: Any, call: Any, *args: Any, **kwargs: Any) -> Any:
        wanted = kwargs.get("return_attention_scores") or getattr(layer, "return_attention", False)
        both = call(*args, **kwargs | {"return_attention_scores": True})
        calls.append((layer, both[1]))
        return both if wanted else both[0]

    with tapped({layer: partial(record, layer) for layer in layers}):
        yield calls
