"""Seeding Keras for a while, without changing what the caller draws later."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds Python's generator, from which Keras seeds its initializers and dropout."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
