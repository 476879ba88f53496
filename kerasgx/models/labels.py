"""Class names, class indices and stratified splits."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

Label = str | int | float | bool


def as_labels(labels: Iterable[Any], count: int) -> list[Label]:
    """`labels` as a checked list of plain Python values, one for each of `count` examples."""
    if labels is None or isinstance(labels, str):
        raise TypeError(f"`labels` must hold one label an example. Received: {labels!r}")
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if len(plain) != count:
        raise ValueError(f"Each example needs a label. Received: {len(plain)} for {count} examples")
    for position, label in enumerate(plain):
        if not isinstance(label, Label) or (isinstance(label, float) and math.isnan(label)):
            raise ValueError(
                f"`labels` must hold strings or numbers. Received: {label!r} at position {position}"
            )
    return plain


def find_classes(labels: Iterable[Label]) -> list[Label]:
    classes = set(labels)
    if len(classes) < 2:
        raise ValueError(f"`labels` must hold at least two classes. Received: {list(classes)}")
    if len({isinstance(label, str) for label in classes}) > 1:
        raise ValueError(f"`labels` must be all strings or all numbers. Received: {list(classes)}")
    return sorted(classes)


def to_indices(labels: Iterable[Label], class_names: Sequence[Label]) -> np.ndarray:
    indices = {name: index for index, name in enumerate(class_names)}
    try:
        return np.array([indices[label] for label in labels], np.int32)
    except KeyError as error:
        raise ValueError(
            f"Labels must be among the model's classes {list(class_names)}. Received: {error}"
        ) from None


def hold_out(
    labels: np.ndarray,
    fraction: float,
    rng: np.random.Generator,
    keys: Sequence[Hashable] | None = None,
) -> np.ndarray:
    """Marks about `fraction` of each class, but never all of one. Equal `keys` stay together."""
    if not 0 <= fraction < 1:
        raise ValueError(f"The share to hold out must be from 0 to below 1. Received: {fraction}")
    groups = defaultdict(list)
    for position, key in enumerate(range(len(labels)) if keys is None else keys):
        groups[key].append(position)
    sizes = np.bincount(labels)
    room = np.minimum(np.round(fraction * sizes), sizes - 1)
    held, members = np.zeros(len(labels), bool), list(groups.values())
    for group in rng.permutation(len(members)):
        needed = np.bincount(labels[members[group]], minlength=len(sizes))
        if (needed <= room).all():
            held[members[group]] = True
            room -= needed
    return held
