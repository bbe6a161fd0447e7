"""Our own errors show as a message, and all others with their traceback."""

import ast
import builtins
import pickle

import pytest

import asc_notebook as an
from asc_notebook.common.errors import RawCaptureError, WrongDeviceError
from tests.support.sources import modules
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers.ascend import torch_npu_text

# These are caught inside the package, or tell of a bug.
INTERNAL = (
    # The package's `__getattr__` words its error as Python does.
    "asc_notebook",
    "cli.commands.cluster",
    "probe.memory.holders.autograd",
    "tables.digest",
    "tables.job_digest",
)
REFUSED = {
    "an.load('job')": "CaptureError",
    "an.load(3)": "ArgumentError",
    "an.profile().profile": "RecordingError",
    "an.Limits(nesting=0)": "ValueError",
    "prof.top(by='colour')": "ValueError",
    "prof.select(step=99)": "ValueError",
    "prof.flamegraph(time='wall')": "ValueError",
    "an.load_cluster('job')[9]": "KeyError",
    "an.compare_layers(1, 2)": "TypeError",
    "prof.export('mine.csv')": "FileExistsError",
    "prof.export('nowhere/report.html')": "FileNotFoundError",
}


@pytest.fixture(scope="module")
def notebook(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusals")
    for rank in (0, 1):
        torch_npu_text(folder / "job", paper_job(rank))
    (folder / "mine.csv").write_text("my,own,work")
    kernel.ok(f"import os\nos.chdir({str(folder)!r})\nprof = an.load('job', rank=0)")
    return kernel


@pytest.mark.parametrize("code", REFUSED)
def test_a_refusal_is_its_message_and_its_place(notebook, code):
    reply = notebook.run(f"pass\n{code}")
    message, place = reply.traceback.splitlines()
    assert (reply.status, reply.errors[0]["ename"]) == ("error", REFUSED[code])
    assert message.startswith(f"{REFUSED[code].replace('Argument', 'Value')}: ")
    assert message.partition(": ")[2][0] not in "'\""
    assert place == f"(Cell In[{reply.count}], line 2)"


def test_so_is_one_in_the_code_of_a_magic(notebook):
    reply = notebook.run("%%npuprof -q\ntrain()\nan.load('job')")
    assert reply.traceback.splitlines()[1:] == [f"(Cell In[{reply.count}], line 3)"]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("an.compare_layers(model, model, torch.ones(3, 3))", "mat1 and mat2"),
        ("try:\n    1 / 0\nfinally:\n    an.load(3)", "ZeroDivisionError"),
        ("try:\n    an.load('job')\nexcept an.CaptureError:\n    int('x')", "invalid literal"),
        ("broken = an.load('job', rank=0)\nbroken._data.info.clear()\nbroken.advice()", "KeyError"),
    ],
    ids=["the user's model", "the user's error first", "the user's error after", "a bug"],
)
def test_other_errors_keep_their_traceback(notebook, code, shown):
    traceback = notebook.run(code).traceback
    assert "Traceback (most recent call last)" in traceback
    assert shown in traceback


def test_a_refusal_keeps_its_type_and_crosses_processes():
    with pytest.raises(ValueError) as raised:
        an.Limits(nesting=0)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert type(copy) is ValueError
    assert "nesting must be" in copy._render_traceback_()[0]


@pytest.mark.parametrize("kind", [RawCaptureError, WrongDeviceError])
def test_an_error_is_shown_by_a_name_that_users_can_catch(kind):
    assert "mCaptureError\x1b" in kind("Text.")._render_traceback_()[0]


@pytest.mark.parametrize("name", ["summary.json", "table.csv"])
def test_our_own_export_is_refused_with_the_public_class(tmp_path, name):
    an.load(torch_npu_text(tmp_path / "run", paper_job())).export(tmp_path / name)
    with pytest.raises(an.CaptureError, match="exported") as raised:
        an.load(tmp_path / name)
    assert type(raised.value) is an.CaptureError


def is_worded_builtin(node):
    if not (isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call) and node.exc.args):
        return False
    kind = getattr(builtins, ast.unparse(node.exc.func), None)
    return isinstance(kind, type) and issubclass(kind, Exception)


def test_every_worded_error_of_python_is_marked_as_a_refusal():
    unmarked = [
        name.removeprefix("asc_notebook.")
        for name, tree in modules().items()
        for _ in filter(is_worded_builtin, ast.walk(tree))
    ]
    # The reader of a saved profile turns its one into a CaptureError.
    assert sorted(unmarked) == sorted([*INTERNAL, "store.npuprof"])
