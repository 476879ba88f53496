"""The `kerasgx` command: running it, and how it ends."""

import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from kerasgx import interrupts
from kerasgx.cli.commands import app
from kerasgx.cli.console import as_our_fault, hush, in_brief, say
from kerasgx.faults import is_a_refusal

_OUR_FAULT = 70  # EX_SOFTWARE of sysexits.h.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def run(arguments: Sequence[str]) -> int:
    """The exit status. A user's mistake gives a line or two, and no traceback."""
    try:
        with interrupts.remembered():
            status = app(arguments, "kerasgx", standalone_mode=False)
        sys.stdout.flush()
    except KeyboardInterrupt, typer.Abort:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if hasattr(error, "format_message"):
            if message := error.format_message():
                say(f"Error: {message} See --help.")
            return 2
        if os.environ.get("KERASGX_DEBUG"):
            raise
        if not (isinstance(error, OSError | MemoryError) or is_a_refusal(error)):
            say(as_our_fault(error))
            return _OUR_FAULT
        say(f"Error: {in_brief(error)}")
        return 1
    if status == 130:
        say("Stopped. No earlier output was changed. Training goes on if you run it again.")
    return status or 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    if not os.environ.get("KERASGX_DEBUG"):
        hush()
    # Python's searches for garbage among TensorFlow's objects would add seconds at either end.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
