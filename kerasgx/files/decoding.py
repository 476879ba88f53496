"""Finding the encoding of a file, and reading its lines."""

from collections.abc import Iterator
from pathlib import Path

import charset_normalizer


def find_encodings(path: Path, expected: str | None = None) -> list[str]:
    """The encodings that fit the whole file, the likeliest first; none if the file is not text.

    Args:
        expected: The encoding of the file that the model was trained on.
    """
    fits = charset_normalizer.from_path(path, threshold=1.0, preemptive_behaviour=False)
    names = [name for fit in fits for name in fit.could_be_from_charset]
    if {"ascii", "utf_8"}.intersection(names):
        return ["utf_8"]
    # A few characters fit many encodings equally well. Excel's are then the best guess.
    tied = [fit.could_be_from_charset for fit in fits if fit.chaos <= fits[0].chaos + 0.01]
    excels = [name for equal in tied for name in equal if name in ("cp932", "cp1252")]
    favoured = [expected] if expected in names else excels
    others = [fit.encoding for fit in fits if set(favoured).isdisjoint(fit.could_be_from_charset)]
    return [*filter(None, favoured), *others]


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """The lines, whichever way they end, and without a byte order mark."""
    with path.open(encoding=encoding) as file:
        yield file.readline().removeprefix("\ufeff")
        yield from file
