import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.tables.cluster import PROBLEMS, ClusterData
from asc_notebook.tables.findings import CLUSTER_FINDINGS
from asc_notebook.views.cluster.text import notices, verdict
from tests.support.captures import ALEXNET, OUTPUT, edit_rows
from tests.support.jobs import copied_rank, stretch
from tests.support.synthetic.timelines import Timeline, only, savings

QWEN = "qwen3-4rank-csv"


def load(path):
    """Threads start faster than the default processes."""
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(path, executor)


def messages(cluster):
    return "\n".join(cluster.problems.message)


@pytest.fixture(scope="module")
def qwen(captures):
    return an.load_cluster(captures / QWEN)


@pytest.fixture
def job(captures, tmp_path):
    """Eight copies of one real rank."""
    return [copied_rank(captures / ALEXNET, tmp_path, rank) for rank in range(8)]


def test_qwen_has_unequal_stages_and_no_slow_rank(qwen):
    assert qwen.ranks == [0, 1, 2, 3]
    assert qwen.problems.empty
    summary = qwen.summary()
    assert summary.stage.tolist() == [0, 0, 1, 1]
    assert (summary.compute_us / 1000).round().tolist() == [231, 231, 400, 401]
    advice = qwen.advice()
    assert advice.rule.tolist() == ["stage-imbalance", "pipeline-bubble", "communication-overlap"]
    assert advice.ranks[0] == [2, 3]
    assert advice.attrs["unchecked"] == {}


def test_the_head_and_the_loss_explain_qwens_heavy_stage(qwen):
    first = next(qwen.advice().itertuples())
    assert first.title == "The output head and the loss overload pipeline stage 1"
    assert first.saving_us == pytest.approx(100_000, rel=0.02)
    # A layer takes 14 ms, and an even split needs (400 - 231) / 2 ms less.
    assert first.fix.index("npu_cross_entropy_loss") < first.fix.index("move 6 layers")


def test_qwens_time_by_group_is_that_of_its_own_table(qwen):
    table = qwen.communication()
    first = table[table["rank"] == 0].set_index("parallelism")
    published = {"pp": 313_878, "dp": 65_412, "embd": 34_624, "mp": 4_028, "default_group": 2_233}
    assert first.total_us.to_dict() == pytest.approx(published, abs=1)
    # Ranks 1 and 3 have no kernels, but their step tables say that nothing is overlapped.
    exposed = table.groupby("rank").exposed_us.sum().tolist()
    assert exposed == pytest.approx([420_174.26, 441_708.38, 277_649.66, 261_498.44], abs=1)
    assert (table.waiting_us + table.transfer_us).tolist() == pytest.approx(table.total_us.tolist())


def test_qwens_gradients_overlap_with_nothing(qwen):
    finding = only(qwen.advice(), "communication-overlap")
    assert "data-parallel" in finding.title
    assert "65.4 ms per step, and overlap with nothing" in finding.evidence
    assert "--overlap-grad-reduce" in finding.fix
    assert "DDP" not in finding.fix


def test_qwens_pipeline_is_in_its_summary(qwen):
    summary = qwen.summary()
    assert summary.micro_batches.tolist() == [2] * 4
    # Rank 0 waits twice for gradients; rank 2 for the first activations, and then in `embd`.
    # Each may also wait in the small collectives of `mp` and `default_group`.
    assert 158_152 + 154_488 <= summary.bubble_us[0] <= 313_878 + 4_028 + 2_233
    assert summary.bubble_us[2] == pytest.approx(71_024 + 86_365, rel=0.02)


def test_collectives_are_matched_within_their_groups(qwen):
    calls = qwen.collectives
    assert calls.complete.all()
    # The embedding's gradients: rank 2 is there 86 ms before rank 0.
    embedding = calls[calls["name"] == "hcom_allReduce__170_1_1"].set_index("rank")
    assert embedding.collective.nunique() == 1
    assert embedding.last_rank.tolist() == [0, 0]
    assert embedding.lead_ns.to_dict() == {0: 0, 2: 120_988_480 - 34_623_920}
    assert (embedding.transfer_ns / 1e6).round(2).tolist() == [32.65, 32.65]
    assert (calls.waiting_ns + calls.transfer_ns == calls.duration_ns).all()
    assert set(calls.ranks_seen[calls["name"].str.contains("__612_")]) == {4}


