"""Finding where a table starts in a file, and what its columns are called."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from kerasgx.files.cells import plain
from kerasgx.files.records import Record
from kerasgx.files.sources import View

_TOP_RECORDS = 50


class Header(NamedTuple):
    """Where the data starts in the view that suits the file."""

    view: View
    first_line: int
    cells: list[str] | None
    """The header's cells, or None if the file has no header."""
    width: int

    @property
    def names(self) -> list[str]:
        """A distinct name for each column. One that has none goes by its number."""
        names: dict[str, None] = {}
        for number, cell in enumerate(self.cells or [""] * self.width, 1):
            name = cell.strip() or str(number)
            names[f"{name} ({number})" if name in names else name] = None
        return list(names)


def find_header(name: str, views: Sequence[View], wanted: Sequence[str], named: bool) -> Header:
    """The first row that holds the `wanted` names, which also settles the delimiter.

    If the names are all numbers, they count columns from 1, and the file needs no header; unless
    they are `named`, because an earlier file had them in its header.
    """
    tops = {view: _top(view) for view in views}
    likely = max(tops, key=lambda view: _usual_width(tops[view])[0])
    if not tops[likely]:
        raise ValueError(f"{name} holds no rows that can be read.")
    width = _usual_width(tops[likely])[1]
    first = next(record for record in tops[likely] if len(trimmed(record.cells)) >= width)
    names = set(map(plain, wanted))
    # pandas writes 0, 1, 2 above columns that have no names.
    counting = [cell.strip() for cell in first.cells] == list(map(str, range(len(first.cells))))
    if all(map(str.isdecimal, names)) and not (named or likely.is_keyed or (counting and names)):
        return Header(likely, tops[likely][0].line, None, width)
    found = [
        (view, record) for view, top in tops.items() for record in top if names <= _names_in(record)
    ]
    if not found:
        columns = [repr(cell.strip()[:30]) for cell in trimmed(first.cells)]
        absent = [repr(one) for one in wanted if plain(one) not in _names_in(first)]
        raise ValueError(
            f"{name} has no column {', '.join(absent[:5])}. Its columns are "
            f"{', '.join(columns[:30])}{' and more' if len(columns) > 30 else ''}.\n"
            "In a file with no header, name the columns by number, from 1."
        )
    view, record = max(found, key=lambda one: (-one[1].line, len(one[1].cells)))
    cells = trimmed(record.cells)
    return Header(view, record.line + 1, cells, len(cells))


def _names_in(record: Record) -> set[str]:
    """Each cell as a name, or its number if it is empty."""
    return {plain(cell) or str(number) for number, cell in enumerate(trimmed(record.cells), 1)}


def trimmed(cells: list[str]) -> list[str]:
    """The cells without the empty ones at the end."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return cells[:count]


def _top(view: View) -> list[Record]:
    filled = (record for record in view.records() if trimmed(record.cells))
    return list(islice(filled, 1 if view.is_keyed else _TOP_RECORDS))


def _usual_width(top: list[Record]) -> tuple[float, int]:
    """The share of rows that have the commonest width, and that width without empty last cells.

    The share is 0 if the width is one cell, because the delimiter then split nothing.
    """
    [(width, count)] = Counter(len(record.cells) for record in top).most_common(1) or [(0, 0)]
    filled = min(width, max((len(trimmed(record.cells)) for record in top), default=0))
    return count / len(top) if width > 1 else 0, filled
