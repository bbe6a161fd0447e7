"""`an.run`. tests/magics/test_npurun.py has the jobs of several ranks."""

import re
import sys

import psutil
import pytest

import asc_notebook as an
from asc_notebook.record.launch.environment import environment_for

# The second lock never returns and ignores signals, as a wait for a device's collective does.
STUCK = """\
import ctypes, os, signal, sys, threading, torch
import asc_notebook as an
print(sys.argv[1:])
for _ in range(3):
    torch.ones(2).sin()
    an.step()
mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
lock(mutex)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGTERM)).start()
lock(mutex)
"""
OWN_GROUP = """\
import os, torch.distributed
torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:0", rank=0, world_size=1)
torch.ones(2).sin()
os._exit(0)
"""


@pytest.mark.slow
def test_a_process_that_is_stuck_for_good_keeps_its_finished_steps(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "stuck.py").write_text(STUCK)
    # A file of the user's must not shadow what the launcher imports.
    (tmp_path / "psutil.py").write_text("raise SystemExit('shadowed')")
    with pytest.raises(an.RecordingError, match="Rank 0") as raised:
        an.run("-m", "stuck", 1.5, tmp_path, steps=2)
    assert capfd.readouterr().out == f"{['1.5', str(tmp_path)]}\n"
    profile = an.load(re.search(r"load\('(.*)'\)", str(raised.value))[1])
    assert profile.steps.step.tolist() == [0, 1]
    assert profile.ops.line[profile.ops.name == "aten::sin"].tolist() == [5, 5]


@pytest.mark.slow
def test_one_process_gives_a_profile_and_may_start_its_own_group(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    (tmp_path / "own.py").write_text(OWN_GROUP)
    profile = an.run(tmp_path / "own.py", shapes=False)
    assert profile.ops.line[profile.ops.name == "aten::sin"].tolist() == [3]
    assert (profile.info["rank"], profile.info["options"]["shapes"]) == (None, False)
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "keywords", "named"),
    [
        ([["--epochs", "1"]], {}, "list"),
        (["a\0"], {}, "null"),
        ([], {"nproc": "2"}, "nproc"),
        ([], {"step": 2}, "step"),
        ([], {"steps": "many"}, "steps"),
        ([], {"warmup": 1, "skip": 1}, "warmup"),
    ],
)
def test_wrong_arguments_are_refused(arguments, keywords, named):
    with pytest.raises(ValueError, match=named):
        an.run(__file__, *arguments, **keywords)


@pytest.mark.parametrize("first", [None, "2"])
def test_the_queue_is_as_it_was_when_the_kernel_started(monkeypatch, first):
    monkeypatch.setitem(sys.modules, "torch_npu", object())
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    monkeypatch.setattr(psutil.Process, "environ", lambda _: {"TASK_QUEUE_ENABLE": first})
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "0")
    assert environment_for(1).get("TASK_QUEUE_ENABLE") == first
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "1")
    assert environment_for(1)["TASK_QUEUE_ENABLE"] == "1"
