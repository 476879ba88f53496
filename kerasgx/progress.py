"""Progress bars on standard error, one at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich import progress
from rich.console import Console

_Item = TypeVar("_Item")
_showing = ContextVar("showing", default=False)


@contextmanager
def bar(description: str, total: float | None, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yields a function that takes `advance=`, `completed=`, `total=` or `description=`.

    Inside another bar it shows nothing.
    """
    if not show or _showing.get():
        yield lambda **_: None
        return
    token = _showing.set(True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    try:
        with progress.Progress(
            *columns, console=Console(stderr=True), redirect_stdout=False
        ) as shown:
            task = shown.add_task(description, total=total)
            yield lambda **changes: shown.update(task, **changes)
    finally:
        _showing.reset(token)


def collect(items: Iterable[_Item], description: str, total: int, show: bool = True) -> list[_Item]:
    """`list(items)`, with a bar."""
    collected = []
    with bar(description, total, show) as update:
        for item in items:
            collected.append(item)
            update(advance=1)
    return collected
