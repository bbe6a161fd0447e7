"""A real job of two processes that talk over Gloo on loopback."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from tests.support.synthetic.timelines import only

JOB = """
import sys, time, torch, torch.distributed as dist
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
x = torch.ones(64, 64)
schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
handler = torch.profiler.tensorboard_trace_handler(folder, f"worker{rank}")
with torch.profiler.profile(schedule=schedule, on_trace_ready=handler) as profiler:
    for _ in range(4):
        time.sleep(0.3 * rank)
        dist.all_reduce(x @ x)
        profiler.step()
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_the_rank_that_sleeps_is_named(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", JOB]
    workers = [subprocess.Popen([*command, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    with ThreadPoolExecutor(1) as executor:
        cluster = an.load_cluster(tmp_path, executor)
    finding = next(cluster.advice().itertuples())
    assert (finding.rule, finding.ranks) == ("slow-rank", [1])
    assert cluster.collectives.last_rank.tolist() == [1] * 6
    assert only(cluster[0].advice(), "exposed-communication").share > 0.5