def test_links_are_between_global_ranks(qwen):
    links = qwen.links[qwen.links.transit_bytes > 1e6].set_index(["rank", "peer"])
    pairs = [(0, 1), (0, 2), (1, 3), (2, 3)]
    assert set(links.index) == {*pairs, *(pair[::-1] for pair in pairs)}
    # The totals of reduce and allgather in rank 0's communication_matrix.json.
    assert links.gb_per_s[0, 1] == pytest.approx((751.631 + 375.816) / (40.211 + 19.302), abs=0.01)


def test_a_rank_opens_as_a_profile(qwen):
    assert len(qwen[2].kernels) == 2587
    with pytest.raises(KeyError, match="Rank 4 is not loaded; there are: ranks 0–3"):
        qwen[4]


@pytest.mark.parametrize("name", ["alexnet-text-level1", "alexnet-db-level1"])
def test_ranks_that_both_wait_point_to_the_missing_ones(captures, name):
    cluster = load(captures / name)
    assert "Missing: ranks 2–7" in messages(cluster)
    first = cluster.collectives[cluster.collectives.collective == 0]
    assert (first.transfer_ns < 1e6).all()
    assert (first.waiting_ns > 70e6).all()
    assert len(cluster.links) == 14
    assert cluster.links.gb_per_s.between(14, 17).all()
    advice = cluster.advice()
    assert advice.rule[0] == "exposed-communication"
    assert "slow-rank" not in savings(advice)
    assert advice.ranks[0] == [2, 3, 4, 5, 6, 7]


def test_equal_ranks_give_no_advice(job, tmp_path):
    cluster = load(tmp_path)
    assert savings(cluster.advice()) == {}
    assert cluster.problems.empty


def test_a_slow_card_is_named(job, tmp_path):
    stretch(job[5], compute=2)
    finding = only(load(tmp_path).advice(), "slow-rank")
    assert (finding.title, finding.ranks) == ("Rank 5 computes for longer than its 7 peers", [5])
    assert "arrives last" in finding.evidence


def test_a_slow_host_is_named(job, tmp_path):
    stretch(job[3], delay_us=30_000)
    finding = only(load(tmp_path).advice(), "slow-rank")
    assert (finding.title, finding.ranks) == ("Rank 3's host is slower than its 7 peers", [3])
    assert "others wait up to 30.0 ms" in finding.evidence


def test_a_rank_that_is_late_before_its_first_kernel_is_named(tmp_path):
    for rank, first_kernel in enumerate((0, 0, 600)):
        timeline = Timeline(tmp_path / f"rank{rank}")
        timeline.kernel("Sort", first_kernel, 300)
        timeline.collective("hcom_allReduce__1_0_1", first_kernel + 300, 700 - first_kernel)
        timeline.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
        timeline.write()
    finding = only(load(tmp_path).advice(), "slow-rank")
    assert (finding.ranks, finding.saving_us) == ([2], 600)


def test_a_slow_rank_is_found_within_its_stage(copy_of):
    folder = copy_of(QWEN)
    edit_rows(
        folder / "rank_1_ascend_pt" / OUTPUT / "step_trace_time.csv",
        lambda rows: [rows[0] | {"Computing": 331_290.1, "Communication(Not Overlapped)": 341_322}],
    )
    advice = load(folder).advice()
    finding = only(advice, "slow-rank")
    assert (finding.ranks, finding.saving_us) == ([1], pytest.approx(100_000))
    assert only(advice, "stage-imbalance").ranks == [2, 3]


