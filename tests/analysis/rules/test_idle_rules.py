"""The rules that share out idle time, on timelines whose answers are worked out on paper."""

import pandas as pd
import pytest

from asc_notebook.analysis.profile.time_use import Bound
from asc_notebook.analysis.rules import RULES, Diagnosis, Rule
from asc_notebook.analysis.rules.evidence import time_taken
from asc_notebook.tables.findings import Finding
from tests.support.synthetic.timelines import Timeline, only, savings

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
SYNC = "aclrtSynchronizeStreamWithTimeout"


@pytest.fixture
def busy(tmp_path):
    """A 1000 µs step whose device never idles."""
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 0, 1000, timeline.op("aten::sort", 0, 10, line=3))
    return timeline


def copy(timeline):
    timeline.op("aten::to", 300, 100, line=5, shapes="8,8")
    timeline.op("aten::copy_", 310, 80, line=5)
    timeline.api(SYNC, 320, 60)


def item(timeline):
    timeline.op("aten::item", 300, 100, line=5)
    timeline.api(SYNC, 320, 60)


# Each occupies the host from 300 to 400.
CAUSES = {
    "garbage-collection": lambda timeline: timeline.gc(300, 100),
    "compilation": lambda timeline: timeline.api("aclopCompileAndExecute", 300, 100, thread=2),
    "allocation": lambda timeline: timeline.api("aclrtMalloc", 300, 100),
    "data-loader": lambda timeline: timeline.op(LOADER, 300, 100, line=5),
    "host-device-copies": copy,
    "synchronization": item,
}


@pytest.mark.parametrize("rule", CAUSES)
def test_a_cause_takes_its_part_of_the_gap_from_host_bound(gap, rule):
    CAUSES[rule](gap)
    profile = gap.load()
    advice = profile.advice()
    assert savings(advice) == {"host-bound": 300, rule: 100}
    finding = only(advice, rule)
    assert (finding.start_ns, finding.end_ns) == (300_000, 400_000)
    if rule in ("data-loader", "host-device-copies", "synchronization"):
        assert finding.lines == ["train.py:5"]


@pytest.mark.parametrize("rule", CAUSES)
def test_a_cause_costs_nothing_while_the_device_is_busy(busy, rule):
    CAUSES[rule](busy)
    assert savings(busy.advice()) == {}


def test_the_most_specific_rule_has_the_first_claim(gap):
    gap.op(LOADER, 150, 350)
    gap.gc(250, 100)
    gap.api("aclrtMalloc", 300, 80)
    expected = {"garbage-collection": 100, "allocation": 30, "data-loader": 170, "host-bound": 100}
    assert savings(gap.advice()) == expected


def test_a_loader_on_a_prefetching_thread_is_not_blamed(gap):
    gap.op(LOADER, 300, 100, thread=7)
    assert savings(gap.advice()) == {"host-bound": 400}


def test_a_wait_costs_the_idle_time_after_it_up_to_its_own_length(gap):
    gap.op("aten::item", 50, 160, line=4)
    gap.api(SYNC, 55, 150)
    assert savings(gap.advice()) == {"synchronization": 160, "host-bound": 240}


def test_the_next_wait_ends_what_an_earlier_one_costs(gap):
    gap.op("aten::item", 50, 160, line=4)
    gap.api(SYNC, 55, 150)
    gap.api(SYNC, 250, 5)
    assert savings(gap.advice())["synchronization"] == 50 + 5


def test_item_on_a_host_tensor_is_no_synchronization(gap):
    gap.api("aclnnSort", 1, 5)
    gap.op("aten::item", 300, 100)
    assert savings(gap.advice()) == {"host-bound": 400}


def test_without_cann_calls_a_wait_shows_in_the_device_running_dry(gap):
    gap.op("aten::item", 50, 160, line=4)
    gap.op("aten::item", 400, 100, line=6)
    finding = only(gap.advice(), "synchronization")
    assert (finding.saving_us, finding.lines) == (160, ["train.py:4"])


def test_a_recordings_own_final_wait_is_not_blamed_on_the_user(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 0, 900, timeline.op("aten::sort", 0, 10))
    timeline.api("aclrtSynchronizeDevice", 20, 900)
    profile = timeline.load()
    assert savings(profile.advice()) == {"synchronization": 100}
    profile.info["live"] = True
    assert savings(profile.advice()) == {"host-bound": 100}


def test_host_bound_names_what_the_host_was_running(gap):
    gap.op("aten::index", 200, 250, line=6)
    gap.op("aten::empty", 210, 50, line=6)
    gap.op("tokenize", 450, 40, line=7)
    finding = only(gap.advice(), "host-bound")
    assert (
        "aten::index 250 µs, Python between operators 100 µs, tokenize 40.0 µs" in finding.evidence
    )
    assert finding.lines == ["train.py:6", "train.py:9", "train.py:7"]
    assert (finding.start_ns, finding.end_ns) == (200_000, 600_000)


