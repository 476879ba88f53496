"""Who attends to whom, layer by layer and head by head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerasgx import drawing
from kerasgx.files import PathLike

MAX_DRAWN_TOKENS = 80


def rollout(layers: Sequence[np.ndarray]) -> np.ndarray:
    """Attention rollout (Abnar and Zuidema, 2020) of layers' `(..., heads, T, T)` scores."""
    if len(shapes := {size for scores in layers for size in scores.shape[-2:]}) != 1:
        raise ValueError(f"Rollout needs self-attention of one length. Received: lengths {shapes}")
    total = identity = np.eye(layers[0].shape[-1])
    for scores in layers:
        # Each layer also passes its input on.
        mixed = scores.mean(axis=-3) + identity
        total = mixed / mixed.sum(axis=-1, keepdims=True) @ total
    return total


@dataclass(frozen=True, eq=False)
class AttentionMaps:
    """One example's attention. In each matrix, row i is what token i attends to.

    Example:
        >>> maps = gx.attribution.AttentionMaps(["a", "b"], [np.array([[[0, 1], [0, 1]]])])
        >>> maps.rollout().tolist()
        [[0.5, 0.5], [0.0, 1.0]]
    """

    tokens: list[str]
    """The tokens, or their positions where the tokens are not known."""
    layers: list[np.ndarray]
    """Each layer's `(heads, queries, keys)` scores, in the order in which the layers ran."""

    def rollout(self) -> np.ndarray:
        """How much of each token's last state comes from each token, through all layers."""
        return rollout(self.layers)

    def draw(
        self,
        path: PathLike | None = None,
        *,
        layer: int | str = -1,
        head: int | None = 0,
        start: int = 0,
    ) -> drawing.Chart:
        """A heat map of up to 80 tokens from `start`, which is saved if given a path.

        Args:
            layer: The position of the layer to draw, or `"rollout"`.
            head: The position of the head to draw. None takes the mean of all heads.
        """
        if layer == "rollout":
            matrix, title = self.rollout(), "Attention rollout"
        else:
            scores = self.layers[_position("layer", layer, len(self.layers))]
            matrix = (
                scores.mean(0) if head is None else scores[_position("head", head, len(scores))]
            )
            which = "mean of heads" if head is None else f"head {head % len(scores)}"
            title = f"Attention: layer {int(layer) % len(self.layers)}, {which}"
        start = _position("start", start, max(1, min(matrix.shape)))
        shown = slice(start, start + MAX_DRAWN_TOKENS)
        if (part := matrix[shown, shown]).shape != matrix.shape:
            title += f"\nTokens {start} to {start + max(part.shape) - 1} of {max(matrix.shape):,}"
        rows, columns = (
            (self.tokens if size == len(self.tokens) else list(map(str, range(size))))[shown]
            for size in matrix.shape
        )
        chart = drawing.heat_map({title: part}, rows, columns, ("attends", "is attended to"))
        return drawing.saved(chart, path)

    def _repr_png_(self) -> bytes:
        return self.draw()._repr_png_()


def _position(name: str, value: int | str, count: int) -> int:
    if isinstance(value, str) or not -count <= value < count:
        raise ValueError(f"`{name}` must be from 0 to {count - 1}. Received: {name}={value!r}")
    return value % count
