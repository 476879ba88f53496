"""Progress bars on standard error, one at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich import progress
from rich.console import Console

_showing: ContextVar[progress.Progress | None] = ContextVar("showing", default=None)
_HIDDEN = progress.Progress(disable=True)


@contextmanager
def hidden() -> Iterator[None]:
    """Hides every bar inside the block, as nobody watches a server."""
    token = _showing.set(_HIDDEN)
    try:
        yield
    finally:
        _showing.reset(token)


@contextmanager
def bar(description: str, total: float | None, show: bool = True) -> Iterator[Callable[..., None]]:
    """Yields a function that takes `advance=`, `completed=`, `total=` or `description=`.

    Inside another bar it shows nothing.
    """
    if not show or _showing.get() is not None:
        yield lambda **_: None
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    shown = progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    token = _showing.set(shown)
    try:
        with shown:
            task = shown.add_task(description, total=total)
            yield lambda **changes: shown.update(task, **changes)
    finally:
        _showing.reset(token)


@contextmanager
def stage(description: str, total: float, show: bool) -> Iterator[Callable[..., None]]:
    """A bar for a long part of a job. Inside the job's own bar it shows below, while it lasts."""
    if (shown := _showing.get()) is None:
        with bar(description, total, show) as update:
            yield update
        return
    task = shown.add_task(description, total=total)
    try:
        yield lambda **changes: shown.update(task, **changes)
    finally:
        shown.remove_task(task)


def collect[Item](
    items: Iterable[Item], description: str, total: int, show: bool = True
) -> list[Item]:
    """Gathers the items in a list, and shows a bar meanwhile."""
    collected = []
    with bar(description, total, show) as update:
        for item in items:
            collected.append(item)
            update(advance=1)
    return collected