def test_equal_stages_are_no_imbalance(copy_of):
    folder = copy_of(QWEN)
    for rank in (2, 3):
        output = folder / f"rank_{rank}_ascend_pt" / OUTPUT
        (output / "kernel_details.csv").unlink(missing_ok=True)
        split = {"Computing": 233_000, "Communication(Not Overlapped)": 437_000, "Free": 140_000}
        edit_rows(output / "step_trace_time.csv", lambda rows, split=split: [rows[0] | split])
    assert not {"stage-imbalance", "slow-rank"} & savings(load(folder).advice()).keys()


@pytest.mark.parametrize("kept", ["distributed_args", "parallel_group_info", None])
def test_stages_are_found_from_any_part_of_the_layout(copy_of, kept):
    folder = copy_of(QWEN)
    for file in folder.glob("*/profiler_metadata.json"):
        file.write_text(json.dumps({kept: json.loads(file.read_text())[kept]} if kept else {}))
    cluster = load(folder)
    assert cluster.advice().rule[0] == "stage-imbalance"
    assert "slow-rank" not in savings(cluster.advice())
    assert ("layout was not recorded" in messages(cluster)) == (kept is None)
    assert cluster.links.query("rank == 2 and transit_bytes > 1e6").peer.tolist() == [0, 3]


def garble(capture):
    for file in (capture / OUTPUT).iterdir():
        file.write_bytes(b"\0\1\2" * 100)


def empty(capture):
    shutil.rmtree(capture)
    capture.mkdir()


def leave_raw(capture):
    shutil.rmtree(capture / OUTPUT)
    (capture / "FRAMEWORK").mkdir()


@pytest.mark.parametrize("damage", [garble, empty, leave_raw, shutil.rmtree])
def test_one_broken_or_missing_rank_is_named_and_the_rest_load(copy_of, damage):
    folder = copy_of(QWEN)
    damage(folder / "rank_3_ascend_pt")
    cluster = load(folder)
    assert cluster.ranks == [0, 1, 2]
    (problem,) = cluster.problems.itertuples()
    assert problem.rank == 3
    assert "rank 3" in problem.message.lower()
    advice = cluster.advice()
    assert "slow-rank" not in set(advice.rule)
    assert "not compared: rank 3" in only(advice, "stage-imbalance").evidence


def test_rules_say_when_the_ranks_to_compare_are_missing(captures):
    unchecked = load(captures / QWEN / "rank_0_ascend_pt").advice().attrs["unchecked"]
    assert "ranks 1–3" in unchecked["slow-rank"]
    assert "Only one of 2 pipeline stages" in unchecked["stage-imbalance"]


def test_a_damaged_link_table_costs_only_the_links(job, tmp_path):
    (job[2] / OUTPUT / "communication_matrix.json").write_text("{")
    cluster = load(tmp_path)
    assert len(cluster) == 8
    assert cluster.problems[["rank", "file"]].to_numpy().tolist() == [
        [2, "communication_matrix.json"]
    ]
    assert 2 not in set(cluster.links["rank"])


def test_without_transit_times_the_last_rank_gives_the_transfer(tmp_path):
    for rank, arrival in enumerate((100, 700, 300)):
        timeline = Timeline(tmp_path / str(rank))
        timeline.kernel("Sort", 0, arrival)
        timeline.collective("hcom_allReduce__1_0_1", arrival, 1000 - arrival)
        timeline.files[f"profiler_info_{rank}.json"] = {"rank_id": rank}
        timeline.write()
    calls = load(tmp_path).collectives
    assert calls.transfer_ns.tolist() == [300_000] * 3
    assert calls.waiting_ns.tolist() == [600_000, 0, 400_000]
    shutil.rmtree(tmp_path / "1")
    assert load(tmp_path).collectives.transfer_ns.isna().all()


def test_a_rank_without_device_data_is_not_fast(job, tmp_path):
    shutil.rmtree(job[7])
    timeline = Timeline(tmp_path)
    timeline.files["profiler_info_7.json"] = {"rank_id": 7}
    timeline.write()
    cluster = load(tmp_path)
    assert "No device data for rank 7" in messages(cluster)
    assert pd.isna(cluster.summary().compute_us[7])
    assert savings(cluster.advice()) == {}


