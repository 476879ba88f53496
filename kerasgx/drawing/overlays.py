"""An image beside the same image with its scores laid over it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgb
from scipy.ndimage import gaussian_filter

from kerasgx.drawing import style
from kerasgx.drawing.chart import Chart, caption_inches

_PANEL_INCHES, _MARGIN_INCHES = 3.3, 0.15
# Neighbouring pixels of a photograph have scores of both signs, which an eye cannot add up.
_SMOOTHED_FROM, _SMOOTHING = 96, 1 / 100
# A few extreme pixels must not make all others pale.
_FULL_COLOUR_PERCENTILE = 99.5


def overlay(
    image: np.ndarray, scores: np.ndarray, caption: style.Caption, notes: Sequence[str] = ()
) -> Chart:
    """Draws an image beside a pale copy that has the scores laid over it.

    `image` is `(height, width, channels)`, in any range. The scores' grid may be coarser.
    """
    shown, (height, width) = _displayable(image), image.shape[:2]
    if caption.signed and max(scores.shape) >= _SMOOTHED_FROM:
        scores = gaussian_filter(scores, _SMOOTHING * max(scores.shape))
        notes = [*notes, "Colours are smoothed over neighbouring pixels"]
    sizes = np.abs(scores)
    strengths = np.minimum(
        sizes / (np.percentile(sizes, _FULL_COLOUR_PERCENTILE) or sizes.max() or 1), 1
    )
    hues = np.where(scores[..., None] >= 0, to_rgb(style.POSITIVE), to_rgb(style.NEGATIVE))
    hues = hues if caption.signed else np.broadcast_to(to_rgb(style.NEUTRAL), hues.shape)

    body = _PANEL_INCHES * np.clip(height / width, 0.2, 1.5)
    whole = (
        2 * _PANEL_INCHES + 3 * _MARGIN_INCHES,
        body + _MARGIN_INCHES + caption_inches(caption, *notes),
    )
    chart = Chart(figsize=whole)
    chart.add_caption(caption, *notes)
    pale = 0.55 + 0.45 * shown.mean(axis=2, keepdims=True).repeat(3, axis=2)
    for column, picture in enumerate((shown, pale)):
        left = _MARGIN_INCHES + column * (_PANEL_INCHES + _MARGIN_INCHES)
        box = np.array([left, _MARGIN_INCHES, _PANEL_INCHES, body]) / np.tile(whole, 2)
        axes = chart.add_axes(tuple(box), xticks=[], yticks=[])
        axes.imshow(picture, extent=(0, width, height, 0))
        axes.spines[:].set_color("#cccccc")
    axes.imshow(np.dstack([hues, 0.95 * strengths]), extent=(0, width, height, 0))
    return chart.literal()


def _displayable(image: np.ndarray) -> np.ndarray:
    """Converts an image to RGB from 0 to 1. Any type but uint8 is stretched to fill that range."""
    values = np.asarray(image, float)
    values = values[..., :3] if values.shape[2] in (3, 4) else values.mean(2, keepdims=True)
    low, high = (0, 255) if image.dtype == np.uint8 else (values.min(), values.max())
    return np.broadcast_to((values - low) / (high - low or 1), (*values.shape[:2], 3))
