"""A real job of two processes over Gloo, recorded without and then with a straggler."""

import os
import subprocess
import sys

import pytest

import asc_notebook as an
from tests.support.synthetic.lockstep import loaded

JOB = """
import sys, time, torch, torch.distributed as dist
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
x = torch.ones(64, 64)
for name, pause in (("before", 0), ("after", 0.5)):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
    handler = torch.profiler.tensorboard_trace_handler(f"{folder}/{name}", f"worker{rank}")
    with torch.profiler.profile(schedule=schedule, on_trace_ready=handler) as profiler:
        for _ in range(4):
            time.sleep(pause * rank)
            dist.all_reduce(x @ x)
            profiler.step()
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.slow
def test_the_sleep_is_found_on_its_rank_and_not_in_the_others_all_reduce(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", JOB]
    workers = [subprocess.Popen([*command, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    result = an.compare(loaded(tmp_path / "before"), loaded(tmp_path / "after"))
    assert result.top("rank")["name"].tolist() == ["1", "0"]
    assert result.table["name"][0] == "(outside operators)"
    assert result.top("parallelism")["name"][0] == "(idle)"
