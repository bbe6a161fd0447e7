"""Jobs on paper, replayed together. Times are in µs."""

import json
import math
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from tests.support.synthetic.late_job import FIRST, SECOND, load_job, write_late_job
from tests.support.synthetic.lockstep import lockstep
from tests.support.synthetic.machine import Machine
from tests.support.synthetic.pipelines import pipeline_job
from tests.support.synthetic.timelines import Timeline, only
from tests.support.synthetic.writers.machine import on_ascend


def near(time_us):
    return pytest.approx(time_us, abs=0.5)


def about(time_us):
    """The ranks of `lockstep` idle for 100 ± 10, so two that are level take turns to be last."""
    return pytest.approx(time_us, abs=5)


def severities(result):
    return set(result.problems.severity)


def printed(job, finding):
    """What the calls in a finding's evidence give."""
    calls = re.findall(r"cluster(?:\.what_if\(.*?\d\))+", finding.evidence)
    return [eval(call, {"cluster": job}) for call in calls]


def gain_us(result):
    return result.step_us / (1 + result.change) - result.step_us


def written(folder, *ranks, step_us):
    """Each rank is a list of kernels and collectives, as name, start and duration."""
    for rank, tasks in enumerate(ranks):
        timeline = Timeline(folder / f"rank{rank}", step_us)
        for name, *times in tasks:
            (timeline.collective if name.startswith("hcom") else timeline.kernel)(name, *times)
        timeline.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
        timeline.write()
    return load_job(folder)


@pytest.fixture(scope="module")
def straggling(tmp_path_factory):
    """Own work of 400 and of 700, and a transfer of 200."""
    return load_job(lockstep(tmp_path_factory.mktemp("straggling"), [300, 600], steps=2))


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """A product of 300 or of 600, a transfer of 100, and a synchronization."""
    folder = tmp_path_factory.mktemp("traced")
    for rank, product in enumerate([300, 600]):
        machine = Machine(rank, 2)
        for _ in range(2):
            with machine.step():
                begun = machine.now
                machine.launch("aten::mm", 20, "MatMul", product)
                machine.all_reduce(100, last_arrival=begun + 620)
                machine.launch("aten::add", 20, "Add", 75)
                machine.synchronize()
        on_ascend(folder / f"rank{rank}", machine)
    return load_job(folder)


def test_a_straggler_gains_until_it_is_like_the_other_rank(straggling):
    assert straggling.what_if(ranks=1, speedup=1.4).step_us == near(500 + 200)
    mended = straggling.what_if(ranks=[1], speedup=700 / 400)
    assert (mended.step_us, mended.replay_error) == (about(600), pytest.approx(0, abs=1e-6))
    assert mended.change == pytest.approx(-1 / 3, abs=0.005)
    assert severities(mended) == {"info"}
    gone = straggling.what_if(math.inf, ranks=1)
    assert (gone.step_us, gone.bound) == (near(600), "kernel")
    assert "rank 0" in gone._repr_mimebundle_()["text/plain"].splitlines()[1]


def test_a_rank_that_waits_gains_nothing_and_may_slow_down_for_free(straggling):
    steps = [straggling.what_if(speedup, ranks=0).step_us for speedup in (2, 4 / 7, 0.5)]
    assert steps == [near(900), about(900), near(800 + 200)]


def test_all_ranks_change_by_default_but_no_transfer_and_changes_stack(straggling):
    faster = straggling.what_if(2)
    assert faster.what_if(2, ranks=1).step_us == near(200 + 200)
    assert faster.step_us == near(350 + 200)
    assert straggling.what_if(math.inf).bound == "communication"


def test_the_finding_prints_the_call_that_gives_its_gain(straggling):
    finding = only(straggling.advice(), "slow-rank")
    assert (finding.saving_us, finding.step_saving_us) == (near(300), about(300))
    assert [*map(gain_us, printed(straggling, finding))] == [near(finding.step_saving_us)]