def test_of_repeated_runs_the_newest_is_used(captures, tmp_path):
    for time, name in (
        ("20250101000000000", "alexnet-text-level0"),
        ("20250102000000000", "alexnet-text-level1"),
    ):
        shutil.copytree(captures / name / "rank0_ascend_pt", tmp_path / f"host_1_{time}_ascend_pt")
    cluster = load(tmp_path)
    assert "several runs of rank 0" in messages(cluster)
    assert cluster.steps.duration_ns.tolist() == [155_985_800]


@pytest.mark.parametrize(("later_s", "ranks"), [(0, [0, 1]), (1, [0, 1]), (60, [0])])
def test_runs_without_a_rank_are_ranks_only_if_they_ran_together(tmp_path, later_s, ranks):
    for name, start_us in (("20250101000000000", 0), ("20250102000000000", later_s * 10**6)):
        timeline = Timeline(tmp_path, step_us=None)
        timeline.kernel("Sort", start_us, 200 if name < "20250102" else 100)
        timeline.write().rename(tmp_path / f"host_1_{name}_ascend_pt")
    cluster = load(tmp_path)
    assert cluster.ranks == ranks
    assert cluster.summary().compute_us.iloc[-1] == 100
    assert ("a newer run used its device" in messages(cluster)) == (ranks == [0])


def test_runs_of_different_days_are_doubted_as_ranks(captures):
    assert "they are not of one run" in messages(load(captures / "gpu-qwen-eager"))


def test_an_archive_and_saved_profiles(captures, qwen, tmp_path):
    archive = load(shutil.make_archive(tmp_path / "job", "zip", captures / QWEN))
    pd.testing.assert_frame_equal(archive.collectives, qwen.collectives)
    assert len(archive[0].kernels) == 2463
    (tmp_path / "saved").mkdir()
    for rank in qwen:
        qwen[rank].save(tmp_path / "saved" / f"{rank}.npuprof")
    saved = load(tmp_path / "saved")
    pd.testing.assert_frame_equal(saved.summary(), qwen.summary())
    assert saved[3].info["rank"] == 3


def test_nothing_usable_is_an_error(copy_of, tmp_path):
    with pytest.raises(an.CaptureError, match="does not exist"):
        load(tmp_path / "typo")
    with pytest.raises(an.CaptureError, match="holds no capture"):
        load(tmp_path)
    garble(copy_of())
    with pytest.raises(an.CaptureError, match=r"No rank under .* is usable"):
        load(tmp_path)
    with pytest.raises(TypeError, match="Executor"):
        an.load_cluster(tmp_path, executor=4)


def test_one_command_parses_all_raw_ranks(copy_of):
    folder = copy_of(QWEN)
    for capture in folder.iterdir():
        leave_raw(capture)
    with pytest.raises(an.CaptureError, match=re.escape(f"analyse({str(folder)!r})")):
        load(folder)


def test_engines_that_each_count_from_zero_are_not_only_called_older_runs(tmp_path):
    for engine in range(2):
        timeline = Timeline(tmp_path)
        timeline.kernel("Sort", 0, 100)
        timeline.files["profiler_info_0.json"] = {"rank_id": 0}
        timeline.write().rename(tmp_path / f"dp{engine}_rank0_1_20260301120000123_ascend_pt")
    assert "engines of one server" in messages(load(tmp_path))


def test_a_failing_worker_costs_only_its_rank(captures):
    class Flaky(Executor):
        def submit(self, function, source):
            future = Future()
            if source.run.rank == 1:
                future.set_exception(MemoryError("no room"))
            else:
                future.set_result(function(source))
            return future

    cluster = an.load_cluster(captures / QWEN, Flaky())
    assert cluster.ranks == [0, 2, 3]
    assert "MemoryError: no room" in messages(cluster)


