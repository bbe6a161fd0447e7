"""A real job of two processes that talk over Gloo on loopback, recorded by torch.profiler."""

import os
import subprocess
import sys

import pytest

import asc_notebook as an
from tests.support.synthetic.lockstep import loaded
from tests.support.synthetic.timelines import only

JOB = """
import sys, time, torch, torch.distributed as dist
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
x = torch.ones(64, 64)
for name, sleepers in (("usual", [None] * 5), ("late", [1] * 5), ("turns", [0, 1, 0, 1, 0])):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=4, repeat=1)
    handler = torch.profiler.tensorboard_trace_handler(f"{folder}/{name}", f"worker{rank}")
    with torch.profiler.profile(schedule=schedule, on_trace_ready=handler) as profiler:
        for sleeper in sleepers:
            time.sleep(0.5 * (rank == sleeper))
            dist.all_reduce(x @ x)
            profiler.step()
dist.destroy_process_group()
"""
pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
    pytest.mark.slow,
]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", JOB]
    workers = [subprocess.Popen([*command, rank, folder], env=environment) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    return {name: loaded(folder / name) for name in ("usual", "late", "turns")}


def test_the_rank_that_sleeps_is_named(jobs):
    cluster = jobs["late"]
    finding = next(cluster.advice().itertuples())
    assert (finding.rule, finding.ranks) == ("slow-rank", [1])
    assert cluster.collectives.last_rank.tolist() == [1] * 8
    assert only(cluster[0].advice(), "exposed-communication").share > 0.5


def test_a_comparison_finds_the_sleep_and_not_the_others_all_reduce(jobs):
    result = an.compare(jobs["usual"], jobs["late"])
    assert result.top("rank")["name"].tolist() == ["1", "0"]
    assert result.table["name"][0] == "(outside operators)"
    assert result.top("parallelism")["name"][0] == "(idle)"


def test_ranks_that_sleep_in_turn_slow_every_step(jobs):
    finding = next(jobs["turns"].advice().itertuples())
    assert (finding.rule, sorted(finding.ranks)) == ("late-arrival", [0, 1])
    assert finding.saving_us > 400_000
    assert an.compare(jobs["usual"], jobs["turns"]).verdict == "slower"
