"""The layers that a tracer treats as wholes, because their operations do not show enough."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from kerasgx.attribution.any_model.tracer import operations as kinds
from kerasgx.attribution.any_model.tracer import words
from kerasgx.attribution.any_model.tracer.blending import between
from kerasgx.attribution.any_model.tracer.lineage import Root, Spread, Stage
from kerasgx.attribution.any_model.tracer.tracer import Tracer
from kerasgx.attribution.taps import Tap, first_argument, layers_in, signature_of
from kerasgx.layers.internals import text_rules

_STRUCTURE = ("adjacency", "edges", "graph_ids", "num_graphs")


@dataclass
class LayerTaps:
    """The taps for one run of a model."""

    tracer: Tracer
    word_gates: Mapping[int, tf.Tensor]
    """The gates of the inputs that are scored word by word."""
    named: keras.Layer | None
    """A layer that the user has named."""
    splitters: dict[int, list[tuple[int, keras.Layer]]] = field(default_factory=dict)
    """By input, the calls so far that split its texts alike, each as (its number, the layer)."""
    behind_named: set[int] = field(default_factory=set)
    """The inputs that reach the named layer, if that takes something other than ids."""
    _splits: int = 0

    def of(self, model: keras.Model) -> dict[keras.Layer, Tap]:
        taps: dict[keras.Layer, Tap] = {}
        for layer in layers_in(model):
            signature = signature_of(layer)
            tap: Tap = _untouched
            if splits_texts(layer):
                tap = partial(self._split, layer)
            elif layer is self.named:
                tap = partial(self._named, layer)
            elif isinstance(layer, keras.layers.TimeDistributed) and _embeds(layer):
                tap = partial(_steps_as_rows, layer)
            elif layer.quantization_mode:
                tap = self._look_up if _embeds(layer) else self._unwatched
            if held := [name for name in signature.parameters if _stays(layer, name)]:
                tap = partial(self._hold, signature, held, tap)
            if tap is not _untouched:
                taps[layer] = tap
        return taps

    def _hold(
        self,
        signature: inspect.Signature,
        names: list[str],
        tap: Tap,
        call: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        bound = signature.bind(*args, **kwargs)
        for name in bound.arguments.keys() & names:
            bound.arguments[name] = tf.nest.map_structure(self.tracer.held, bound.arguments[name])
        return tap(call, *bound.args, **bound.kwargs)

    def _unwatched(self, call: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs a quantised layer unwatched: it rounds its input, and has a gradient for that."""
        with self.tracer.paused():
            output = call(*args, **kwargs)
        if origin := self.tracer.lineage.origin(output):
            self.tracer.lineage.note(output, replace(origin, stage=Stage.LATE))
        return output

    def _named(self, layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
        given, _ = first_argument(call, args, kwargs)
        if isinstance(given, tf.Tensor) and (_embeds(layer) or not given.dtype.is_floating):
            return self._look_up(call, *args, **kwargs)
        for origin in filter(None, map(self.tracer.lineage.origin, tf.nest.flatten(given))):
            self.behind_named |= origin.sources
        return call(*args, **kwargs)

    def _look_up(self, call: Any, *args: Any, **kwargs: Any) -> Any:
        """Gates a layer's output by the ids that it is given."""
        lineage, blender = self.tracer.lineage, self.tracer.blender
        ids, call_on = first_argument(call, args, kwargs)
        origin = lineage.origin(ids)
        if origin is None or origin.stage == Stage.LATE or origin.is_mask:
            return call(*args, **kwargs)

        def gated() -> tf.Tensor:
            blank = blender.is_blank(ids)
            gates = blender.whole_spread(ids, blank).mean()
            start = None if blank else call_on(lineage.at_baseline(ids))
            if not output.shape[: ids.shape.rank].is_compatible_with(ids.shape):
                raise ValueError(
                    f"`layer` must give a vector for each id. It turns ids of shape {ids.shape} "
                    f"into {output.shape}. Name a layer before it or after it."
                )
            return between(start, output, kinds.with_rank(gates, output))

        with self.tracer.paused():
            self.tracer.note_look_up(ids)
            output = call_on(lineage.at_input(ids))
            if not (isinstance(output, tf.Tensor) and output.dtype.is_floating):
                raise ValueError("`layer` must give one dense tensor of floats. Name a later one.")
            return self.tracer.moved(lineage.note(output, origin), gated, Stage.LATE)

    def _split(self, layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
        lineage, blender = self.tracer.lineage, self.tracer.blender
        texts, call_on = first_argument(call, args, kwargs)
        number, self._splits = self._splits, self._splits + 1
        if (origin := lineage.origin(texts)) is None:
            return call(*args, **kwargs)
        gives_ids = layer.get_config()["output_mode"] == "int"
        source = self._split_in_order(texts, number, layer)

        def spread(blank: bool) -> Spread:
            whole = Spread(*(tf.reshape(x, (-1, 1)) for x in blender.whole_spread(texts, True)))
            gates = whole.mean()
            if source is not None and source in self.word_gates:
                gates = tf.reshape(self.word_gates[source], (tf.size(texts), -1))
            own = words.output_gates(layer, texts, gates, output, gives_ids)
            if blank or not origin.sources & blender.with_baseline:
                return own
            # What only the baseline's text has goes with the text as a whole.
            return Spread(*(tf.where(own.count > 0, x, y) for x, y in zip(own, whole, strict=True)))

        def baseline() -> tf.Tensor:
            found, width = call_on(lineage.at_baseline(texts)), tf.shape(output)[1]
            return tf.ensure_shape(tf.pad(found, [(0, 0), (0, width)])[:, :width], output.shape)

        with self.tracer.paused():
            output = call(*args, **kwargs)
            if not isinstance(output, tf.Tensor):
                raise ValueError(
                    f"Layer {layer.name!r} must give dense, not ragged or sparse, ids."
                )
            lineage.add_root(output, origin, Root(output, baseline, spread))
            if not output.dtype.is_floating:
                return output
            return self.tracer.moved(
                output, lambda: blender.blended(output, output.dtype), Stage.LATE
            )

    def _split_in_order(self, texts: tf.Tensor, number: int, layer: keras.Layer) -> int | None:
        """The input whose texts these are, in their order, unless it was split in another way."""
        lineage = self.tracer.lineage
        origin = lineage.origin(texts)
        assert origin is not None
        source, *others = origin.sources
        given = self.tracer.blender.inputs[source]
        while texts is not given and texts.op.type in kinds.RESHAPING | kinds.EDITING:
            texts = texts.op.inputs[0]
        if others or (texts is not given and kinds.is_wide(given)):
            return None
        calls = self.splitters.setdefault(source, [])
        if calls and text_rules(calls[0][1])[:2] != text_rules(layer)[:2]:
            return None
        calls.append((number, layer))
        return source


def splits_texts(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.layers.TextVectorization) and text_rules(layer)[1] is not None


def _untouched(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return call(*args, **kwargs)


def _stays(layer: keras.Layer, argument: str) -> bool:
    is_ours = type(layer).call.__module__.startswith("kerasgx.")
    return argument.endswith("mask") or (is_ours and argument in _STRUCTURE)


def _embeds(layer: keras.Layer) -> bool:
    return any(isinstance(x, keras.layers.Embedding) for x in (layer, *layers_in(layer)))


def _steps_as_rows(layer: keras.Layer, call: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs `TimeDistributed` as one call. The tracer cannot follow Keras's own way of doing it."""
    if kwargs.get("mask") is not None:
        return call(*args, **kwargs)
    steps, _ = first_argument(call, args, kwargs)
    rows = tf.reshape(steps, tf.concat([[-1], tf.shape(steps)[2:]], 0))
    output = layer.layer(tf.ensure_shape(rows, (None, *steps.shape[2:])), training=False)
    unfolded = tf.reshape(output, tf.concat([tf.shape(steps)[:2], tf.shape(output)[1:]], 0))
    return tf.ensure_shape(unfolded, (*steps.shape[:2], *output.shape[1:]))
