"""Grad-CAM (Selvaraju et al., 2017)."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasgx.attribution.any_model.layer_gating import find_layer
from kerasgx.attribution.any_model.model_call import ModelCall, in_full_precision
from kerasgx.attribution.results.explanation import PREDICTED
from kerasgx.attribution.taps import layers_in, tapped
from kerasgx.layers.internals import logits_behind

_CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.SeparableConv2D, keras.layers.DepthwiseConv2D)


def has_feature_maps(model: keras.Model) -> bool:
    return bool(layers_in(model, _CONVOLUTIONS))


def grad_cam(
    call: ModelCall, inputs: list[np.ndarray], target: int, layer: Any, size: tuple[int, int]
) -> np.ndarray:
    """Where a layer's channels that raise the target's logit are active, for a batch of one.

    Args:
        layer: By default the last that gives a feature map of more than one place.
        size: The height and width to which the map is stretched. Its total stays the same.
    """
    is_last = all(x.data_format == "channels_last" for x in layers_in(call.model, _CONVOLUTIONS))
    maps: list[tf.Tensor] = []

    def watch(own_call: Any, *args: Any, **kwargs: Any) -> Any:
        output = own_call(*args, **kwargs)
        is_map = isinstance(output, tf.Tensor) and output.ndim == 4 and output.dtype.is_floating
        if is_map and np.prod(output.shape[1:3] if is_last else output.shape[2:]) > 1:
            tape.watch(output)
            maps.append(output)
        return output

    layers = layers_in(call.model) if layer is None else [find_layer(call.model, layer)]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        with tapped(dict.fromkeys(layers, watch)), in_full_precision(call.model):
            logits = tf.reshape(logits_behind(call.chosen(list(map(tf.constant, inputs)))), [-1])
        if len(logits) == 1 and call.activation == "Sigmoid":
            logits = tf.concat([-logits, logits], 0)
        chosen = logits[int(np.argmax(logits)) if target == PREDICTED else target]
    gradients = tape.gradient(chosen, maps)
    reached = [pair for pair in zip(maps, gradients, strict=True) if pair[1] is not None]
    if not reached:
        raise ValueError(
            "Grad-CAM needs a layer that gives a feature map, of height, width and channels, on "
            f"the way to the output. Received: layer={layer!r}"
        )
    activations, slopes = (x[0] if is_last else tf.transpose(x[0], (1, 2, 0)) for x in reached[-1])
    weights = tf.reduce_mean(slopes, axis=(0, 1))
    coarse = tf.nn.relu(tf.reduce_sum(activations * weights, axis=-1, keepdims=True))
    return tf.image.resize(coarse, size).numpy()[..., 0] * np.size(coarse) / np.prod(size)
