"""What the replayed step gains from a finding, on timelines that are worked out on paper.

Times are in milliseconds, beside which the latencies that the replay models are small.
"""

import json

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.analysis.rules import gains
from asc_notebook.api.advice import Advice
from asc_notebook.tables.findings import AWAITED
from asc_notebook.views.profile.advice import advised_overview
from asc_notebook.views.profile.advice_text import advice_text, findings
from tests.analysis.rules.decoding import token_by_token, with_kinds
from tests.analysis.rules.test_agreement import SOUND
from tests.support.captures import ALEXNET, FORWARD, RESNET
from tests.support.synthetic.timelines import Timeline, only

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


class Step(Timeline):
    """A step of 100 ms."""

    def __init__(self, folder):
        super().__init__(folder, step_us=100_000)

    def run(self, kind, called, start, end, name="aten::sort", host=0.01, **columns):
        """The host calls an operator for `host` ms from `called`, and launches as it ends."""
        op = self.op(name, round(called * 1000), round(host * 1000))
        self.kernel(kind, round(start * 1000), round((end - start) * 1000), op, **columns)

    def wait(self, start, end, name=None):
        start, length = round(start * 1000), round((end - start) * 1000)
        if name:
            self.op(name, start, length)
        self.api("aclrtSynchronizeStream", start, length)


def gain_ms(advice, rule):
    return only(advice, rule).step_saving_us / 1000


def about(ms):
    return pytest.approx(ms, abs=0.2)


def label(advice, rule):
    (found,) = [one.saving for one in findings(advice) if one.saving.startswith(rule)]
    return found


def device_bound(folder):
    step = Step(folder)
    step.run("TransData", 0, 0.01, 30)
    step.run("Sort", 0.02, 30, 100)
    step.wait(0.04, 100)
    return step


def behind_a_slow_host(folder):
    """The conversion ends at 30 ms, and the host launches the last kernel only at 80."""
    step = Step(folder)
    step.run("TransData", 0, 0.01, 30)
    step.run("Sort", 80, 80.01, 100, core="AI_CPU")
    step.wait(80.02, 100)
    return step


def test_a_kernel_on_the_path_gains_its_time(tmp_path):
    advice = device_bound(tmp_path).advice()
    assert gain_ms(advice, "layout-conversion") == about(30)
    assert advice.columns[-1] == "step_saving_us"


def test_a_kernel_off_the_path_gains_nothing_and_is_next_in_line(tmp_path):
    profile = behind_a_slow_host(tmp_path).load()
    advice = profile.advice()
    assert advice.rule.tolist() == ["host-bound", "layout-conversion", "ai-cpu"]
    # With free launches the kernels run back to back, for 30 + 20 ms.
    assert (advice.step_saving_us / 1000).tolist() == about([50, 0, 20])
    shown = advised_overview(profile._data)
    assert [one.saving.split()[0] for one in shown.findings] == [
        *("host-bound", "ai-cpu", "layout-conversion")
    ]
    assert shown.findings[-1].saving == (
        "layout-conversion · the step gains nothing while it waits for the host · costs up to "
        "30.0 ms per step, 30%"
    )
    assert "best cases" in shown.gain_note
    bundle = advice._repr_mimebundle_()
    for text in (bundle["text/plain"], bundle["text/html"]):
        assert text.count("best cases") == 1
        assert text.index("ai-cpu ·") < text.index("layout-conversion ·")


def test_a_kernel_before_a_collective_gains_nothing(tmp_path):
    step = Step(tmp_path)
    step.run("TransData", 0, 0.01, 30)
    step.collective("hcom_allReduce__1_0_1", 30_000, 70_000, transit=10_000)
    step.wait(0.04, 100)
    advice = step.advice()
    assert gain_ms(advice, "layout-conversion") == about(0)
    assert "waits for a collective" in label(advice, "layout-conversion")
    # Ranks that arrive together still take 10 ms to move the data.
    assert only(advice, "exposed-communication").saving_us == 70_000
    assert gain_ms(advice, "exposed-communication") == about(60)


@pytest.mark.parametrize("transit", [10_000, None])
def test_a_slow_host_is_not_the_reason_why_a_quicker_one_gains_nothing(tmp_path, transit):
    """The host never waits, so it is the whole path. Yet the all-reduce still ends at 90 ms."""
    step = Step(tmp_path)
    for number, at in enumerate((0, 100)):
        if at:
            step.op("ProfilerStep#2", at * 1000, 100_000)
        step.run("Sort", at, at + 0.01, at + 10)
        step.run("Sort", at + 50, at + 50.01, at + 60)
        step.collective(f"hcom_allReduce__1_{number}_1", (at + 60) * 1000, 30_000, transit=transit)
    advice = step.advice()
    facts, found = advice.attrs["replays"][""], only(advice, "host-bound")
    assert facts["waits_for"][found.title] == ("communication" if transit else AWAITED)
    # Without the transfer time, a second remark says why the gain is unknown.
    assert len(facts["remarks"]) == (1 if transit else 2)


