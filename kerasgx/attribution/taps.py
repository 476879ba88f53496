"""Reading and replacing what a layer gives, in models of any kind."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import keras

from kerasgx.layers import SeqSelfAttention
from kerasgx.layers.internals import layers_within

Tap = Callable[..., Any]
"""A tap takes a layer's own `call` and then its arguments, and returns the layer's result."""

SEQUENCE_ATTENTION = (keras.layers.MultiHeadAttention, SeqSelfAttention)

_lock = threading.RLock()


class Call(NamedTuple):
    """One call of a layer."""

    layer: keras.Layer
    arguments: dict[str, Any]
    result: Any

    @property
    def given(self) -> Any:
        """The first argument of the call."""
        return next(iter(self.arguments.values()))


@contextmanager
def tapped(taps: Mapping[keras.Layer, Tap], method: str = "call") -> Iterator[None]:
    """Sends this thread's calls of the layers through their taps, and then leaves no trace.

    A subclassed model has no graph to rewire, so this is the only way in. It is needed while a
    function is traced, not while that runs.
    """
    thread = threading.get_ident()

    def through(call: Any, tap: Tap) -> Any:
        return lambda *args, **kwargs: (
            tap(call, *args, **kwargs) if threading.get_ident() == thread else call(*args, **kwargs)
        )

    # Keras calls a quantised layer by another name.
    is_call = method == "call"
    names = {x: "quantized_call" if is_call and x.quantization_mode else method for x in taps}
    with _lock:
        own_calls = {layer: vars(layer).get(name) for layer, name in names.items()}
        try:
            for layer, name in names.items():
                vars(layer)[name] = through(getattr(layer, name), taps[layer])
            yield
        finally:
            for layer, call in own_calls.items():
                vars(layer).pop(names[layer], None)
                if call is not None:
                    vars(layer)[names[layer]] = call


@contextmanager
def recorded(layers: Iterable[keras.Layer], method: str = "call") -> Iterator[list[Call]]:
    """Fills a list with the calls of these layers, in the order in which they end."""
    calls = []

    def record(layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
        arguments = signature_of(layer, method).bind(*args, **kwargs).arguments
        calls.append(Call(layer, arguments, call(*args, **kwargs)))
        return calls[-1].result

    with tapped({layer: partial(record, layer) for layer in layers}, method):
        yield calls


def signature_of(layer: keras.Layer, method: str = "call") -> inspect.Signature:
    """The signature of a layer's own method, whether or not it is tapped."""
    return inspect.signature(getattr(type(layer), method).__get__(layer))


def first_argument(
    call: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Callable[[Any], Any]]:
    """A call's first argument, and a function that repeats the call with another in its place."""
    if args:
        return args[0], lambda other: call(other, *args[1:], **kwargs)
    name = next(iter(kwargs))
    return kwargs[name], lambda other: call(**kwargs | {name: other})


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
