"""Labels as users pass them, and what kind of target they look like."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

Label = str | int | float | bool
Labels = Iterable[Any]
"""For each example a class, a list of labels, a number, or a row of numbers."""
ClassWeight = Mapping[Label, float] | Literal["balanced"] | None
"""Weights by class name. With "balanced", every class counts the same in total."""
Threshold = float | Mapping[Label, float] | None
"""The probability from which a class or label is chosen, for all or by name."""

SEPARATORS = "[,;|]"
MANY_WHOLE_NUMBERS = 20
_MANY_HALVES = 10
_MOST_CODES, _EXAMPLES_PER_CODE = 200, 10


def plain_value(label: Any) -> Any:
    """A NumPy scalar as Python's own, which can be saved as JSON."""
    return label.item() if isinstance(label, np.generic) else label


def as_list(labels: Labels, count: int | None = None) -> list[Any]:
    """Lists each example's label. A table gives its rows or, if it has one column, its cells."""
    if labels is None or isinstance(labels, str):
        raise TypeError(f"`labels` must hold one label an example. Received: {labels!r}")
    if len(getattr(labels, "shape", ())) == 2:
        rows = labels.toarray() if hasattr(labels, "toarray") else np.asarray(labels)
        labels = rows[:, 0] if rows.shape[1] == 1 else rows
    plain = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if any(issubclass(kind, np.generic) for kind in set(map(type, plain))):
        plain = [plain_value(label) for label in plain]
    if count is not None and len(plain) != count:
        raise ValueError(f"Each example needs a label. Received: {len(plain)} for {count} examples")
    return plain


def is_several(label: Any) -> bool:
    """Whether one example's label is a collection of labels or numbers."""
    return isinstance(label, list | tuple | set | frozenset | np.ndarray)


def check_label(label: Any, position: int) -> None:
    """Refuses what cannot name a class."""
    if not isinstance(label, Label) or (isinstance(label, float) and not math.isfinite(label)):
        raise ValueError(
            f"`labels` must hold strings or numbers. Received: {label!r} at position {position}"
        )


def sorted_names(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Sorts the distinct labels, and refuses a mixture of strings and numbers."""
    names = set(labels)
    if len({isinstance(label, str) for label in names}) > 1:
        raise ValueError(
            f"`labels` must be all strings or all numbers. Received: {list(names)!r:.200}"
        )
    return tuple(sorted(names))


def to_indices(labels: Iterable[Label], names: Sequence[Label]) -> np.ndarray:
    """The position of each label among `names`."""
    indices = {name: index for index, name in enumerate(names)}
    try:
        return np.array([indices[label] for label in labels], np.int32)
    except KeyError as error:
        raise ValueError(
            f"Labels must be among the model's classes {list(names)!r:.300}. Received: {error}"
        ) from None


def weights_by_class(
    class_weight: ClassWeight, names: Sequence[Label], counts: np.ndarray
) -> np.ndarray:
    """One weight for each of `names`, which have these numbers of examples."""
    weights = np.ones(len(names))
    if class_weight == "balanced":
        weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    elif isinstance(class_weight, Mapping):
        weights[to_indices(class_weight, names)] = list(class_weight.values())
    elif class_weight is not None:
        raise ValueError(
            f"`class_weight` must be 'balanced' or weights by class. Received: {class_weight!r}"
        )
    return weights


def thresholds_by_index(
    threshold: float | Mapping[Label, float], names: Sequence[Label], usual: Iterable[int]
) -> dict[int, float]:
    """Checks thresholds, and keys them by output. A bare number is for the outputs in `usual`."""
    if isinstance(threshold, Mapping):
        found = dict(zip(to_indices(threshold, names).tolist(), threshold.values(), strict=True))
    else:
        found = dict.fromkeys(usual, threshold)
    if not all(0 <= value <= 1 for value in found.values()):
        raise ValueError(f"A threshold must be from 0 to 1. Received: {threshold}")
    return found


def are_class_ids(distinct: np.ndarray, count: int) -> bool:
    """Whether sorted whole numbers count up from 0 or 1, and each occurs again on average."""
    dense = distinct[0] in (0, 1) and distinct[-1] <= 1.1 * len(distinct)
    return bool(dense and count >= 2 * len(distinct))


def are_quantities(numbers: np.ndarray) -> bool:
    """Whether numbers are too varied to be meant as classes, unlike ratings and codes."""
    distinct = np.unique(numbers)
    if (distinct % 0.5).any():
        return len(distinct) > 2
    if (distinct % 1).any():
        return len(distinct) > _MANY_HALVES
    if len(distinct) <= MANY_WHOLE_NUMBERS or are_class_ids(distinct, len(numbers)):
        return False
    return len(distinct) > min(_MOST_CODES, len(numbers) / _EXAMPLES_PER_CODE)


def split_cell(cell: str) -> list[str]:
    """The labels in a cell that lists several."""
    return [part.strip() for part in re.split(SEPARATORS, cell) if part.strip()]


def reordered_lists(names: Collection[str]) -> list[str]:
    """Two names that list the same labels in another order, if there are any."""
    orders: dict[frozenset[str], str] = {}
    for name in names:
        earlier = orders.setdefault(frozenset(split_cell(name)), name)
        if split_cell(earlier) != split_cell(name):
            return [earlier, name]
    return []
