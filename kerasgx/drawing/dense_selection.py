"""Which units and edges of a dense network to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_EDGES = 20_000
_WHOLE_UNITS, _WHOLE_EDGES = 40, 2_000
_CUT_UNITS, _CUT_EDGES = 20, 300


@dataclass(frozen=True)
class Selection:
    """A dense network's kernels, with a mark on each unit and edge that is drawn."""

    kernels: Sequence[np.ndarray]
    threshold: float
    units: list[np.ndarray]
    """Whether each unit is drawn, with one array for the inputs and one for each layer."""
    edges: list[np.ndarray]
    """Whether each edge is drawn, in the shapes of the kernels."""


def select(
    kernels: Sequence[np.ndarray],
    *,
    threshold: float = 0.0,
    prune: bool = False,
    output: int | None = None,
    max_units: int | None = None,
    max_edges: int | None = None,
) -> Selection:
    """Chooses the units and edges to draw. `gx.draw_dense` describes the options."""
    if not threshold >= 0:
        raise ValueError(f"`threshold` must be at least 0. Received: {threshold=}")
    for name, value in (("max_units", max_units), ("max_edges", max_edges)):
        if value is not None and not 1 <= value <= MAX_EDGES:
            raise ValueError(f"`{name}` must be from 1 to {MAX_EDGES:,}. Received: {name}={value}")
    sizes = [np.abs(kernel) for kernel in kernels]
    edges = [size >= threshold for size in sizes]
    units = [np.ones(count, bool) for count in (len(kernels[0]), *(k.shape[1] for k in kernels))]
    if output is not None:
        units[-1] = np.arange(len(units[-1])) == output
    prune |= output is not None

    def settle() -> None:
        for i in reversed(range(len(edges))):
            edges[i] &= units[i][:, None] & units[i + 1]
            if prune:
                units[i] &= edges[i].any(axis=1)

    settle()
    is_small = max(map(np.sum, units)) <= (max_units or _WHOLE_UNITS) and (
        sum(map(np.sum, edges)) <= (max_edges or _WHOLE_EDGES)
    )
    if is_small:
        return Selection(kernels, threshold, units, edges)
    visible = [size * shown for size, shown in zip(sizes, edges, strict=True)]
    for i, shown in enumerate(units):
        incoming = visible[i - 1].sum(axis=0) if i else 1
        outgoing = visible[i].sum(axis=1) if i < len(visible) else 1
        shown &= _largest(np.where(shown, incoming * outgoing, -1), max_units or _CUT_UNITS)
    settle()
    # Each layer gets its share, so that one with small weights is not left bare.
    remaining = max_edges or _CUT_EDGES
    for rank, i in enumerate(np.argsort([shown.sum() for shown in edges])):
        at = np.nonzero(edges[i])
        edges[i][at] = _largest(sizes[i][at], remaining // (len(edges) - rank))
        remaining -= edges[i].sum()
    settle()
    return Selection(kernels, threshold, units, edges)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    marked = np.zeros(len(values), bool)
    marked[np.argsort(-values, kind="stable")[:count]] = True
    return marked
