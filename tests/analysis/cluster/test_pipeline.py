"""A pipeline's passes, micro-batches and bubble. Forward takes 1 ms on paper, and backward 2."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from asc_notebook.analysis.cluster.pipeline import numbered_passes, pipeline_figures
from tests.support.synthetic.pipelines import pipeline_job

ALL_FORWARD_FIRST = [f"F0{s} F1{s} F2{s} B0{s} B1{s} B2{s}" for s in range(3)]
ONE_F_ONE_B = [
    "F00 F10 F20 B00 F30 B10 B20 B30",
    "F01 F11 B01 F21 B11 F31 B21 B31",
    "F02 B02 F12 B12 F22 B22 F32 B32",
]
INTERLEAVED = [
    "F00 F10 F02 F12 F20 B02 F30 B12 F22 B00 F32 B10 B22 B32 B20 B30",
    "F01 F11 F03 B03 F13 B13 F21 B01 F31 B11 F23 B23 F33 B33 B21 B31",
]


def drawn(job):
    """Each stage's passes in the chart, as in `F0 F1 B0 B1`."""
    bars = job.pipeline().figure.renderers[0].data_source.data
    rows = {}
    for row, name in zip(bars["y"], bars["pass"], strict=True):
        rows.setdefault(row, []).append(name[0] + name.partition(" ")[2])
    return [" ".join(names) for names in rows.values()]


def without_parts(schedule):
    return [" ".join(name[:2] for name in line.split()) for line in schedule]


@pytest.mark.parametrize(
    ("schedule", "options", "micro_batches"),
    [
        (ALL_FORWARD_FIRST, {}, 3),
        (ONE_F_ONE_B, {}, 4),
        (ONE_F_ONE_B, {"recomputes": True}, 4),
        (ALL_FORWARD_FIRST, {"recorded": False, "ahead_us": (3e6, 0, 1e6)}, 3),
        (INTERLEAVED, {}, 4),
        (INTERLEAVED, {"recomputes": True, "recorded": False}, 4),
    ],
)
def test_each_stage_idles_for_a_forward_and_a_backward_pass_of_every_other(
    tmp_path, schedule, options, micro_batches
):
    job = pipeline_job(tmp_path, *schedule, **options)
    figures, stages = pipeline_figures(job._data), len(schedule)
    assert job.summary().stage.tolist() == list(range(stages))
    assert figures.micro_batches.tolist() == [micro_batches] * stages
    assert figures.bubble_ns.tolist() == pytest.approx([(stages - 1) * 3e6] * stages, rel=0.01)
    assert drawn(job) == without_parts(schedule)


def test_the_chart_puts_hosts_on_one_clock(tmp_path):
    job = pipeline_job(tmp_path, *ALL_FORWARD_FIRST, ahead_us=(3e6, 0, 1e6))
    bars = job.pipeline().figure.renderers[0].data_source.data
    assert (bars["x"] - bars["width"] / 2)[::6] == pytest.approx([0, 1, 2], abs=0.01)


def test_a_middle_stage_alone_cannot_tell_micro_batches_from_parts_of_the_model(tmp_path):
    job = pipeline_job(tmp_path, *ONE_F_ONE_B, without=(0, 2))
    assert pipeline_figures(job._data).micro_batches.isna().all()
    assert drawn(job) == ["F F B F B F B B"]
    assert "0, 2" in job.pipeline().note


def test_a_single_stage_is_no_pipeline(tmp_path):
    job = pipeline_job(tmp_path, "F00 B00")
    assert pipeline_figures(job._data).empty
    assert "no pipeline" in job.pipeline().note


def test_qwen3_runs_two_micro_batches_and_its_first_stage_waits_in_its_receives(captures):
    with ThreadPoolExecutor(1) as executor:
        job = an.load_cluster(captures / "qwen3-4rank-csv", executor)
    figures = pipeline_figures(job._data)
    assert drawn(job) == ["F0 F1 B0 B1", "F0 B0 F1 B1"]
    assert figures.micro_batches.tolist() == [2] * 4
    # Rank 0 has 313.9 ms of `pp` and 6.3 ms of `mp` and `default_group`. Rank 2 waits 71 ms for
    # its first input, and 86 ms in `embd` for the first stage's last backward pass.
    assert 313e6 < figures.bubble_ns[0] < 320.2e6
    assert figures.bubble_ns[2] == pytest.approx(158e6, rel=0.02)


JOB = """
import sys, torch, torch.distributed as dist
from torch.distributed import pipelining
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
x = torch.ones(1024, 256)
def layers():
    return torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4)))
def record(name, step):
    step()
    with torch.profiler.profile() as profiler:
        step()
    profiler.export_chrome_trace(f"{folder}/{name}/rank{rank}.json")
for name, parts in (("1F1B", 1), ("GPipe", 1), ("Interleaved1F1B", 2)):
    stages = [
        pipelining.PipelineStage(layers(), rank + 2 * part, 2 * parts, torch.device("cpu"))
        for part in range(parts)
    ]
    schedule = getattr(pipelining, "Schedule" + name)(
        stages if parts > 1 else stages[0], 4, loss_fn=torch.nn.functional.mse_loss
    )
    record(name, lambda: schedule.step(target=x) if rank else schedule.step(x))
model = torch.nn.parallel.DistributedDataParallel(layers())
record("DDP", lambda: (model(x).sum().backward(), dist.all_reduce(x[0, :1].clone())))
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_real_schedules_of_torch_and_ddp_on_gloo(tmp_path):
    pytest.importorskip("torch", minversion="2.7", reason="older stages need example inputs")
    names = ("1F1B", "GPipe", "Interleaved1F1B", "DDP")
    for name in names:
        (tmp_path / name).mkdir()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", JOB]
    ranks = [subprocess.Popen([*command, str(n), tmp_path], env=environment) for n in range(2)]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    with ThreadPoolExecutor(1) as executor:
        *pipelines, ddp = (an.load_cluster(tmp_path / name, executor) for name in names)
    for job in pipelines:
        assert job.summary().stage.tolist() == [0, 1]
        assert set(job.collectives.parallelism) == {"pp"}
        assert pipeline_figures(job._data).micro_batches.tolist() == [4, 4]
    assert drawn(pipelines[0]) == ["F0 F1 B0 F2 B1 F3 B2 B3", "F0 B0 F1 B1 F2 B2 F3 B3"]
    assert drawn(pipelines[1]) == ["F0 F1 F2 F3 B0 B1 B2 B3"] * 2
    assert drawn(pipelines[2]) == without_parts(INTERLEAVED)
    # Each micro-batch crosses between the two ranks three times in each direction.
    assert len(pipelines[2].collectives) == 2 * 4 * 6
    assert numbered_passes(ddp._data).empty
    *gradients, own = ddp[0].collectives.parallelism
    assert (set(gradients), own) == ({"dp"}, "default_group")
