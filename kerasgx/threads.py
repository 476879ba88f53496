"""Work that goes on in the background, with its results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_ahead(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """As `Executor.map`, but only a few results wait at a time, to save memory."""
    waiting: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """`items`, each made while the one before is in use. None ends them."""
    source = iter(items)
    made = map_ahead(lambda _: next(source, None), repeat(None), 1)
    yield from takewhile(lambda item: item is not None, made)
