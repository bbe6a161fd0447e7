import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from tests.support.captures import messages, write_rows
from tests.support.synthetic.gpu_traces import busy_steps, kernel, kernels_of, opened, span
from tests.support.synthetic.traces import EPOCH_US

SECOND, HOUR = 10**6, 3600 * 10**6


def doubt(profile):
    return profile.info.get("doubts", {}).get("time")


def zero_time():
    events = busy_steps()
    for event in kernels_of(events)[6:]:
        event.update(ts=0, dur=0)
    return events


def test_kernels_at_time_zero_have_no_time(tmp_path):
    profile = opened(tmp_path, zero_time())
    assert profile.summary().step_us == 1000
    assert profile.origin_ns == EPOCH_US * 1000
    assert "6 kernels have no time" in messages(profile, "warning")
    assert profile.kernels.duration_ns.isna().tolist() == [False] * 6 + [True] * 6
    assert profile.kernels.step.tolist() == [1] * 4 + [2] * 4 + [3] * 4
    assert (profile.events.category == "kernel").sum() == 6
    assert "bound" not in verdict(profile._data)


def test_a_doubt_survives_selecting_saving_and_exporting(tmp_path):
    profile = opened(tmp_path, zero_time())
    saved = an.load(profile.save(tmp_path / "saved.npuprof"))
    exported = an.load(profile.export(tmp_path / "exported.trace.json"))
    for copy in (profile.select(step=2), saved, exported):
        assert "6 kernels have no time" in doubt(copy)
        assert "6 kernels have no time" in messages(copy, "warning")


@pytest.mark.parametrize(
    "change",
    [
        {"ts": 0},
        {"ts": -5},
        {"ts": EPOCH_US - HOUR},
        {"ts": EPOCH_US + 20 * SECOND},
        {"ts": EPOCH_US // 1000},
        {"ts": EPOCH_US - 5000},
        {"dur": -200},
        {"dur": SECOND},
        {"dur": 2**32 - 1},
        {"dur": EPOCH_US},
    ],
    ids=str,
)
def test_one_impossible_kernel_is_set_aside(tmp_path, change):
    events = busy_steps()
    kernels_of(events)[5].update(change)
    profile = opened(tmp_path, events)
    assert profile.steps.device_span_ns.tolist() == [1_000_000, 1_000_000, 815_000]
    assert profile.steps.compute_ns.tolist() == [800_000, 600_000, 800_000]
    assert (profile.events.start_ns + profile.events.duration_ns).max() == 3_000_000
    assert "1 kernel has no time" in doubt(profile)


def test_a_negligible_loss_is_reported_but_leaves_the_verdict(tmp_path):
    events = busy_steps(50)
    kernels_of(events)[5].update(ts=0, dur=0)
    profile = opened(tmp_path, events)
    assert "1 kernel has no time" in messages(profile, "warning")
    assert verdict(profile._data).startswith("Compute-bound")


@pytest.mark.parametrize("change", [{"ts": 0, "dur": 0}, {"dur": 0}], ids=str)
def test_a_device_side_that_was_never_filled_in(tmp_path, change):
    events = busy_steps()
    for event in kernels_of(events):
        event.update(change)
    profile = opened(tmp_path, events)
    assert "12 kernels have no time" in doubt(profile)
    assert profile.summary().step_us == 1000


@pytest.mark.parametrize("offset", [-5000, -HOUR, 5 * SECOND, 100 * HOUR, SECOND - EPOCH_US])
def test_a_device_on_another_clock_keeps_its_durations(tmp_path, offset):
    events = busy_steps()
    for event in kernels_of(events):
        event["ts"] += offset
    profile = opened(tmp_path, events)
    assert "clock" in doubt(profile)
    assert profile.steps.compute_ns.tolist() == [800_000] * 3


@pytest.mark.parametrize("offset", [-100, 150_000])
def test_drift_and_a_long_queue_are_sound(tmp_path, offset):
    events = busy_steps()
    for event in kernels_of(events):
        event["ts"] += offset
    assert not messages(opened(tmp_path, events), "warning")


def test_a_queue_may_drain_for_long_after_the_host(tmp_path):
    events = busy_steps()
    for turn, event in enumerate(kernels_of(events)):
        event.update(ts=EPOCH_US + 40 + 2 * SECOND * turn, dur=2 * SECOND)
    assert not messages(opened(tmp_path, events), "warning")


def test_durations_in_another_unit(tmp_path):
    events = busy_steps()
    for event in kernels_of(events):
        event["dur"] *= 1000
    assert "microseconds" in doubt(opened(tmp_path, events))


def test_kernels_that_appear_twice(tmp_path):
    events = busy_steps()
    assert "12 kernels repeat" in doubt(opened(tmp_path, events + kernels_of(events)))


@pytest.mark.parametrize("change", [{"ts": 0}, {"dur": EPOCH_US}, {"dur": HOUR}], ids=str)
def test_a_step_whose_time_cannot_be_true(tmp_path, change):
    events = busy_steps()
    events[0].update(change)
    assert doubt(opened(tmp_path, events))


def test_other_events_at_time_zero_do_not_move_the_origin(tmp_path):
    copy = span("gpu_memcpy", "Memcpy HtoD", 0, 0, pid=0, tid=7) | {"ts": 0}
    collective = kernel(0, 0, 999) | {"name": "ncclDevKernel_AllReduce", "ts": 0}
    profile = opened(tmp_path, [*busy_steps(), copy, collective])
    assert profile.origin_ns == EPOCH_US * 1000
    assert "Left out 1 event" in messages(profile, "warning")
    assert profile.collectives.start_ns.isna().tolist() == [True]


def test_a_trace_that_counts_from_zero_is_sound(tmp_path):
    events = [event | {"ts": event["ts"] - EPOCH_US - 40} for event in busy_steps()]
    assert not messages(opened(tmp_path, events), "warning")


def test_a_table_with_rows_at_time_zero(tmp_path):
    starts = [0, 0, 0, EPOCH_US, EPOCH_US + 300]
    rows = [{"Name": "Add", "Start Time(us)": start, "Duration(us)": 100} for start in starts]
    write_rows(tmp_path / "kernel_details.csv", rows)
    profile = an.load(tmp_path)
    assert profile.summary().step_us == 400
    assert profile.top().total_us.tolist() == [500]
    assert "3 kernels have no time" in doubt(profile)


def test_launches_whose_kernels_were_lost(tmp_path):
    events = busy_steps()
    lost = kernels_of(events)[1::2]
    profile = opened(tmp_path, [event for event in events if event not in lost])
    assert doubt(profile) == "The steps launch 12 kernels, but the trace holds 6 of them."


def test_a_trace_that_breaks_off(tmp_path):
    opened(tmp_path, busy_steps())
    file = tmp_path / "trace.json"
    file.write_bytes(file.read_bytes()[:-1000])
    assert "breaks off" in doubt(an.load(file))