def test_a_later_collective_comes_sooner_too_when_an_earlier_one_is_mended(tmp_path):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 10)
    step.collective("hcom_allReduce__1_0_1", 10_000, 70_000, transit=10_000)
    step.collective("hcom_allReduce__1_1_1", 80_000, 20_000, transit=20_000)
    step.wait(0.04, 100)
    assert gain_ms(step.advice(), "exposed-communication") == about(60)


def test_the_host_is_not_replayed_where_no_kernel_is_linked_to_it(tmp_path):
    step = Step(tmp_path)
    step.api("aclnnSort", 0, 10)
    step.kernel("TransData", 0, 30_000)
    step.kernel("Sort", 80_000, 20_000)
    advice = step.advice()
    assert advice.set_index("rule").step_saving_us.isna().to_dict() == {
        "host-bound": True,
        "layout-conversion": False,
    }
    assert "only one figure" in " ".join(advice_text(advice, None).split())


def test_a_busy_device_behind_which_the_host_sets_the_pace_is_said_to_be(tmp_path):
    step = Step(tmp_path)
    for at in range(0, 100, 10):
        step.run("TransData" if at == 0 else "Sort", at, at + 0.01, at + 8)
    shown = advised_overview(step.load()._data)
    assert shown.verdict.startswith("Compute-bound")
    assert "the host sets the step's length" in shown.verdict.split(". ")[1]


@pytest.mark.parametrize("is_awaited", [False, True])
def test_a_collective_that_the_host_never_waits_for_is_not_blamed_for_the_step(
    tmp_path, is_awaited
):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 1)
    step.collective("hcom_allReduce__1_0_1", 1_000, 70_000, transit=70_000)
    if is_awaited:
        step.wait(0.04, 71)
    else:
        step.op("aten::mul", 40, 70_960)
    step.run("Sort", 71, 99, 100, host=27.99)
    said = verdict(step.load()._data)
    assert said.startswith("Communication-bound: the NPU spends 70% of a 100 ms step")
    assert ("faster communication would gain at best 0" in said) != is_awaited


@pytest.mark.parametrize(("busy_until", "gain"), [(1, 39), (30, 10)])
def test_a_loader_gains_what_the_device_does_not_hide(tmp_path, busy_until, gain):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, busy_until)
    step.op(LOADER, 20, 39_970)
    step.run("Sort", 39.99, 40, 100)
    step.wait(40.01, 100)
    assert gain_ms(step.advice(), "data-loader") == about(gain)


def test_a_hidden_loader_is_no_finding_and_stays_when_launches_are_free(tmp_path):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 30)
    step.op(LOADER, 20, 20_000)
    step.run("Sort", 59.99, 60, 100)
    step.wait(60.01, 100)
    advice = step.advice()
    assert advice.rule.tolist() == ["host-bound"]
    assert gain_ms(advice, "host-bound") == about(30)


def test_a_loader_gains_more_than_the_idle_time_within_it(tmp_path):
    """The device idles for 10 ms in the loader and 20 after it. Without it, for none."""
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 30)
    step.op(LOADER, 20, 39_980)
    step.run("Sort", 59.99, 60, 100)
    step.wait(60.01, 100)
    advice = step.advice()
    assert only(advice, "data-loader").saving_us == 10_000
    assert gain_ms(advice, "data-loader") == about(30)
    assert "up to" not in label(advice, "data-loader")
    # Quicker launches leave the loader, so the second kernel starts at 40 ms.
    assert gain_ms(advice, "host-bound") == about(20)
    assert findings(advice)[0].saving.startswith("data-loader")


def test_without_a_synchronization_the_host_works_ahead(tmp_path):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 40)
    step.wait(0.02, 40, "aten::item")
    step.run("Sort", 64.99, 65, 100)
    step.wait(65.01, 100)
    # The 25 ms of Python now run beside the first kernel, and the device needs 40 + 35 ms.
    assert gain_ms(step.advice(), "synchronization") == about(25)


@pytest.mark.parametrize("cause", ["garbage-collection", "allocation", "compilation"])
def test_a_pause_of_the_host_goes(tmp_path, cause):
    step = Step(tmp_path)
    step.run("Sort", 0, 0.01, 10)
    if cause == "garbage-collection":
        step.gc(20_000, 15_000)
    else:
        step.api("aclrtMalloc" if cause == "allocation" else "aclopCompile", 20_000, 15_000)
    step.run("Sort", 59.99, 60, 100)
    step.wait(60.01, 100)
    advice = step.advice()
    assert gain_ms(advice, cause) == about(15)
    # The pause is left, and then the last kernel's 40 ms.
    assert gain_ms(advice, "host-bound") == about(45)


