"""`%npurun` on a real Gloo job, from a real kernel."""

import signal
import time

import pytest

import asc_notebook as an
from tests.support import gloo_job
from tests.support.kernel import TIMEOUT_S, running_kernel

pytestmark = pytest.mark.slow
SET_UP = "%load_ext asc_notebook\nimport asc_notebook as an"
# Rank 1 closes its connections while its error unwinds, so rank 0 is the first to report one.
HANGS_UP_FIRST = """
import psutil, socket
try:
    1 / (1 - rank)
finally:
    if rank:
        for connection in psutil.Process().net_connections():
            if connection.raddr:
                socket.socket(fileno=os.dup(connection.fd)).shutdown(socket.SHUT_RDWR)
        time.sleep(600)
"""


def started(folder):
    (folder / "train.py").write_text(gloo_job.SCRIPT)
    (folder / "temporary").mkdir()
    return running_kernel(folder, env={"TMPDIR": str(folder / "temporary")})


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npurun")
    with started(folder) as running:
        running.folder = folder
        running.ok(SET_UP)
        yield running


def steps(kernel):
    return kernel.value("_npurun.steps.groupby('rank').step.agg(list).to_dict()")


def test_a_straggler_is_named_with_its_line(kernel):
    kernel.ok("title = 'my run'")
    words = """pass "a 'b'" '${local_rank}' $title '' ';ls' --steps"""
    reply = kernel.ok(f"%npurun --nproc 2 --skip 1 --steps 3 train.py {words}")
    arguments = ["a 'b'", "${local_rank}", "my run", "", ";ls", "--steps"]
    assert sorted(reply.stdout.splitlines()) == [f"{rank} {arguments}" for rank in (0, 1)]
    assert steps(kernel) == {0: [1, 2, 3], 1: [1, 2, 3]}
    assert gloo_job.alive(kernel.folder) == []
    assert kernel.value("_npurun[1].info['rank']") == 1
    rule, ranks, lines = kernel.value(
        "_npurun.advice()[['rule', 'ranks', 'lines']].iloc[0].tolist()"
    )
    assert (rule, list(ranks)) == ("slow-rank", [1])
    place = f"train.py:{gloo_job.LATE_LINE}"
    assert place in str(lines)
    assert place in reply.displays[-1]["text/plain"]


def test_the_rank_that_raised_is_named_and_not_the_one_that_fell_before_it_could_say_so(kernel):
    kernel.ok(f"fault = {HANGS_UP_FIRST!r}")
    reply = kernel.run("%npurun --nproc 2 --skip 1 train.py $fault")
    assert reply.status == "error"
    assert "Rank 1 failed: ZeroDivisionError" in reply.stderr
    assert "Rank 0" not in reply.stderr
    assert steps(kernel) == {0: [1, 2], 1: [1, 2]}
    assert kernel.value("_npurun.problems.set_index('severity')['rank'][['error']].tolist()") == [1]
    assert gloo_job.alive(kernel.folder) == []


def test_a_killed_rank_is_missing_and_its_file_of_an_earlier_run_is_gone(kernel):
    kernel.ok("import os; os.mkdir('job')")
    kernel.ok("with an.profile(device='cpu') as old: pass")
    kernel.ok("old.profile.save('job/rank0.npuprof'); old.profile.save('job/rank2.npuprof')")
    fault = "rank or os.kill(os.getpid(), signal.SIGKILL)"
    reply = kernel.run(f"%npurun --nproc 2 --skip 1 --save job train.py '{fault}'")
    assert "Rank 0 failed: it was killed by signal SIGKILL" in reply.stderr
    assert steps(kernel) == {1: [1, 2]}
    assert repr(an.load_cluster(kernel.folder / "job")) == "<Cluster of rank 1; missing: rank 0>"
    assert gloo_job.alive(kernel.folder) == []


def test_an_interrupt_frees_ranks_that_wait_for_each_other(kernel):
    deadlock = 'print("waiting"); dist.recv(torch.ones(1), 1 - rank)'
    cell = f"%npurun --nproc 2 --skip 1 train.py '{deadlock}'"
    reply = kernel.run(cell, interrupt_on="waiting\nwaiting")
    assert [error["ename"] for error in reply.errors] == ["KeyboardInterrupt"]
    assert "failed" not in reply.stderr
    assert steps(kernel) == {0: [1, 2], 1: [1, 2]}
    assert gloo_job.alive(kernel.folder) == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no script"),
        ("absent.py", "absent.py"),
        ("-m absent", "absent"),
        ("-m train.py", "import name"),
        ("--nproc 0 train.py", "nproc"),
        ("--nproc 100000 train.py", "at most"),
        ("--nproc 2 --device npu:1 train.py", "LOCAL_RANK"),
        ("--nproc 2 --save train.py train.py", ".npuprof"),
        ("--level 7 train.py", "level"),
        ("train.py 'open", "quote"),
    ],
)
def test_a_wrong_line_starts_nothing(kernel, line, words):
    reply = kernel.run(f"%npurun {line}")
    assert (reply.status, reply.stdout, reply.traceback) == ("error", "", "")
    assert words in reply.stderr


def test_the_ranks_save_and_end_when_the_kernel_is_killed(tmp_path):
    with started(tmp_path) as doomed:
        doomed.ok(SET_UP)
        pid = doomed.value("__import__('os').getpid()")
        fault = f"rank and os.kill({pid}, {signal.SIGKILL:d}); time.sleep(600)"
        doomed.client.execute(f"%npurun --nproc 2 --skip 1 --save job.npuprof train.py '{fault}'")
        deadline = time.monotonic() + TIMEOUT_S
        while time.monotonic() < deadline and not (
            len(list(tmp_path.glob("job.npuprof/rank*"))) == 2
            and not gloo_job.alive(tmp_path)
            and not list(tmp_path.glob("temporary/asc_notebook*"))
        ):
            time.sleep(0.2)
    assert gloo_job.alive(tmp_path) == []
    assert an.load_cluster(tmp_path / "job.npuprof").steps.step.tolist() == [1, 2, 1, 2]
    assert not list(tmp_path.glob("temporary/asc_notebook*"))
