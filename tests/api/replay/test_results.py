"""What `critical_path` and `what_if` give and show. Times are microseconds."""

import json
import math
import pickle
import re
from dataclasses import replace

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.api.replay.what_if import WhatIf
from asc_notebook.tables.prediction import ChangedWork, Prediction
from asc_notebook.tables.replay import Replayed
from asc_notebook.views.replay.what_if import verdict
from tests.support.command import runner
from tests.support.synthetic.job import SCRIPT
from tests.support.synthetic.lockstep import lockstep
from tests.support.synthetic.machine import Machine
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.timelines import Timeline
from tests.support.synthetic.writers.ascend import torch_npu_text
from tests.support.synthetic.writers.machine import on_ascend

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """The path is 20 to the first launch's end, kernels of 400 and 200, and 30 on the host."""
    machine = Machine()
    with machine.step():
        machine.launch("aten::mm", 20, "MatMul", 400, line=11)
        machine.launch("aten::add", 20, MARKUP, 200, line=12)
        machine.synchronize()
        machine.work("aten::zeros", 25, line=19)
    return on_ascend(tmp_path_factory.mktemp("step"), machine)


@pytest.fixture(scope="module")
def prof(capture):
    return an.load(capture)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)


def text_of(result):
    return result._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("op", {"aten::mm": 420, "aten::add": 200, "aten::zeros": 25, "(outside operators)": 5}),
        (
            "line",
            {f"{SCRIPT}:11": 420, f"{SCRIPT}:12": 200, f"{SCRIPT}:19": 25, "(unattributed)": 5},
        ),
    ],
)
def test_a_path_ranks_its_pieces(prof, by, expected):
    ranking = prof.critical_path().top(by)
    assert list(zip(ranking["name"], ranking.total_us, strict=True)) == list(expected.items())
    assert ranking.share.tolist() == pytest.approx([time / 650 for time in expected.values()])


def test_a_path_displays_as_a_result_and_its_parts_as_tables(prof):
    path = prof.critical_path()
    assert "650 µs: 92% kernels, " in text_of(path)
    assert "timeline(critical_path=1)" in text_of(path)
    assert path.top("kind")["name"].tolist() == ["kernel", "host", "launch"]
    assert path.top("name", 1)["name"].tolist() == ["MatMul"]
    for table in (path[:2], path.top(), pickle.loads(pickle.dumps(path))):
        assert type(table) is pd.DataFrame
    with pytest.raises(ValueError, match="by must be one of op, line, name, kind"):
        path.top("type")
    with pytest.raises(ValueError, match="The steps are: 1"):
        prof.critical_path(4)


def test_the_timeline_takes_a_steps_number_as_a_number(prof):
    with pytest.raises(ValueError, match="There is no step 4"):
        prof.timeline(critical_path=4)


def test_a_prediction_says_what_changed_and_what_bounds_the_step(prof):
    result = prof.what_if(2, name=MARKUP)
    assert (result.step_us, result.replay_error) == pytest.approx((550, 0), abs=0.01)
    assert result.bound == "kernel"
    assert set(result.problems.severity) == {"info"}
    assert "At best, the step falls by 100 µs, from 650 µs to 550 µs (-15.4%)" in text_of(result)
    assert "2× as fast" in text_of(result)
    assert MARKUP not in result._repr_mimebundle_()["text/html"]
    assert result.what_if(math.inf).bound == "host"
    assert result.step_us == pytest.approx(550)
    with pytest.raises(ValueError, match=r"Call it as what_if\(speedup"):
        result.what_if(2, kernel="MatMul")


def test_a_rank_is_told_what_collectives_hold_back(tmp_path):
    """The all-reduce waits until 420 + 300, when this rank's MatMul is done anyway."""
    machine = Machine()
    with machine.step():
        machine.launch("aten::mm", 20, "MatMul", 400)
        machine.all_reduce(transfer=300, last_arrival=420)
        machine.synchronize()
    result = an.load(on_ascend(tmp_path, machine)).what_if(2)
    assert (result.change, result.bound) == (pytest.approx(0, abs=1e-4), "communication")
    assert "If every rank got the same change, the step would take 525 µs" in text_of(result)


@pytest.mark.parametrize(("after_us", "times"), [(800, [800]), (750, [50, 800, 750])])
def test_an_awaited_rank_gets_each_figure_once_and_then_that_of_all_ranks(after_us, times):
    before, after = (Replayed(us * 1000, {}, ("host", "", 0)) for us in (800, after_us))
    prediction = Prediction("", [], None, 800_000, before, after, None, 600_000, is_awaited=True)
    first, second = verdict(prediction).split(". ")[:2]
    assert re.findall(r"([\d.]+) µs", first) == [f"{us:#.3g}".rstrip(".") for us in times]
    assert "600 µs" in second


