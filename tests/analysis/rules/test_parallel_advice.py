"""Advice on communication fits the parallelism, the framework and what the cluster knows."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from asc_notebook.analysis.rules.fixes.parallel import overlap_fix
from asc_notebook.analysis.rules.fixes.setup import Setup
from tests.support.synthetic.gpu_traces import opened, span
from tests.support.synthetic.process_groups import nccl_step, with_groups
from tests.support.synthetic.timelines import only

RULE = "exposed-communication"
MEGATRON_DP = with_groups(0, {"1": ("DATA_PARALLEL_GROUP_WITH_CP", [0, 1])})


def loaded(folder):
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(folder, executor)


def everything_said(profile):
    advice = profile.advice()
    parts = [*advice.title, *advice.evidence, *advice.fix, *profile.problems.message]
    return " ".join([*parts, *advice.attrs["unchecked"].values(), repr(profile)])


@pytest.fixture(scope="module")
def qwen3(captures):
    job = loaded(captures / "qwen3-4rank-csv")
    return [job[rank] for rank in job.ranks]


def test_qwen3_is_told_of_its_data_parallel_collectives_and_of_megatrons_options(real):
    advice = real("qwen3-4rank-csv/rank_0_ascend_pt").advice()
    findings = advice[advice.rule == RULE]
    expected_us = [313_878, 65_412, 34_624, 4028 + 2233]
    assert findings.saving_us.tolist() == pytest.approx(expected_us, abs=1)
    found = findings.iloc[1]
    assert "65.4 ms" in found.evidence
    assert "overlap with nothing" in found.evidence
    assert "--overlap-grad-reduce" in found.fix
    assert "--overlap-param-gather" in found.fix


def test_no_rank_of_qwen3_gets_tips_for_ddp_or_is_sent_to_the_cluster(qwen3):
    for said in map(everything_said, qwen3):
        assert not [word for word in ("DDP", "FSDP", "SyncBatch", "load_cluster") if word in said]
    assert "for rank 2, of stage 1" in qwen3[0].advice().fix[0]
    assert "wait for this one" in everything_said(qwen3[2])


def test_a_rank_that_lost_its_metadata_gets_the_layout_from_the_others(copy_of):
    folder = copy_of("qwen3-4rank-csv")
    (folder / "rank_2_ascend_pt" / "profiler_metadata.json").unlink()
    profile = loaded(folder)[2]
    assert profile.info["cluster"]["stage"] == 1
    assert {"dp", "pp", "embd", "mp"} <= set(profile.collectives.parallelism)
    assert "--overlap-grad-reduce" in everything_said(profile)
    assert "DDP" not in everything_said(profile)


def test_a_wait_that_all_loaded_ranks_share_is_put_down_to_the_others(captures):
    said = everything_said(loaded(captures / "alexnet-text-level1")[0])
    assert "look at ranks 2–7" in said
    assert "load_cluster" not in said


def test_a_rank_on_cuda_learns_its_waiting_and_keeps_that_when_saved(tmp_path):
    (folder := tmp_path / "job").mkdir()
    for rank, times in enumerate([(200, 700), (800, 100)]):
        document = with_groups(rank, {"0": ("default_pg", [0, 1])})
        document["traceEvents"] = nccl_step(("0", *times))
        (folder / f"rank{rank}.json").write_text(json.dumps(document))
    job = loaded(folder)
    for profile in (job[0], an.load(job[0].save(tmp_path / "a.npuprof"))):
        call = profile.collectives.iloc[0]
        assert (call.waiting_ns, call.transfer_ns) == (600_000, 100_000)
        assert "600 µs per step for rank 1" in only(profile.advice(), RULE).fix
        assert "load_cluster" not in everything_said(profile)
    assert "wait for this one, up to 600 µs" in only(job[1].advice(), RULE).evidence
    assert "load_cluster" in everything_said(an.load(folder, rank=0))


@pytest.mark.parametrize(("overlap_us", "is_offered"), [(0, True), (200, False)])
def test_megatron_is_not_told_to_overlap_what_it_does(tmp_path, overlap_us, is_offered):
    events = nccl_step(("1", 500, 500), overlap_us=overlap_us)
    fix = only(opened(tmp_path, events, **MEGATRON_DP).advice(), RULE).fix
    assert ("--overlap-grad-reduce" in fix) == is_offered
    # An all-reduce alone shows that the optimizer is not sharded.
    assert "--overlap-param-gather" not in fix


@pytest.mark.parametrize(
    ("wrapper", "offered"), [("DistributedDataParallel.forward", "DDP"), ("FSDP::pre", "FSDP")]
)
def test_a_wrapper_gets_its_own_tips_alone(tmp_path, wrapper, offered):
    events = [*nccl_step(("1", 500, 500)), span("user_annotation", wrapper, 50, 10)]
    header = with_groups(0, {"1": ("mesh_dp", [0, 1])})
    fix = only(opened(tmp_path, events, **header).advice(), RULE).fix
    assert [word for word in ("DDP", "FSDP", "--") if word in fix] == [offered]


def test_a_server_gets_no_tips_for_training(tmp_path):
    events = nccl_step(("1", 500, 500), product="vllm::rms_norm_kernel")
    header = with_groups(0, {"1": ("tp:device", [0, 1])})
    fix = only(opened(tmp_path, events, **header).advice(), RULE).fix
    assert [word for word in ("token", "gradient", "async_op", "--") if word in fix] == ["token"]


@pytest.mark.parametrize(
    ("platform", "way", "facts", "flags"),
    [
        ("npu", "tp", {}, ["--sequence-parallel", "--use-ascend-mc2"]),
        ("npu", "tp", {"sequence_parallel": True}, ["--use-ascend-mc2"]),
        ("npu", "tp", {"fuses_exchanges": True}, ["--tensor-model-parallel-size"]),
        ("cuda", "tp", {"sequence_parallel": True}, ["--tp-comm-overlap"]),
        ("cuda", "tp", {"overlapped": frozenset({"tp"})}, []),
        ("npu", "ep", {}, ["--moe-grouped-gemm", "--moe-alltoall-overlap-comm"]),
        ("cuda", "ep", {}, ["--overlap-moe-expert-parallel-comm"]),
        ("npu", "cp", {}, ["--use-cp-send-recv-overlap"]),
        (
            "npu",
            "dp_cp",
            {"overlapped": frozenset({"gradients"}), "gathers_parameters": True},
            ["--overlap-param-gather"],
        ),
    ],
)
def test_megatrons_options_fit_the_platform_and_the_run(platform, way, facts, flags):
    fix = overlap_fix(Setup(platform, trainer="megatron", **facts), way)
    assert [word.rstrip(".,") for word in fix.split() if word.startswith("--")] == flags
