"""The p-values and intervals written out here are those of SciPy's `ttest_ind`."""

import math

import numpy as np
import pytest

from asc_notebook.analysis.compare.cpu_noise import Undisturbed
from asc_notebook.analysis.compare.significance import _welch, judge


def test_p_value_and_interval_are_welchs():
    before, after = [100, 104, 97, 101, 99], [121, 109, 130, 118]
    ours = judge(before, after, 0.05)
    assert ours.p_value == pytest.approx(0.0174739259)
    assert [ours.low * 100.2, ours.high * 100.2] == pytest.approx([5.99766309, 32.6023369])
    assert ours.change == pytest.approx(119.5 / 100.2 - 1)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([99, 100, 101], [119, 120, 121], "slower"),
        ([119, 120, 121], [99, 100, 101], "faster"),
        ([100, 100], [120, 120], "slower"),
        ([99, 100, 101, 100], [101, 102, 103, 102], "same"),
        ([50, 100, 150], [50, 100, 150], "same"),
        ([50, 100, 150], [55, 99, 146], "inconclusive"),
        ([50, 100, 150], [70, 120, 170], "inconclusive"),
        # Significant, but only some steps were slowed.
        ([100] * 40, [100, 140] * 20, "inconclusive"),
    ],
)
def test_verdicts(before, after, verdict):
    assert judge(before, after, 0.05).verdict == verdict


def test_one_stall_does_not_hide_that_every_other_step_moved():
    before, after = [99, 100, 101] * 3 + [180], [119, 120, 121] * 3 + [120]
    assert judge(before, after, 0.05).p_value > 0.1
    judged = judge(before, after, 0.05)
    assert (judged.verdict, judged.change) == ("slower", pytest.approx(120 / 108 - 1))
    # Without the two quickest and two slowest, the sums are 601 and 720.
    assert judged.typical.change == pytest.approx(720 / 601 - 1)
    assert judge(before[4:], after[4:], 0.05).verdict == "inconclusive"


def test_the_trimmed_test_is_yuens():
    before = np.array([100, 104, 97, 180, 99, 103, 98, 105, 96, 102.0])
    after = np.array([109, 101, 111, 100, 108, 103, 140, 102, 110, 99.0])
    assert _welch(before, after, 0.2).p_value == pytest.approx(0.134953343)


def test_no_interval_reaches_below_no_time_at_all():
    assert judge([40, 75, 110], [5, 5, 5], 0.05).low == -1


def test_one_step_leaves_the_noise_unknown():
    judged = judge([100], [200, 201, 202], 0.05)
    assert (judged.verdict, judged.change) == ("inconclusive", 1.01)
    assert math.isnan(judged.p_value)


def test_drifting_steps_count_for_fewer():
    rising = np.linspace(80, 120, 40)
    shuffled = np.random.default_rng(0).permutation(rising)
    assert judge(shuffled, shuffled + 8, 0.05).p_value < 0.01
    assert judge(rising, rising + 8, 0.05).verdict == "inconclusive"


def test_fixed_noise_seldom_passes_for_a_change_and_seldom_hides_a_fifth():
    runs = np.random.default_rng(0).lognormal(0, 0.08, (200, 2, 10))
    alarms = [judge(a, b, 0.05).verdict in ("slower", "faster") for a, b in runs]
    assert sum(alarms) <= 5
    assert sum(judge(a, b * 1.2, 0.05).verdict == "slower" for a, b in runs) >= 190


STEADY, VARYING = [120] * 10, [100, 140] * 5
# It ran 30% slower for its first four steps.
DISTURBED = [130] * 4 + [100] * 6


@pytest.mark.parametrize(
    ("current", "calls", "verdict"),
    [
        (STEADY, Undisturbed(0.2, 0, 0), "slower"),
        (STEADY, Undisturbed(0.2), "inconclusive"),
        (STEADY, Undisturbed(0.2, 0.11, 0.06), "inconclusive"),
        (VARYING, Undisturbed(0.2, 0, 0), "inconclusive"),
        ([114] * 10, Undisturbed(0.14, 0, 0), "inconclusive"),
    ],
    ids=["clear", "no controls", "mostly the machine", "uneven work", "the mean barely moved"],
)
def test_the_quickest_calls_see_past_one_disturbed_side(current, calls, verdict):
    judged = judge(DISTURBED, current, 0.05, calls)
    assert judged.verdict == verdict
    assert judged.quickest_change == (0.2 if verdict == "slower" else None)
