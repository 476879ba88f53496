"""Features that have names: made from a table, and matched by name between graphs."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from kerasgx.graphs.features import Features

Names = tuple[str, ...]
_CATEGORY = " = "
_MOST_CATEGORIES = 2_000


class GraphDataWarning(UserWarning):
    """A graph has something that a converter or a model passes over."""


def from_table(table: Any, argument: str) -> tuple[np.ndarray, Names]:
    """A DataFrame's numbers as they are, and a feature "column = value" for each other value."""
    import pandas as pd

    table = table.infer_objects()
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column) or column.dtype.kind == "m":
            raise ValueError(f"Column {name!r} of `{argument}` holds times. Pass them as numbers.")
    parts = [
        column if pd.api.types.is_numeric_dtype(column) else _flags(column)
        for _, column in table.items()
    ]
    joined = pd.concat(parts, axis=1) if parts else table
    return joined.to_numpy(np.float32, na_value=np.nan), tuple(map(str, joined.columns))


def _flags(column: Any) -> Any:
    import pandas as pd

    values, is_marked = column.dropna(), isinstance(column.dtype, pd.CategoricalDtype)
    if not is_marked and len(values) and pd.to_numeric(values, "coerce").notna().all():
        return pd.to_numeric(column)
    if (count := values.nunique()) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {count:,} different values, and a graph's features may "
            f"have {_MOST_CATEGORIES:,} categories a column. Pass names as `node_ids`, or encode "
            "the column as a sparse matrix."
        )
    return pd.get_dummies(column, prefix=str(column.name), prefix_sep=_CATEGORY)


def united(lists: Iterable[Names | None]) -> Names | None:
    """Every name in these lists, in order of appearance; None if one of the lists is None."""
    distinct = dict.fromkeys(lists)
    if None in distinct or not distinct:
        return None
    return tuple(dict.fromkeys(name for names in distinct for name in names or ()))


def by_name(values: Features, names: Sequence[str], wanted: Sequence[str], what: str) -> Features:
    """The `wanted` columns. A category that a graph lacks is one that none of its rows has."""
    positions = {name: position for position, name in enumerate(names)}
    columns = {column_of(name) for name in names}
    if lacking := [x for x in wanted if x not in positions and column_of(x) not in columns]:
        raise ValueError(f"The graph lacks the {what} {lacking[:5]}. It has: {list(names)!r:.300}")
    if unknown := sorted(set(names).difference(wanted)):
        warnings.warn(
            f"The model does not know the {what} {unknown[:5]}, and passes over them.",
            GraphDataWarning,
            stacklevel=2,
        )
    pairs = [(positions[name], at) for at, name in enumerate(wanted) if name in positions]
    places = np.array(pairs, int).reshape(-1, 2).T
    choice = scipy.sparse.csr_array((np.ones(len(pairs)), places), (len(names), len(wanted)))
    return values @ choice


def column_of(name: str) -> tuple[str, bool]:
    """The column that a feature comes from, and whether the feature is one of its categories."""
    column, is_category, _ = name.partition(_CATEGORY)
    return column, bool(is_category)
