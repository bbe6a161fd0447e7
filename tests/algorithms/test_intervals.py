import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asc_notebook.algorithms.intervals import TimeSet

spans = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8)), max_size=8)


def both_forms(pairs):
    start, length = np.array(pairs, dtype="int64").reshape(-1, 2).T
    return TimeSet(start, start + length), {t for s, n in pairs for t in range(s, s + n)}


def moments(times):
    return {t for start, end in zip(times.start, times.end, strict=True) for t in range(start, end)}


@given(spans, spans)
def test_operations_agree_with_sets_of_moments(first, second):
    (a, a_moments), (b, b_moments) = both_forms(first), both_forms(second)
    assert moments(a & b) == a_moments & b_moments
    assert moments(a | b) == a_moments | b_moments
    assert moments(a - b) == a_moments - b_moments
    assert a.total_ns == len(a_moments)


@given(spans, st.integers(0, 50), st.integers(0, 30))
def test_reached_spans_the_first_moments_after_a_start(pairs, start, amount):
    times, all_moments = both_forms(pairs)
    (end,) = times.reached(np.array([start]), np.array([amount]))
    later = sorted(t for t in all_moments if t >= start)
    assert [t for t in later if t < end] == later[:amount]
