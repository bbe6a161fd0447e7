import json

import pytest

from tests.support.synthetic.kernel_calls import calls, kernel_table
from tests.support.synthetic.writers.msprof_op import CASES, Core, Launch, msprof_op


@pytest.fixture
def gate(command):
    return lambda baseline, current, *more: command(
        "compare", "--baseline", str(baseline), "--current", str(current), *more
    )


def test_the_gate_follows_the_kernel_only_when_asked(gate, tmp_path):
    kernel_table(tmp_path / "old", calls(700, 2.7), every_us=200)
    kernel_table(tmp_path / "new", calls(700, 7.2), every_us=200)
    status, out, _ = gate("old", "new")
    assert status == 0
    assert "kernel='Scale' (--kernel)" in out
    status, out, _ = gate("old", "new", "--kernel", "Scale")
    assert status == 1
    assert "FAILED: the change of +166.7% in a call of Scale" in out
    assert json.loads(gate("new", "old", "--kernel", "Scale", "--json").out)["passed"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kernel", "Scale"], "pair up by their shapes"),
        (["--kernel", "scale"], "The nearest are Scale"),
        (["--kernel", ""], "--kernel is empty"),
        (["--kernel", "Scale", "--by", "op"], "--by takes shape, name, type"),
        (["--by", "pipe"], "--by takes op, type"),
    ],
)
def test_what_cannot_be_judged_never_passes(gate, tmp_path, flags, cause):
    kernel_table(tmp_path / "old", calls(9, 3))
    kernel_table(tmp_path / "new", calls(9, 3, shapes="8"))
    status, _, err = gate("old", "new", *flags)
    assert status == 2
    assert cause in err


def test_several_kernels_or_contradictory_times_never_pass(gate, tmp_path):
    several = msprof_op(tmp_path / "a", *(Launch([Core(9)], kernel=n) for n in ("add", "mul")))
    short = msprof_op(tmp_path / "b", Launch([Core(500)], duration_us=50))
    for sides, cause in (((several, several), "add, mul"), ((CASES / "even", short), "itself")):
        status, _, err = gate(*sides)
        assert status == 2
        assert cause in err


def test_the_gate_takes_the_output_of_msprof_op(gate):
    status, out, _ = gate(CASES / "uneven", CASES / "overlapped", "--by", "core", "--markdown")
    assert status == 0
    assert "Inconclusive: a launch" in out
    assert "block 7 vector0" in out
    status, out, _ = gate(CASES / "overlapped", CASES / "uneven")
    assert status == 1
    assert "FAILED: the change of +258.9% in a launch of toy_scale" in out
    assert gate(CASES / "even", CASES / "even", "--rank", "0").status == 2