def test_a_path_gives_the_device_work_that_the_step_does_not_wait_for(tmp_path, prof):
    """The kernel runs from 20 to 420, while the host works on until 520."""
    machine = Machine()
    with machine.step():
        machine.launch("aten::mm", 20, "MatMul", 400)
        machine.work("aten::zeros", 500)
    path = an.load(on_ascend(tmp_path, machine)).critical_path()
    assert set(path.kind) == {"host"}
    assert "400 µs" in path.attrs["notes"][-1]
    assert len(prof.critical_path().attrs["notes"]) == 1


def test_a_selection_says_which_kind_of_step_it_is_about(tmp_path):
    data = an.load(torch_npu_text(tmp_path, paper_job()))._data
    prof = an.Profile(replace(data, steps=data.steps.assign(kind=["prefill", "decode"])))
    assert "the prefill step" in text_of(prof.what_if(2))
    assert "select(kind='decode')" in text_of(prof.what_if(2))
    assert "the decode step" in text_of(prof.select(kind="decode").what_if(2))


def test_without_a_replay_there_is_no_number(prof):
    result = prof.select(name="aten::mm").what_if(2)
    assert math.isnan(result.step_us) and math.isnan(result.change) and result.bound is None
    assert result.problems.severity[0] == "error"
    assert text_of(result).count(result.problems.message[0]) == 1


def test_a_host_that_no_kernel_is_linked_to_gets_no_number(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.op("aten::mm", 0, 500)
    timeline.kernel("MatMul", 500, 100)
    assert math.isnan(timeline.load().what_if(2, host=True).step_us)


@pytest.mark.parametrize(
    ("unchanged", "changed", "warnings"), [(101, 90, 0), (104, 90, 1), (102, 101, 1), (96, 95, 2)]
)
def test_an_error_over_3_percent_or_over_the_change_is_a_warning(unchanged, changed, warnings):
    before, after = (Replayed(ns, {"host": ns}, ("host", "f", ns)) for ns in (unchanged, changed))
    prediction = Prediction("CPU", [ChangedWork("f", 2)], None, 100, before, after)
    result = WhatIf([], lambda changes: prediction, None)
    assert result.problems.severity.tolist() == ["warning"] * warnings
    assert (result.change, result.replay_error) == (changed / unchanged - 1, unchanged / 100 - 1)


def test_the_commands_print_text_and_json(command, capture):
    assert "650 µs: 92% kernels" in command("critical-path", capture).out
    path = json.loads(command("critical-path", capture, "--by", "kind", "-n", 1, "--json").out)
    assert (path["step"], path["step_us"], path["top"]["kind"][0]["total_us"]) == (1, 650, 600)
    assert sum(piece["duration_ns"] for piece in path["pieces"]) == 650_000
    asked = ("what-if", capture, "--speedup", 2, "--line", 11, "--line", 12)
    assert "from 650 µs to 350 µs" in command(*asked).out
    document = json.loads(command(*asked, "--json").out)
    assert (document["step_us"], document["changed"][0]["time_us"]) == pytest.approx((350, 600))


@pytest.mark.slow
def test_the_command_replays_a_job(command, tmp_path):
    """Rank 1 computes for 600 and rank 0 for 300, so both gain 300."""
    job = lockstep(tmp_path / "job", [300, 600])
    outcome = command("what-if", job, "--ranks", "1，1", "--speedup", 2, "--json")
    document = json.loads(outcome.out)
    assert document["unchanged_us"] - document["step_us"] == pytest.approx(300, abs=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["what-if"], "--speedup"),
        (["what-if", "--speedup", "0"], "positive number"),
        (["what-if", "--speedup", "nan"], "speedup must be"),
        (["what-if", "--speedup", "2", "--op", "aten::zeros"], "--host"),
        (["what-if", "--speedup", "2", "--ranks", "one"], "such as 3 or 2,3"),
        (["what-if", "--speedup", "2", "--ranks", "all", "--rank", "0"], "--rank does not go"),
        (["critical-path", "--step", "0"], "The steps are: 1"),
    ],
)
def test_a_command_refuses_with_one_message(command, capture, arguments, message):
    outcome = command(*arguments, capture)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
