"""Which examples to hold out, so that each class has its share and copies stay together."""

from collections.abc import Callable, Iterable

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# With fewer different examples than this, a split that kept copies together would test nothing.
_FEWEST_DISTINCT = 20
# A row that occurs this often on average is a common case, not an example that was copied.
_COMMON_COPIES = 20
_COMMON_COPIES_IF_FEW_VALUES, _FILLED_SHARE = 5, 0.25


def _quota(strata: np.ndarray, fraction: float) -> np.ndarray:
    """How many examples of each stratum to hold out."""
    if not 0 <= fraction < 1:
        raise ValueError(f"The share to hold out must be from 0 to below 1. Received: {fraction}")
    sizes = np.bincount(strata)
    return np.minimum(np.round(fraction * sizes), sizes - 1).astype(int)


def hold_out(strata: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Marks about `fraction` of each stratum at random, but never all of one."""
    quota, held = _quota(strata, fraction), np.zeros(len(strata), bool)
    for stratum in np.unique(strata):
        held[rng.choice(np.flatnonzero(strata == stratum), quota[stratum], replace=False)] = True
    return held


def hold_out_by_key(strata: np.ndarray, fraction: float, keys: np.ndarray) -> np.ndarray:
    """Marks the examples with the lowest keys: about `fraction` of each stratum, never all of one.

    Equal keys stay together. If the keys are hashes of the examples, then an example stays on its
    side when others are added or reordered, so later training does not validate on learned rows.
    """
    quota = _quota(strata, fraction)
    _, firsts, groups, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    held_groups = np.zeros(len(firsts), bool)
    for stratum in np.flatnonzero(quota > 0):
        fitting = np.flatnonzero((strata[firsts] == stratum) & (sizes <= 2 * quota[stratum]))
        midpoints = np.cumsum(sizes[fitting]) - sizes[fitting] / 2
        held_groups[fitting[midpoints <= quota[stratum]]] = True
    # Copies with different labels can take all of a small stratum with them.
    emptied = ~np.isin(strata, strata[~held_groups[groups]])
    held_groups[groups[emptied]] = False
    return held_groups[groups]


def hold_out_groups(strata: np.ndarray, fraction: float, keys: np.ndarray) -> np.ndarray:
    """Marks about `fraction` of the examples in whole groups, each of which shares one key.

    A group may be large and have many labels. If holding out by stratum then misses the share by
    far, the strata are passed over.
    """
    held = hold_out_by_key(strata, fraction, keys)
    if fraction == 0 or abs(held.mean() - fraction) <= fraction / 2:
        return held
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return np.zeros(len(keys), bool)
    held = hold_out_by_key(np.zeros(len(keys), int), fraction, keys)
    return held if held.any() else groups == sizes.argmin()


def joined_keys(keys: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One key for all the examples of a group. An example in no group keeps its own.

    Copies in different groups are not joined: a few common ones would link all groups into one.
    """
    from pandas import factorize

    codes, distinct = factorize(groups)
    return np.where(codes < 0, keys, np.append(hashed(map(str, distinct)), np.uint64(0))[codes])


def fold_numbers(strata: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """A fold from 0 to `count - 1` for each example; -1 for the only example of a stratum."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    group_strata = strata[firsts]
    folds = np.empty(len(firsts), int)
    folds[np.argsort(group_strata, kind="stable")] = np.arange(len(firsts)) % count
    folds[np.bincount(group_strata)[group_strata] == 1] = -1
    return folds[groups]


def hashed(values: Iterable[object] | np.ndarray, seed: int = 0) -> np.ndarray:
    """A 64-bit key for each string or number, the same in every process."""
    from pandas.util import hash_array

    array = values if isinstance(values, np.ndarray) else np.array(list(values), object)
    return hash_array(hash_array(array, categorize=False) + np.array([seed], np.uint64) * _GOLDEN)


def apart_if_chance(
    keys: np.ndarray, combinations: Callable[[], float] = lambda: np.inf
) -> np.ndarray:
    """`keys`, made distinct if equal examples are the rule in this data rather than copies.

    A table of sex and ticket class has six different rows however many people it lists. To keep
    equal rows together would there test only on cases that training never saw.

    Args:
        combinations: Counts how many different examples the values that occur could make.
    """
    distinct = len(np.unique_values(keys))
    copies = len(keys) / max(distinct, 1)
    are_common = copies >= _COMMON_COPIES or (
        copies >= _COMMON_COPIES_IF_FEW_VALUES and distinct >= _FILLED_SHARE * combinations()
    )
    if distinct >= _FEWEST_DISTINCT and not are_common:
        return keys
    order = np.argsort(keys, kind="stable")
    occurrence = np.empty(len(keys), np.uint64)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return hashed(keys + occurrence)
