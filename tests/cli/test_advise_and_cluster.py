import json
import socket

import pandas as pd
import psutil
import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET
from tests.support.command import asc_notebook

QWEN = "qwen3-4rank-csv"


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard it still serves health checks, by default on port 8787.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            # Older workers serve theirs on every interface.
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
    ):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            sockets = process.net_connections()
            assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} <= {"127.0.0.1"}
        yield client


def test_advise_folds_small_findings_and_json_keeps_them(captures):
    text = asc_notebook("advise", captures / ALEXNET).stdout
    assert "1. Collectives wait for other ranks\n   exposed-communication · up to 102 ms" in text
    assert "PYTORCH_NPU_ALLOC_CONF" not in text
    assert "under 1% of the step: layout-conversion (TransData)," in text
    assert "Not checked: low-cache-hit:" in text
    assert "PYTORCH_NPU_ALLOC_CONF" in asc_notebook("advise", captures / ALEXNET, "--all").stdout
    findings = json.loads(asc_notebook("advise", captures / ALEXNET, "--json").stdout)
    assert findings[0]["saving_us"] == pytest.approx(101_963.2, abs=0.1)
    assert (findings[-1]["rule"], findings[-1]["start_ns"]) == ("environment", None)


def test_cluster_prints_its_advice_and_tables(captures):
    run = asc_notebook("cluster", captures / QWEN)
    assert (run.returncode, run.stderr) == (0, "")
    assert "NPU · 4 ranks · 1 step · pipeline 2 × data 2" in run.stdout
    assert "1. Pipeline stage 1 has more work than the others" in run.stdout
    assert "HCCS" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["advise", ALEXNET, "--peak-tflops", "0"], "must be a positive number"),
        (["advise", QWEN], "asc-notebook cluster"),
        (["cluster", "nowhere"], "does not exist"),
        (["cluster", QWEN, "--scheduler", ""], "the address is empty"),
        (["cluster", QWEN, "--scheduler", "nonsense://"], "No dask scheduler"),
    ],
)
def test_bad_input_is_one_message(captures, arguments, message):
    run = asc_notebook(*arguments, cwd=captures)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_a_scheduler_that_does_not_answer_is_one_message(captures):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        run = asc_notebook("cluster", captures / QWEN, "--scheduler", address)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1), run.stderr
    assert f"No dask scheduler answers at '{address}'" in run.stderr


def test_dask_gives_the_same_tables(captures, dask_client):
    local = an.load_cluster(captures / QWEN)
    remote = an.load_cluster(captures / QWEN, executor=dask_client.get_executor())
    for name in ("steps", "collectives", "links", "problems"):
        pd.testing.assert_frame_equal(getattr(remote, name), getattr(local, name))
    with pytest.raises(TypeError, match=r"client\.get_executor\(\)"):
        an.load_cluster(captures / QWEN, executor=dask_client)


def test_the_command_reads_on_a_scheduler(captures, dask_client):
    def tasks_done():
        return sum(dask_client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before, address = tasks_done(), dask_client.scheduler.address
    run = asc_notebook("cluster", QWEN, "--scheduler", address, "--json", cwd=captures)
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert result["ranks"] == [0, 1, 2, 3]
    assert [finding["rule"] for finding in result["advice"]] == ["stage-imbalance"]
    assert tasks_done() == before + 4
