"""A user's list of edges."""

import re

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_id, plain
from kerasgx.files.sheet import Sheet

_ENDS = (
    re.compile(r"^(source|src|from|start|sender)(?![a-z])|^(source|from)id|始点|起点|元"),
    re.compile(r"^(target|dst|dest|destination|to|end|receiver)(?![a-z])|^(target|to)id|終点|先"),
)
_INDEX = re.compile(r"|index|unnamed: 0|__index_level_0__|edge([ _]?id)?")
_TOP_ROWS, _COUNTS_FROM = 50, 10


def read_edges(sheet: Sheet, ids: pd.Series) -> np.ndarray:
    """`(E, 2)` positions in `ids`. The sheet may have a header, an index and other columns."""
    if len(sheet.columns) < 2:
        raise ValueError(f"{sheet.name} must have two columns, of source and target ids.")
    known, parts, ends = pd.Index(ids), [], None
    for chunk in sheet.chunks(500_000):
        rows = sheet.usable(chunk)
        if ends is None:
            rows, ends = _find_ends(sheet, rows, known)
        pairs = np.stack([_positions(known, rows.iloc[:, side]) for side in ends], axis=1)
        found = (pairs >= 0).all(axis=1)
        sheet.note("not used: an id that no node has", rows.index[~found])
        parts.append(pairs[found])
    if not sum(map(len, parts)):
        raise ValueError(
            f"No row of {sheet.name} joins two of the nodes. Two of its columns must be ids "
            f"such as {', '.join(map(repr, ids.iloc[:3]))}."
        )
    return np.concatenate(parts)


def _find_ends(sheet: Sheet, rows: pd.DataFrame, known: pd.Index) -> tuple[pd.DataFrame, list[int]]:
    """The rows below any header, and the positions of the source and target columns."""
    is_id = np.stack([_positions(known, cells[:10_000]) >= 0 for _, cells in rows.items()], axis=1)
    start, names = 0, [plain(name) for name in sheet.columns] if sheet.has_header else None
    if names is None and len(rows):
        start = _rows_above(rows, is_id)
        names = [plain(cell) for cell in rows.iloc[start - 1]] if start else None
    rows, is_id = rows.iloc[start:], is_id[start:]
    columns = list(range(rows.shape[1]))
    if len(columns) > 2 and _is_index(rows.iloc[:, 0], names[0] if names else None, is_id):
        columns.pop(0)
    of_ids = [column for column in columns if is_id[:, column].sum() > len(is_id) / 2]
    columns = of_ids if len(of_ids) >= 2 else columns
    named = [[i for i in columns if names and end.search(names[i])] for end in _ENDS]
    if all(named) and named[0][0] != named[1][0]:
        return rows, [named[0][0], named[1][0]]
    return rows, columns[:2]


def _rows_above(rows: pd.DataFrame, is_id: np.ndarray) -> int:
    """How many of the first rows are a title and a header."""
    # pandas writes an empty name above its index, and 0, 1 above columns that have no names.
    if rows.shape[1] > 2 and rows.iloc[0].tolist() == ["", *map(str, range(rows.shape[1] - 1))]:
        return 1
    count = int(is_id[:_TOP_ROWS].any(axis=1).argmax())
    for position, row in enumerate(rows.iloc[:count].to_numpy().tolist()):
        if sum(cell.strip() != "" for cell in row) >= max(2, len(row) - 1):
            return position + 1
    return 0


def _is_index(cells: pd.Series, name: str | None, is_id: np.ndarray) -> bool:
    if name is not None and (_INDEX.fullmatch(name) or any(end.search(name) for end in _ENDS)):
        return bool(_INDEX.fullmatch(name))
    counts_rows = (
        len(cells) >= _COUNTS_FROM and (pd.to_numeric(cells, "coerce").diff()[1:] == 1).all()
    )
    return bool(counts_rows and is_id[:, 1:3].mean() > 0.9)


def _positions(known: pd.Index, cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return known.get_indexer([as_id(cell) for cell in distinct.tolist()])[codes]
