"""Cutting a text into pieces that every tokenizer accepts."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

# Sudachi refuses more than 49,149 bytes, and has a like limit on the text in lower case and
# normalised.
_MAX_BYTES = 48_000
_MOST_BYTES_A_CHARACTER = 33  # U+FDFA, normalised.
_BREAKS = [re.compile(r"[。！？\n]|[.!?]\s"), re.compile(r"[\s、,]")]


Piece = tuple[int, str]
"""A part of a text, as its offset in the whole and its characters."""


def split_into_pieces(text: str, offset: int = 0) -> list[Piece]:
    """(offset, piece) pairs that cover all of `text` but the white space around each piece."""
    offset += len(text) - len(text.lstrip())
    text = text.strip()
    if not text:
        return []
    if len(text) * _MOST_BYTES_A_CHARACTER <= _MAX_BYTES or all(
        len(form.encode()) <= _MAX_BYTES
        for form in (text, unicodedata.normalize("NFKC", text.lower()))
    ):
        return [(offset, text)]
    cut = _best_cut(text)
    return split_into_pieces(text[:cut], offset) + split_into_pieces(text[cut:], offset + cut)


def _best_cut(text: str) -> int:
    """Where to cut a text near its middle: after a sentence if possible, and else after a word."""
    middle = len(text) // 2
    for pattern in _BREAKS:
        if found := pattern.search(text, middle, middle + middle // 2):
            return found.end()
    return middle


def in_groups(pieces: Iterable[Piece], characters: int) -> Iterator[list[Piece]]:
    """The pieces in order, about this many characters at a time.

    spaCy's `minibatch_by_words` would move a long one ahead of those before it.
    """
    group, size = [], 0
    for piece in pieces:
        group.append(piece)
        if (size := size + len(piece[1])) >= characters:
            yield group
            group, size = [], 0
    if group:
        yield group
