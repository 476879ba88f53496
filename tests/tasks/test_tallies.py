import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kerasgx.tasks.tallies import Tally, compare, first, interval


def tally(values, **options):
    return Tally("figure", np.array(values, float)[:, None], first, str, **options)


@given(st.lists(st.booleans(), min_size=1, max_size=200))
def test_a_share_has_wilson_s_interval(rights):
    expected = stats.binomtest(sum(rights), len(rights)).proportion_ci(method="wilson")
    assert interval(tally(rights, is_share=True)) == pytest.approx(expected, abs=1e-4)


def test_a_mean_has_the_interval_of_its_standard_error():
    values = np.random.default_rng(0).normal(5, 2, 400)
    expected = values.mean() + np.array([-1.96, 1.96]) * stats.sem(values)
    assert interval(tally(values)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (4, 0), (9, 0), (20, 15), (30, 12), (3, 15)])
def test_two_models_differ_when_mcnemar_s_test_says_so(won, lost):
    ours, theirs = [1] * won + [0] * lost + [1] * 50, [0] * won + [1] * lost + [1] * 50
    differ = won + lost and stats.binomtest(won, won + lost).pvalue < 0.05
    expected = ("better" if won > lost else "worse") if differ else "same"
    assert compare(tally(ours), tally(theirs)) == expected
    assert compare(tally(theirs, lower_is_better=True), tally(ours)) == expected