def test_a_script_needs_no_main_guard_and_survives_a_dying_worker(captures, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def die(event, arguments):\n"
        "    if event == 'open' and 'rank_1_ascend_pt' in str(arguments[0]):\n"
        "        os._exit(9)\n"
        "if any('loky' in argument for argument in sys.orig_argv):\n"
        "    sys.addaudithook(die)\n"
    )
    (tmp_path / "script.py").write_text(
        "import sys, asc_notebook as an\n"
        f"cluster = an.load_cluster({str(captures / QWEN)!r})\n"
        "print(cluster.ranks, list(cluster.problems['rank']), cluster.advice().rule[0])\n"
        "assert not {'torch', 'bokeh', 'IPython'} & set(sys.modules)\n"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    run = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.replace("np.int64(1)", "1") == "[0, 2, 3] [1] stage-imbalance\n"


def test_local_workers_start_from_a_kernel(kernel, captures):
    kernel.ok(f"assert an.load_cluster({str(captures / QWEN)!r}).ranks == [0, 1, 2, 3]")


def test_the_parts_shown_for_a_rank_add_up_to_its_step(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 600, 300)
    timeline.write()
    lines = load(tmp_path)._repr_mimebundle_()["text/plain"].splitlines()
    at = next(at for at, line in enumerate(lines) if "Host only" in line)
    assert re.search(r"1.00 ms +700 µs +300 µs", "\n".join(lines[at:]))


def gathered(captures, folder, table, ranks, name="rank{}_{}"):
    for rank in ranks:
        target = folder / name.format(rank, table)
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(captures / QWEN / f"rank_{rank}_ascend_pt" / OUTPUT / table, target)
    return folder


def test_step_tables_alone_may_be_different_stages(captures, tmp_path):
    cluster = load(gathered(captures, tmp_path, "step_trace_time.csv", range(4)))
    assert cluster.summary().stage.isna().all()
    assert "may be different pipeline stages" in messages(cluster)
    advice = cluster.advice()
    # They compute for 231, 231, 400 and 401 ms.
    assert advice.title.tolist() == [
        f"Rank {rank} computes for longer than 2 of its 3 peers, but may be another pipeline stage"
        for rank in (3, 2)
    ]
    assert "ranks 0–3 is unknown" in advice.attrs["unchecked"]["stage-imbalance"]


def test_ranks_without_calls_are_no_stage_of_their_own(captures, tmp_path):
    gathered(captures, tmp_path, "step_trace_time.csv", range(4), "rank{}/{}")
    cluster = load(gathered(captures, tmp_path, "kernel_details.csv", (0, 2), "rank{}/{}"))
    assert cluster.summary().stage.fillna(-1).tolist() == [0, -1, 1, -1]
    assert "layout is unknown for ranks 1, 3" in messages(cluster)
    assert "may be another pipeline stage" in only(cluster.advice(), "slow-rank").title


def test_two_slow_cards_are_not_slower_than_each_other(job, tmp_path):
    for rank in (2, 5):
        stretch(job[rank], compute=2)
    assert sorted(load(tmp_path).advice().title) == [
        f"Rank {rank} computes for longer than 6 of its 7 peers" for rank in (2, 5)
    ]


@pytest.mark.parametrize(
    ("problems", "shown"),
    [
        ([(None, None)], "Text."),
        ([("a.csv", 0)], "Rank 0, a.csv: Text."),
        ([("a.csv", 0), ("b.csv", 1)], "Ranks 0, 1: Text."),
        ([(None, 0), ("a.csv", 1)], "Ranks 0, 1, a.csv: Text."),
        # The message about a rank that was left out names it already.
        ([("rank2", 2)], "Text."),
    ],
)
def test_a_notice_says_which_loaded_ranks_it_concerns(problems, shown):
    rows = [("warning", file, "Text.", rank) for file, rank in problems]
    table = PROBLEMS.conform(pd.DataFrame(rows, columns=PROBLEMS.column_names, dtype=object))
    data = ClusterData("npu", [], [0, 1], [2], False, {}, problems=table)
    assert [notice.text for notice in notices(data)] == [shown]


def test_without_a_finding_a_rank_in_doubt_leaves_no_verdict():
    data = ClusterData("npu", [], [0, 1], [], False, {}, doubted=[1])
    assert (
        verdict(data, CLUSTER_FINDINGS.empty()) == "No verdict: the times of rank 1 are in doubt."
    )