def test_fusion_takes_the_hosts_calls_with_the_kernels(tmp_path):
    step = Step(tmp_path)
    for turn, name in enumerate(["mul", "neg", "cat", "mul", "add"]):
        at = 20 * turn
        step.run("Kernel", at, at + 0.01, at + 1.01, f"aten::{name}", host=20)
    advice = step.advice()
    assert only(advice, "fusion").saving_us == 4000
    assert gain_ms(advice, "fusion") == about(80)


def test_each_kind_of_step_has_its_own_replay(tmp_path):
    advice = with_kinds(
        token_by_token(tmp_path, steps=5).load(), "prefill", *["decode"] * 4
    ).advice()
    replays = advice.attrs["replays"]
    assert {kind: facts["step_count"] for kind, facts in replays.items()} == {
        "decode": 4,
        "prefill": 1,
    }
    assert advice.step_saving_us.notna().all()


def test_a_bare_kernel_table_says_what_it_rests_on(tmp_path):
    table = device_bound(tmp_path).write() / "ASCEND_PROFILER_OUTPUT" / "kernel_details.csv"
    table = table.rename(tmp_path / "kernel_details.csv")
    advice = an.load(table).advice()
    (facts,) = advice.attrs["replays"].values()
    (said, *_) = facts["assumptions"]
    assert gain_ms(advice, "layout-conversion") == about(30)
    assert said in " ".join(advice_text(advice, None).split())


def test_a_fault_in_the_replay_costs_only_the_gains(tmp_path, monkeypatch):
    profile = behind_a_slow_host(tmp_path).load()
    sound = profile.advice()
    monkeypatch.setattr(gains, "replay_of", lambda *_: 1 / 0)
    advice = profile.advice()
    assert advice.step_saving_us.isna().all()
    pd.testing.assert_frame_equal(
        pd.DataFrame(advice).iloc[:, :-1], pd.DataFrame(sound).iloc[:, :-1]
    )
    assert "ZeroDivisionError" in advice_text(advice, None)
    assert [one.title for one in findings(advice)] == advice.title.tolist()


def test_the_verdict_needs_no_replay(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(gains, "replay_of", lambda *_: asked.append(1))
    profile = behind_a_slow_host(tmp_path).load()
    assert len(profile.gaps()) and "host-bound" in verdict(profile._data).lower()
    assert not asked


def test_tables_without_the_column_or_its_facts_still_display(tmp_path):
    advice = behind_a_slow_host(tmp_path).advice()
    old = Advice(advice.drop(columns="step_saving_us"), "")
    assert [one.title for one in findings(old)] == advice.title.tolist()
    assert "the step gains" not in old._repr_mimebundle_()["text/plain"]
    bare = pd.DataFrame(json.loads(advice.to_json(orient="records")))
    assert label(bare, "layout-conversion").split(" · ")[1] == "the step gains nothing"


def test_the_first_advice_on_real_captures_is_about_what_the_verdict_names(advice_on):
    for name, rule in (
        (RESNET, "data-loader"),
        ("qwen3-4rank-csv/rank_0_ascend_pt", "exposed-communication"),
    ):
        assert findings(advice_on(name))[0].saving.startswith(rule)


def test_a_quicker_host_gains_no_more_than_the_device_idles(advice_on):
    # Of 47.2 ms, the device works 31.8 for the step and 12 for the one before.
    assert gain_ms(advice_on("gpu-qwen-eager/h100.json.gz"), "host-bound") < 47.2 - 31.8 - 12


@pytest.mark.parametrize("name", SOUND)
def test_real_captures_are_replayed_without_a_fault(advice_on, name):
    advice = advice_on(name)
    assert gains.REPLAY_FAILED not in str(advice.attrs["replays"])
    assert not (advice.step_saving_us < 0).any()


def test_alexnet_gains_nothing_from_its_conversions(advice_on):
    advice = advice_on(ALEXNET)
    # They take 0.9% of a step of 156 ms, nearly all of them before an all-reduce.
    assert gain_ms(advice, "layout-conversion") < 0.2
    assert findings(advice)[0].saving.startswith("exposed-communication")


def test_the_host_bound_run_gains_only_from_the_host(advice_on):
    advice = advice_on(FORWARD)
    # Its kernels take 35 µs of a step of 2,174 µs.
    assert 0.85 * 2174 < only(advice, "host-bound").step_saving_us <= 2174 - 34


def test_resnet_gains_its_loaders_idle_time_but_not_the_kernels_time(advice_on):
    # The device idles for 59.3 ms in the loader, and computes for 98.6 ms of 175.
    assert 0.95 * 59.3 < gain_ms(advice_on(RESNET), "data-loader") < 175 - 98.6