def test_the_second_slowest_of_four_caps_the_gain_and_the_card_ranks_by_it(tmp_path):
    job = load_job(lockstep(tmp_path, [300, 300, 600, 700], steps=2))
    assert job.what_if(ranks=3, speedup=2).step_us == near(700 + 200)
    assert job.what_if(ranks=[2, 3], speedup=2).step_us == about(400 + 200)
    advice = job.advice()
    assert advice.saving_us.tolist() == [near(400), near(300), near(200)]
    assert advice.step_saving_us.tolist() == [near(100), 0, near(200)]
    card = job._repr_mimebundle_()["text/plain"]
    shown = re.findall(r"(slow-rank|communication-overlap) ·", card)
    assert shown == ["communication-overlap", "slow-rank", "slow-rank"]


def test_ranks_that_are_equally_slow_are_replayed_together(tmp_path):
    job = load_job(lockstep(tmp_path, [300, 600, 300, 600], steps=2))
    findings = job.advice().query("rule == 'slow-rank'")
    assert findings.step_saving_us.tolist() == [about(300), about(300)]
    assert printed(job, findings.iloc[0])[0].step_us == about(600)


def test_ranks_that_take_turns_to_be_late_gain_their_delay(tmp_path):
    job = load_job(lockstep(tmp_path, [300] * 4, lambda rank, step: 400 * (rank == step)))
    assert only(job.advice(), "late-arrival").step_saving_us == about(400)


def test_clocks_that_differ_change_nothing(tmp_path):
    job = load_job(write_late_job(tmp_path, clocks={1: 5_000_000}))
    # Rank 1 works for 700 + 50 + 100, and rank 0 for 300 + 50 + 100. Transfers take 150.
    # Made twice as fast, rank 1 ends its step 50 sooner, and so arrives with rank 0.
    assert job.what_if(ranks=1, speedup=2).step_us == near(600)
    assert job.what_if(2).step_us == near(425 + 150)


def test_a_rank_that_is_late_after_the_last_collective_holds_up_the_next_step(tmp_path):
    early = [("MatMul", 0, 100), (FIRST, 100, 500), ("Add", 600, 100)]
    late = [("MatMul", 0, 100), (FIRST, 100, 100), ("Add", 200, 500)]
    assert written(tmp_path, early, late, step_us=700).what_if(3, ranks=1).step_us == near(300)


def test_buckets_that_queued_behind_a_wait_hide_again_without_it(tmp_path):
    third = "hcom_allReduce__001_2_1"
    early = [("MatMul", 0, 600), (FIRST, 200, 1400), (SECOND, 1600, 1500), (third, 3100, 1500)]
    late = [("MatMul", 0, 4500), (FIRST, 1500, 100), (SECOND, 3000, 100), (third, 4500, 100)]
    # At 7.5 times its speed, rank 1 has its buckets at 200, 400 and 600. Only the last is exposed.
    result = written(tmp_path, early, late, step_us=4600).what_if(7.5, ranks=1)
    assert (result.step_us, result.replay_error) == (near(700), pytest.approx(0, abs=1e-6))


def test_two_stages_gain_by_being_even(tmp_path):
    # Stage 0 takes 100 for each of four micro-batches, and stage 1 takes 300. A send takes 10.
    names = [f"hcom_batchSendRecv__001_{batch}_1" for batch in range(4)]
    first, second = [], [(names[0], 0, 110)]
    for batch, begun in enumerate([0, 110, 420, 730]):
        sent = 110 + 310 * batch
        first += [("MatMul", begun, 100), (names[batch], begun + 100, sent - begun - 100)]
        second += [(name, sent + 300, 10) for name in names[batch + 1 : batch + 2]]
        second += [("MatMul", sent, 300)]
    ending = "hcom_allReduce__002_0_1"
    first, second = [*first, (ending, 1040, 310)], [*second, (ending, 1340, 10)]
    job = written(tmp_path, first, second, step_us=1350)
    assert job.what_if(ranks=1, speedup=1.5).step_us == near(100 + 4 * 200 + 50)
    even = job.what_if(ranks=1, speedup=1.5).what_if(ranks=0, speedup=0.5)
    assert even.step_us == near(5 * 200 + 50)


