"""How the command speaks: short errors, plain warnings, and nothing from native libraries."""

import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from kerasgx.faults import PACKAGE
from kerasgx.files import format_suffix, staged

_WARNINGS_SHOWN = 20


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def hush() -> None:
    """TensorFlow and fontconfig write straight to descriptor 2, whatever their log level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.WARNING)
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    shown: set[str] = set()

    def show(message: Any, category: Any, *_: Any, **__: Any) -> None:
        if category is UserWarning and str(message) not in shown and len(shown) < _WARNINGS_SHOWN:
            shown.add(str(message))
            say(f"Note: {message}")

    warnings.showwarning = show


def as_our_fault(error: Exception) -> str:
    """What is said of an error that no check of ours raised."""
    frames = traceback.extract_tb(error.__traceback__)
    *_, ours = (frame for frame in frames if Path(frame.filename).is_relative_to(PACKAGE))
    where = f"{Path(ours.filename).relative_to(PACKAGE.parent).as_posix()}, line {ours.lineno}"
    return (
        "Internal error: this is a bug in kerasgx, and not a mistake of yours. Please report it, "
        f"with the traceback that KERASGX_DEBUG=1 gives.\n"
        f"{type(error).__name__} in {where}: {in_brief(error)}"
    )


def in_brief(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "There is not enough memory for this input."
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return "\n".join(line[:600] for line in lines[:2]) or type(error).__name__


def asks_for_json(path: Path | None) -> bool:
    """Whether the name of a file for explanations asks for JSON Lines. A table's is refused."""
    suffix = format_suffix(path) if path else ""
    if suffix in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise ValueError(f"Explanations are written as .html or .jsonl, and not as {suffix}.")
    return suffix in (".jsonl", ".ndjson", ".json")


@contextmanager
def output(path: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that appears only when it is whole."""
    if path is None:
        yield sys.stdout
    else:
        from kerasgx.files.outputs import open_text

        with staged(path) as draft, open_text(draft) as file:
            yield file
        say(f"Wrote {path}")
