"""A user's list of edges."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kerasgx.files.cells import as_id, plain
from kerasgx.files.header import Header
from kerasgx.files.sheet import Sheet

_ENDS = (
    re.compile(r"^(source|src|from|start|sender)(?![a-z])|^(source|from)id|始点|起点|元"),
    re.compile(r"^(target|dst|dest|destination|to|end|receiver)(?![a-z])|^(target|to)id|終点|先"),
)
USERS = re.compile(r"^(user|customer|member|client|buyer|reader)([ _]?id)?$|^(ユーザー?|顧客|会員)")
ITEMS = re.compile(
    r"^(item|product|movie|film|artist|book|song|track|article|sku)([ _]?id)?$"
    "|^(商品|アイテム|作品)"
)
_NODES = re.compile(r"^(node|id|user|vertex)[ _]?(id)?[ _]?[12ab]$")
_MEASURE = r"-?\d+[.,]\d*[1-9]\d*$|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_INDEX = re.compile(r"|index|unnamed: 0|__index_level_0__|edge([ _]?id)?")
_TOP_ROWS, _COUNTS_FROM = 50, 10


class EdgeRows(NamedTuple):
    """The usable rows of a list of edges."""

    pairs: np.ndarray
    """`(E, 2)` positions among the nodes."""
    cells: pd.DataFrame
    """The other columns, by line."""

    def as_csv(self, ids: pd.Series, columns: Sequence[str]) -> str:
        """A file that gives these edges and columns again."""
        ends = pd.DataFrame(ids.to_numpy()[self.pairs], self.cells.index, ["source", "target"])
        table = pd.concat([ends, self.cells[list(columns)]], axis=1)
        return str(table.to_csv(header=bool(columns), index=False))


class _Layout(NamedTuple):
    """Where things stand in a list of edges."""

    start: int
    """How many of the first rows are a title and a header."""
    names: list[str]
    ends: list[int]
    others: list[int]

    def cells(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.iloc[:, self.others].set_axis([self.names[i] for i in self.others], axis=1)


def read_edges(sheet: Sheet, ids: pd.Series) -> EdgeRows:
    """The edges among these nodes. The sheet may have a header, an index and other columns."""
    _check_width(sheet)
    known, parts, cells, layout = pd.Index(ids), [], [], None
    for chunk in sheet.chunks(500_000):
        rows = sheet.usable(chunk)
        if layout is None:
            is_id = [_positions(known, own[:10_000]) >= 0 for _, own in rows.items()]
            layout = _layout(sheet, rows, np.stack(is_id, axis=1))
            rows = rows.iloc[layout.start :]
        pairs = np.stack([_positions(known, rows.iloc[:, side]) for side in layout.ends], axis=1)
        found = (pairs >= 0).all(axis=1)
        sheet.note_unused(t"an id that no node has", rows.index[~found])
        parts.append(pairs[found])
        cells.append(layout.cells(rows[found]))
    if not sum(map(len, parts)):
        raise ValueError(
            f"No row of {sheet.name} joins two of the nodes. Two of its columns must be ids "
            f"such as {', '.join(map(repr, ids.iloc[:3]))}."
        )
    return EdgeRows(np.concatenate(parts), pd.concat(cells))


def read_links(sheet: Sheet) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two columns of ids and the others, where no file of nodes tells what an id is.

    The sheet's `wanted` columns are the ends, if it has any.
    """
    _check_width(sheet)
    rows = sheet.read()
    if sheet.wanted:
        ends = [sheet.columns.index(name) for name in sheet.wanted]
        others = [i for i, name in enumerate(sheet.columns) if i not in ends]
        layout = _Layout(0, sheet.columns, ends, others)
    else:
        is_id = _look_like_ids(rows.iloc[:10_000])
        if is_id.any(axis=0).sum() < 2:
            raise ValueError(
                f"{sheet.name} must have two columns of ids, and the others look like amounts or "
                "dates. If they are ids, name them with --source and --target."
            )
        layout = _layout(sheet, rows, is_id)
    rows = rows.iloc[layout.start :]
    ids = (
        rows.iloc[:, layout.ends]
        .map(as_id)
        .set_axis([layout.names[i] for i in layout.ends], axis=1)
    )
    ids = sheet.without(ids, (ids == "").any(axis=1), t"an id is missing")
    if ids.empty:
        raise ValueError(f"No row of {sheet.name} has two ids.")
    return ids, layout.cells(rows.loc[ids.index])


def _check_width(sheet: Sheet) -> None:
    if len(sheet.columns) < 2:
        raise ValueError(f"{sheet.name} must have two columns, of source and target ids.")


def _look_like_ids(rows: pd.DataFrame) -> np.ndarray:
    """Marks the cells below any title and header, in columns that are no dates or measurements."""
    cells = rows.map(str.strip)
    is_id, filled = (cells != "").to_numpy(copy=True), (cells != "").sum(axis=1).to_numpy()
    first = int((filled[:_TOP_ROWS] >= max(2, cells.shape[1] - 1)).argmax())
    top, below = cells.iloc[first], cells.iloc[first + 1 :]
    recurs = top[top != ""].isin(below.to_numpy().ravel()).any()
    is_named = any(
        kind.search(plain(cell)) for cell in top for kind in (*_ENDS, USERS, ITEMS, _NODES)
    )
    has_digits = (
        below.apply(lambda own: own.str.contains(r"\d").mean() > 0.9) if len(below) else False
    )
    stands_out = (has_digits & ~top.str.contains(r"\d") & (top != "")).any()
    others_recur = len(below) >= _TOP_ROWS and below.stack().duplicated(keep=False).mean() > 0.98
    is_id[: first + int(not recurs and (is_named or stands_out or others_recur))] = False
    if cells.shape[1] > 2 and len(below):
        is_id[:, below.apply(lambda own: own.str.match(_MEASURE).mean() > 0.3).to_numpy()] = False
        is_unique = below.apply(lambda own: own.is_unique and len(own) >= _TOP_ROWS).to_numpy()
        if (is_id.any(axis=0) & ~is_unique).sum() >= 2:
            is_id[:, is_unique] = False
    return is_id


def _layout(sheet: Sheet, rows: pd.DataFrame, is_id: np.ndarray) -> _Layout:
    start = 0 if sheet.has_header or not len(rows) else _rows_above(rows, is_id)
    names = sheet.columns
    if start:
        names = Header(sheet.view, 0, rows.iloc[start - 1].tolist(), len(names)).names
    spelled = [plain(name) for name in names] if start or sheet.has_header else None
    if start and not rows.iloc[start - 1, 0].strip() and spelled:
        spelled[0] = ""
    rows, is_id = rows.iloc[start:], is_id[start:]
    columns = list(range(rows.shape[1]))
    if len(columns) > 2 and _is_index(rows.iloc[:, 0], spelled[0] if spelled else None, is_id):
        columns.pop(0)
    of_ids = [column for column in columns if is_id[:, column].sum() > len(is_id) / 2]
    likely = of_ids if len(of_ids) >= 2 else columns
    ends = likely[:2]
    for kinds in ((USERS, ITEMS), _ENDS):
        named = [[i for i in likely if spelled and kind.search(spelled[i])] for kind in kinds]
        if all(named) and named[0][0] != named[1][0]:
            ends = [named[0][0], named[1][0]]
    return _Layout(start, names, ends, [column for column in columns if column not in ends])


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
