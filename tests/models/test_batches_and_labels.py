import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.graphs.padding import length_buckets
from kerasgx.splits import fold_numbers, hashed, hold_out, hold_out_by_key


@given(st.lists(st.integers(0, 20_000), max_size=60), st.integers(1, 9), st.integers(0, 99))
def test_every_example_is_in_one_batch(lengths, batch_size, seed):
    plain = length_buckets(lengths, batch_size)
    shuffled = length_buckets(lengths, batch_size, np.random.default_rng(seed))
    assert len(plain) == len(shuffled)
    for batches in (plain, shuffled):
        assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
        assert all(0 < len(batch) <= batch_size for batch in batches)


def test_a_long_example_is_not_padded_onto_short_ones():
    assert [len(batch) for batch in length_buckets([20_000] + [10] * 5, 32)] == [5, 1]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 3)), min_size=1), st.floats(0, 0.9))
def test_held_out_rows_share_no_text_and_empty_no_class(rows, fraction):
    keys, labels = np.array(rows).T
    held = hold_out_by_key(labels, fraction, hashed(keys))
    assert not set(keys[held]) & set(keys[~held])
    assert set(labels[~held]) == set(labels)


def test_each_class_gives_its_share():
    labels = np.repeat([0, 1, 2], [100, 30, 2])
    held = hold_out(labels, 0.1, np.random.default_rng(0))
    assert np.bincount(labels[held], minlength=3).tolist() == [10, 3, 0]
    held = hold_out_by_key(labels, 0.1, hashed(np.arange(132)))
    assert np.bincount(labels[held], minlength=3).tolist() == [10, 3, 0]


def test_an_example_keeps_its_side_when_more_are_added():
    keys, labels = hashed(np.arange(4000)), np.arange(4000) % 2
    before, after = (hold_out_by_key(labels[:n], 0.1, keys[:n])[:2000] for n in (2000, 4000))
    assert np.mean(before != after) < 0.015  # Independent draws would differ in 18%.


@given(st.lists(st.integers(0, 30), min_size=1))
def test_copies_share_a_fold_and_no_fold_takes_a_whole_class(keys):
    keys = np.array(keys)
    folds = fold_numbers(keys % 4, hashed(keys), 3)
    assert len(set(zip(keys, folds, strict=True))) == len(set(keys))
    assert all(set(keys[folds != fold] % 4) == set(keys % 4) for fold in range(3))
