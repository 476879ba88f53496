"""Class names and class indices."""

import math
from collections.abc import Iterable, Sequence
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
