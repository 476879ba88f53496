"""Batches of examples of similar length, so that little time goes on padding."""

from collections.abc import Sequence

import numpy as np

from kerasgx.schema import Arrays

MAX_POSITIONS = 2**14
_LENGTH_JITTER = 0.1


def length_buckets(
    lengths: Sequence[int],
    batch_size: int,
    rng: np.random.Generator | None = None,
    max_positions: int = MAX_POSITIONS,
) -> list[np.ndarray]:
    """The positions of each batch's examples. With `rng`, batches differ from call to call.

    Long examples go in smaller batches, which bounds memory. The number of batches does not
    depend on `rng`.
    """
    if batch_size < 1:
        raise ValueError(f"`batch_size` must be at least 1. Received: {batch_size=}")
    sizes = np.maximum(lengths, 1)
    order = np.argsort(sizes, kind="stable")
    starts, count = [], batch_size
    for rank, size in enumerate(sizes[order].tolist()):
        if count == batch_size or (count + 1) * size > max_positions:
            starts.append(rank)
            count = 0
        count += 1
    if rng is not None:
        order = np.argsort(sizes * rng.uniform(1 - _LENGTH_JITTER, 1 + _LENGTH_JITTER, len(sizes)))
    batches = np.split(order, starts)[1:]
    return batches if rng is None else [batches[i] for i in rng.permutation(len(batches))]


def pad(examples: Sequence[Arrays], num_columns: int | None = None) -> Arrays:
    """Stacks each field, padded to a length of at least 1 with 0 or '', or -1 where 0 is an id.

    Args:
        num_columns: For the texts of a table, how many consecutive examples make up one row. The
            columns then get an axis of their own.
    """
    batch = {}
    for name, first in examples[0].items():
        length = max(1, *(len(example[name]) for example in examples))
        shape = (len(examples), length, *first.shape[1:])
        blank = "" if first.dtype == object else 0
        fill = -1 if name in ("edges", "pieces") else blank
        batch[name] = np.full(shape, fill, first.dtype)
        for row, example in zip(batch[name], examples, strict=True):
            row[: len(example[name])] = example[name]
    if num_columns is None:
        return batch
    return {name: x.reshape(-1, num_columns, *x.shape[1:]) for name, x in batch.items()}
