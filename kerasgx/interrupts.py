"""Ctrl-C that is never lost.

TensorFlow's native code clears errors that are raised while it checks a type, and about one
KeyboardInterrupt in fifty with them. So the signal is remembered, and raised again at a safe point.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_pressed = threading.Event()


def _remember(number: int, frame: Any) -> None:
    _pressed.set()
    raise KeyboardInterrupt


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def remembered() -> Iterator[None]:
    """Remembers Ctrl-C for `check`, unless the program has chosen another handler of the signal."""
    if not _on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _remember)
    try:
        yield
        check()
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _pressed.clear()


@contextmanager
def as_the_end() -> Iterator[None]:
    """Takes Ctrl-C for the normal end of the block, as it is for a server."""
    try:
        yield
    except KeyboardInterrupt:
        _pressed.clear()


def check() -> None:
    """Raises KeyboardInterrupt if Ctrl-C was pressed and the work has gone on all the same."""
    if _pressed.is_set() and _on_main_thread():
        raise KeyboardInterrupt