@pytest.mark.parametrize(
    ("count", "duration", "expected"),
    [(50, 5, {"small-kernels": 750}), (50, 20, {}), (10, 5, {"host-bound": 950})],
)
def test_small_kernels(tmp_path, count, duration, expected):
    timeline, period = Timeline(tmp_path), 1000 // count
    for end in range(period, 1001, period):
        timeline.kernel("Sort", end - duration, duration)
    assert savings(timeline.advice()) == expected


def test_blocking_launches_explain_the_idle_time(gap):
    gap.environment(ASCEND_LAUNCH_BLOCKING="1")
    advice = gap.advice()
    assert savings(advice) == {"environment": 400}
    assert "ASCEND_LAUNCH_BLOCKING=1" in advice.evidence[0]


def test_verbose_logging_is_blamed_for_the_idle_time_inside_cann(gap):
    gap.environment(ASCEND_GLOBAL_LOG_LEVEL="0")
    gap.api("aclnnTopk", 570, 50)
    assert savings(gap.advice()) == {"environment": 30, "host-bound": 370}


def test_a_sound_environment_gives_no_finding(gap):
    gap.environment(
        ASCEND_LAUNCH_BLOCKING="0",
        ASCEND_GLOBAL_LOG_LEVEL="",
        ACLNN_CACHE_LIMIT="100000",
        PYTORCH_NPU_ALLOC_CONF="max_split_size_mb:64,expandable_segments:True",
    )
    assert savings(gap.advice()) == {"host-bound": 400}


def test_a_step_without_device_data_is_not_idle(tmp_path):
    timeline = Timeline(tmp_path, step_us=None)
    for step, start in enumerate((0, 1000, 2000, 3000)):
        timeline.op(f"ProfilerStep#{step}", start, 1000)
        launcher = timeline.op("aten::sort", start, 10)
        if step in (1, 3):
            timeline.kernel("Sort", start + 100, 900, launcher)
    assert savings(timeline.advice()) == {"host-bound": 100}


def test_host_events_alone_give_no_host_bound_finding(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.op("aten::mm", 0, 100)
    timeline.op(LOADER, 300, 100)
    timeline.environment(ASCEND_LAUNCH_BLOCKING="1")
    advice = timeline.advice()
    assert savings(advice) == {"data-loader": 100, "environment": 0}
    assert "No NPU kernels were recorded" in advice.attrs["unchecked"]["host-bound"]


def test_a_device_that_lags_is_idle_only_for_what_the_step_leaves_over(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 2000, 100, timeline.op("aten::sort", 0, 10))
    timeline.op("Optimizer.step#SGD.step", 20, 980)
    for start in range(2100, 2900, 200):
        timeline.kernel("Add", start, 200, timeline.op("aten::add_", start // 10, 5))
    # The device idles for 100 µs of each 1000, and the optimizer's kernels take 800.
    assert only(timeline.advice(), "fusion").saving_us == 900


@pytest.mark.parametrize(
    ("count", "steps", "sentence"),
    [
        (1, 1, "1 call per step takes 10.0 µs."),
        (3, 3, "1 call per step takes 10.0 µs."),
        (1, 2, "0.5 calls per step take 5.00 µs."),
        (5, 4, "1.2 calls per step take 12.5 µs."),
        (1200, 1, "1,200 calls per step take 12.0 ms."),
    ],
)
def test_words_agree_with_the_mean_count_that_is_shown(gap, count, steps, sentence):
    case = Diagnosis(gap.load()._data).case
    case.step_count = steps
    assert time_taken(case, pd.DataFrame({"duration_ns": [10_000] * count})) == sentence


def test_a_rule_runs_only_on_its_backends_and_within_its_limit(gap, monkeypatch):
    def boast(case):
        yield Finding("Title", 10**9, "Evidence.", "Fix.")

    monkeypatch.setitem(RULES, "here", Rule(boast, {"npu"}, Bound.COMPUTE))
    monkeypatch.setitem(RULES, "elsewhere", Rule(boast, {"cuda"}, Bound.COMPUTE))
    advice = gap.advice()
    assert savings(advice) == {"here": 600, "host-bound": 400}
    assert "elsewhere" not in advice.attrs["unchecked"]


def test_a_long_pause_is_suspected_only_outside_operators(tmp_path):
    def evidence(folder, *ranges):
        timeline = Timeline(tmp_path / folder, step_us=300_000)
        for start in (0, 299_000):
            timeline.kernel("Sort", start, 1000, timeline.op("aten::sort", start, 10))
        for name in ranges:
            timeline.op(name, 2000, 290_000)
        return only(timeline.advice(), "host-bound").evidence

    assert "garbage collection" in evidence("outside")
    assert "garbage collection" not in evidence("inside", "Python between operators")
