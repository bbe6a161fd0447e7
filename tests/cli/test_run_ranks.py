"""`run` with `--nproc` and `-m`, and under the user's own torchrun."""

import json
import subprocess
import sys

import pytest

import asc_notebook as an
from tests.support import gloo_job
from tests.support.command import asc_notebook, runner

MODULE = "import sys, torch\nprint(__name__, sys.argv[1:])\ntorch.ones(2).sin()\n"
SCRIPT = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)
for _ in range(3):
    dist.all_reduce(torch.ones(2))
    optimizer.step()
dist.barrier()
if dist.get_rank():
    os._exit(7)
time.sleep(600)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)


@pytest.fixture
def package(tmp_path):
    (tmp_path / "launched_project").mkdir()
    (tmp_path / "launched_project" / "train.py").write_text(MODULE)
    yield "launched_project"
    sys.modules.pop("launched_project", None)


def test_a_module_runs_as_under_python(run, package, tmp_path):
    outcome = run("run", "--save", "p.npuprof", "-o", "p.json", "-m", f"{package}.train", "-m", "x")
    assert (outcome.status, outcome.out.splitlines()[0]) == (0, "__main__ ['-m', 'x']")
    ops = an.load(tmp_path / "p.npuprof").ops
    assert ops.line[ops.name == "aten::sin"].tolist() == [3]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["-m", "launched_project"], "__main__"),
        (["-m", "launched_project.absent"], "absent"),
        (["-m", "absent"], "absent"),
        (["--nproc", "2", "--model", "gpt"], "--nproc"),
        (["--nproc", "2", "--msprof", "--", "ls"], "--nproc"),
    ],
)
def test_what_cannot_run_is_refused(run, package, words, named):
    outcome = run("run", *words)
    assert outcome.status == 2
    assert named in outcome.err
    assert "Traceback" not in outcome.err


@pytest.mark.slow
def test_the_status_is_that_of_the_rank_that_failed_first(tmp_path):
    (tmp_path / "train.py").write_text(gloo_job.SCRIPT)
    options = ("--nproc", 2, "--skip", 1, "--json", "-o", "job.csv")
    finished = asc_notebook("run", *options, "train.py", "rank and sys.exit(5)", cwd=tmp_path)
    assert finished.returncode == 5, finished.stderr
    document = json.loads(finished.stdout)
    assert [(row["rank"], row["step"]) for row in document["steps"]] == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    assert (document["problems"][0]["severity"], document["problems"][0]["rank"]) == ("error", 1)
    assert (tmp_path / "job.csv").is_file()
    assert gloo_job.alive(tmp_path) == []


@pytest.mark.slow
def test_under_torchrun_each_rank_keeps_its_own_files_even_if_the_job_breaks(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", "--nproc-per-node=2", "-m", "asc_notebook", "run"]
    options = ["--skip", "1", "--save", "job.npuprof", "--keep-raw", "raw", "-o", "report.json"]
    finished = subprocess.run(
        [*torchrun, *options, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 1
    for folder in ("job.npuprof", "raw"):
        steps = an.load_cluster(tmp_path / folder).steps
        assert steps.groupby("rank").step.agg(list).to_dict() == {0: [1, 2], 1: [1, 2]}
    reports = [json.loads((tmp_path / f"report.rank{n}.json").read_text()) for n in (0, 1)]
    assert [report["info"]["rank"] for report in reports] == [0, 1]