def test_receives_without_sends_give_no_prediction(tmp_path):
    job = pipeline_job(tmp_path, "F00 B00", "F01 B01", "F02 B02")
    result = job.what_if(2)
    assert math.isnan(result.change)
    assert severities(result) == {"error"}
    assert job.advice().step_saving_us.isna().all()


def test_a_missing_rank_that_was_waited_for_is_as_late_as_before(tmp_path):
    shutil.rmtree(write_late_job(tmp_path, size=3) / "rank1")
    job = load_job(tmp_path)
    assert job.what_if(2).step_us == near(1000)
    assert job.what_if(2).bound == "communication"
    assert "a rank that is not replayed, and so not changed" in str(
        job.what_if(2)._repr_mimebundle_()
    )
    assert "warning" in severities(job.what_if(2))
    # The path is the missing rank's whole step, of which only 150 is known to be transfer.
    shown = job.what_if(2)._repr_mimebundle_()["text/plain"]
    assert "hold the step at 1.00 ms" in shown and "communication" not in shown
    # Four times as slow, a rank works for 4 × 450, and the transfers take 150.
    assert job.what_if(0.25, ranks=0).step_us == near(1950)
    assert only(job.advice(), "exposed-communication").step_saving_us == near(400)


def test_a_missing_rank_that_was_not_waited_for_holds_nothing_back(tmp_path):
    shutil.rmtree(write_late_job(tmp_path, size=3, late=2) / "rank1")
    result = load_job(tmp_path).what_if(ranks=2, speedup=2)
    assert result.step_us == near(600)
    assert "warning" in severities(result)


def test_calls_in_opposite_orders_are_no_deadlock(tmp_path):
    one, other = "hcom_allReduce__001_0_1", "hcom_allReduce__002_0_1"
    ranks = (
        [("MatMul", 0, 300), (a, 300, 100), (b, 400, 100)] for a, b in [(one, other), (other, one)]
    )
    result = written(tmp_path, *ranks, step_us=500).what_if(3)
    assert result.step_us == near(100 + 200)
    assert "warning" in severities(result)


def test_chosen_kernels_are_replayed_from_the_traces(traced):
    # A step is 20 on the host, the longer product, the transfer, 75 for the sum, and 5 to return.
    assert traced.what_if(1, type="MatMul").step_us == near(800)
    assert traced.what_if(2, type="MatMul").step_us == near(500)
    assert traced.what_if(2, ranks=0, type="MatMul").step_us == near(800)
    assert traced.what_if(6, ranks=1, type=iter(["MatMul"])).step_us == near(500)


def test_chosen_work_stacks_and_a_faster_collective_still_waits(traced):
    faster = traced.what_if(2, name="hcom_*")
    assert faster.step_us == near(750)
    assert re.search(r"without the waiting.* 100 µs", faster._repr_mimebundle_()["text/plain"])
    assert faster.what_if(3, type="Add").what_if(2).step_us == near(50 + 650 / 2)


def test_a_host_that_ran_ahead_of_its_waiting_device_caps_the_gain(tmp_path):
    for rank, host in enumerate([100, 200]):
        machine = Machine(rank, 2)
        with machine.step():
            for turn in range(4):
                for _ in range(25):
                    machine.launch("aten::add", host, "Add", 10)
                machine.all_reduce(10, last_arrival=(turn + 1) * 5050 - 20)
            machine.synchronize()
        on_ascend(tmp_path / f"rank{rank}", machine)
    job = load_job(tmp_path)
    finding = only(job.advice(), "slow-rank")
    assert finding.saving_us > 15_000
    assert math.isnan(finding.step_saving_us)
    # Rank 0's host needs 100 for each of 100 operators, and 50 for each all-reduce.
    assert printed(job, finding)[0].step_us == pytest.approx(10_200, rel=0.01)
    shutil.rmtree(tmp_path / "rank0")
    assert "warning" in severities(printed(job, finding)[0])


