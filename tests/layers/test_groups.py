import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kerasgx.layers.operations.groups import Segments, masked_softmax


@pytest.mark.parametrize("is_sorted", [False, True])
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-50, 50), st.booleans()), max_size=12))
def test_segments_agree_with_a_loop_over_the_groups(is_sorted, rows):
    ids, values, mask = np.array(sorted(rows) if is_sorted else rows, "int32").reshape(-1, 3).T
    groups, values, mask = Segments(ids, 6, is_sorted), values.astype("float32"), mask > 0
    assert_allclose(groups.sum(tf.constant(values)), np.bincount(ids, values, 6))
    shares = np.exp(values.astype(float)) * mask
    expected = shares / np.maximum(np.bincount(ids, shares, 6)[ids], 1e-300)
    assert_allclose(masked_softmax(tf.constant(values), mask, groups), expected, atol=1e-6)
