"""Work that goes on in the background, with its results in order."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat, takewhile


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yields `function(item)` in order, from threads. To save memory, few results wait at once."""
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=2 * threads)


def ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yields the items, while a thread makes the next ones. An item that is None ends them."""
    source = iter(items)
    made = map_ahead(lambda _: next(source, None), repeat(None), 1)
    yield from takewhile(lambda item: item is not None, made)
