import math

import pytest

from asc_notebook.algorithms.student_t import critical_value, two_tails

# The usual printed table of two-sided critical values. A million stands for its last row, infinity.
CONFIDENCES = (0.9, 0.95, 0.99, 0.999)
TABLE = {
    1: (6.314, 12.706, 63.657, 636.619),
    2: (2.920, 4.303, 9.925, 31.599),
    3: (2.353, 3.182, 5.841, 12.924),
    5: (2.015, 2.571, 4.032, 6.869),
    10: (1.812, 2.228, 3.169, 4.587),
    30: (1.697, 2.042, 2.750, 3.646),
    120: (1.658, 1.980, 2.617, 3.373),
    1e6: (1.645, 1.960, 2.576, 3.291),
}


@pytest.mark.parametrize("freedom", TABLE)
def test_the_printed_table(freedom):
    assert tuple(round(critical_value(c, freedom), 3) for c in CONFIDENCES) == TABLE[freedom]
    tails = [two_tails(t, freedom) for t in TABLE[freedom]]
    assert tails == pytest.approx([1 - c for c in CONFIDENCES], rel=0.002)


@pytest.mark.parametrize("t", [1e-6, 0.5, -3, 1e4, 1e12])
def test_the_closed_forms_hold_far_into_the_tails(t):
    root = math.sqrt(2 + t * t)
    exact = [2 / math.pi * math.atan(1 / abs(t)), 2 / (root * (root + abs(t)))]
    assert [two_tails(t, 1), two_tails(t, 2)] == pytest.approx(exact, rel=1e-9, abs=0)


def test_fractional_degrees_of_freedom():
    # These figures are SciPy's.
    assert critical_value(0.95, 1.5) == pytest.approx(6.0166631)
    assert two_tails(40, 7.3) == pytest.approx(8.03713517e-10, rel=1e-6, abs=0)
    assert two_tails(0, 7.3) == 1