def test_the_sends_of_two_gloo_ranks_pair_up(tmp_path):
    first = [("aten::mm", 0, 100), ("gloo:send", 100, 10), ("gloo:recv", 110, 310)]
    second = [("gloo:recv", 0, 110), ("aten::mm", 110, 300), ("gloo:send", 410, 10)]
    for rank, calls in enumerate([first, second]):
        spans = [("ProfilerStep#1", 0, 420), *calls]
        events = [
            {"ph": "X", "cat": "cpu_op" if "aten" in name else "user_annotation", "name": name}
            | {"pid": 1, "tid": 1, "ts": 10**9 + start, "dur": duration, "args": {}}
            for name, start, duration in spans
        ]
        header = {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": 2}}
        (tmp_path / f"rank{rank}.json").write_text(json.dumps(header | {"traceEvents": events}))
    assert load_job(tmp_path).what_if(3, ranks=1).step_us == near(100 + 10 + 100 + 10)


def test_large_captures_go_to_the_executor_of_the_job(traced, monkeypatch):
    class Counting(ThreadPoolExecutor):
        sent = 0

        def submit(self, work, *arguments):
            self.sent += len(arguments)
            return super().submit(*pickle.loads(pickle.dumps((work, *arguments))))

    monkeypatch.setattr("asc_notebook.api.cluster.captures._FEW_BYTES", 0)
    with Counting(1) as executor:
        job = an.load_cluster(traced._path, executor)
        job._repr_mimebundle_(), job.what_if(2).step_us
        assert executor.sent == 2
        assert job.what_if(2, type="MatMul").step_us == near(500)
        assert executor.sent == 4
    assert job._captures._live_executor() is None
    assert pickle.loads(pickle.dumps(job._captures)).executor is None


def test_without_its_files_a_job_still_replays_own_work(tmp_path):
    job = load_job(write_late_job(tmp_path / "job"))
    shutil.rmtree(tmp_path / "job")
    assert job.what_if(2).step_us == near(575)
    result = job.what_if(2, type="MatMul")
    assert math.isnan(result.step_us)
    assert severities(result) == {"error"}
    exported = json.loads(job.export(tmp_path / "job.json").read_text())
    assert exported["advice"][0]["step_saving_us"] > 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"ranks": [1, 7]}, "7"),
        ({"ranks": []}, "ranks"),
        ({"ranks": "1"}, "ranks"),
        ({"speedup": 0}, "speedup"),
        ({"type": "MatMull"}, "MatMull"),
    ],
)
def test_wrong_arguments_are_refused_at_once(traced, arguments, named):
    with pytest.raises(ValueError, match=named):
        traced.what_if(**{"speedup": 2} | arguments)


def test_the_real_pipeline_gains_less_from_even_stages_than_the_heavy_one_loses(captures):
    job = load_job(captures / "qwen3-4rank-csv")
    finding = only(job.advice(), "stage-imbalance")
    fused, even = printed(job, finding)
    assert gain_us(fused) == pytest.approx(finding.step_saving_us)
    assert abs(even.replay_error) < 0.03
    # Stage 1 loses 85 ms, and stage 0 gains as much, of which one micro-batch in two is waited for.
    assert gain_us(even) == pytest.approx(42_000, abs=15_000)
    # The loss takes about 100 ms. Rank 3 has no kernels, and is taken to gain as rank 2 does.
    without_loss = job.what_if(math.inf, category="loss")
    assert gain_us(without_loss) == pytest.approx(100_000, rel=0.05)
    assert "warning" in severities(without_loss)
    assert math.isnan(job.what_if(2, ranks=3, category="loss").step_us)
