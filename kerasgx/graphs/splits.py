"""Stratified splits."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np


def hold_out(
    labels: np.ndarray,
    fraction: float,
    rng: np.random.Generator,
    keys: Sequence[Hashable] | None = None,
) -> np.ndarray:
    """Marks about `fraction` of each class, but never all of one. Equal `keys` stay together."""
    if not 0 <= fraction < 1:
        raise ValueError(f"The share to hold out must be from 0 to below 1. Received: {fraction}")
    sizes = np.bincount(labels)
    room = np.minimum(np.round(fraction * sizes), sizes - 1).astype(int)
    held = np.zeros(len(labels), bool)
    if keys is None:
        for label in np.flatnonzero(sizes):
            held[rng.choice(np.flatnonzero(labels == label), room[label], replace=False)] = True
        return held
    groups = defaultdict(list)
    for position, key in enumerate(keys):
        groups[key].append(position)
    members = list(groups.values())
    for group in rng.permutation(len(members)):
        needed = np.bincount(labels[members[group]], minlength=len(sizes))
        if (needed <= room).all():
            held[members[group]] = True
            room -= needed
    return held
