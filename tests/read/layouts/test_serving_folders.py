"""Synthetic captures, in the folders that vllm-ascend writes."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from notebooks.synthetic import write_capture
from tests.support.captures import messages

FRONT_END = "host_4700.async_llm.1772366405000000000.pt.trace.json.gz"


def worker(rank, stamp="20260301120000123"):
    return f"dp0_pp0_tp{rank}_dcp0_ep{rank}_rank{rank}_471{rank}_{stamp}_ascend_pt"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_capture(tmp_path_factory.mktemp("vllm_profile"))
    for rank in range(4):
        (folder / f"synthetic_{rank}_ascend_pt").rename(folder / worker(rank))
    shutil.copytree(folder / worker(1), folder / worker(1, "20260301110000999"))
    event = {"ph": "X", "cat": "cpu_op", "name": "aten::to", "pid": 1, "tid": 1, "ts": 5, "dur": 2}
    trace = {"schemaVersion": 1, "traceEvents": [event]}
    (folder / FRONT_END).write_bytes(gzip.compress(json.dumps(trace).encode()))
    return folder


def test_a_worker_opens_by_its_rank_at_its_newest_recording(folder):
    profile = an.load(folder, rank=1)
    assert (profile.info["rank"], profile.info["source"]) == (1, str(folder / worker(1)))
    assert "20260301110000999" in messages(profile, "warning")


def test_the_workers_are_the_ranks_and_the_front_end_is_none(folder):
    with ThreadPoolExecutor(1) as pool:
        cluster = an.load_cluster(folder, pool)
    assert cluster.ranks == [0, 1, 2, 3]
    assert FRONT_END in messages(cluster, "info")


def test_the_front_end_opens_by_its_path(folder):
    assert an.load(folder / FRONT_END).ops.name.tolist() == ["aten::to"]
