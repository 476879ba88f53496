import threading

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from kerasgx.threads import ahead, map_ahead
from kerasgx.tracing import Traced


@given(st.lists(st.integers()), st.integers(1, 3))
def test_work_in_the_background_keeps_its_order(numbers, threads):
    assert list(map_ahead(str, numbers, threads)) == list(map(str, numbers))
    assert list(ahead(numbers)) == numbers


def test_an_error_in_the_background_is_raised_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(ahead(1 / n for n in (1, 0, 1)))
    assert threading.active_count() == before


@pytest.mark.parametrize(("specs", "traces"), [([{"a": tf.TensorSpec([None])}], 1), ([], 2)])
def test_a_function_is_traced_once_for_its_specs_or_for_each_shape(specs, traces):
    seen = []
    double = Traced(lambda inputs: seen.append(1) or 2 * inputs["a"], *specs)
    for size in (2, 3, 2, 3):
        assert_array_equal(double({"a": np.ones(size, "float32")}), [2] * size)
    assert len(seen) == traces
