"""A new user's slips in a magic's line. The shell is in this process, and nothing is recorded."""

import builtins
import sys
import traceback
from pathlib import Path

import pytest
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import asc_notebook as an
from asc_notebook.api.recording.launching import LaunchedScript
from asc_notebook.magics.cell import Cell
from asc_notebook.magics.npubench import BenchMagics
from asc_notebook.magics.npuprof import ProfileMagics
from asc_notebook.magics.npurun import RunMagics
from asc_notebook.magics.probes import ProbeMagics
from asc_notebook.magics.slips import misplaced, plain_syntax_errors

MAGICS = ["npuprof", "npumem", "npucheck"]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A shell puts its own in place.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for name in ("__IPYTHON__", "display"):
        monkeypatch.setattr(builtins, name, None, raising=False)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    shell.register_magics(ProfileMagics, ProbeMagics, BenchMagics, RunMagics)
    return shell


def files_shown(error):
    # Python 3.10 keeps the frame that raises the error again.
    frames = traceback.extract_tb(error.__traceback__)
    return [f.filename for f in frames if sys.version_info >= (3, 11) or f.name != "call"]


def is_ours(file):
    return Path(an.__file__).parent in Path(file).parents


@pytest.mark.parametrize("magic", MAGICS)
def test_a_late_option_or_a_name_is_refused(shell, magic):
    for line, said in {
        "model(x) --device cpu": "before the code, and --device",
        "model(x) --device=cpu": "before the code, and --device",
        "model(x) -q": "before the code, and -q",
        "p2 model(x)": "cell form .* p2",
        "-q p2 model(x) --device cpu": "cell form .* p2",
    }.items():
        with pytest.raises(UsageError, match=said):
            shell.run_line_magic(magic, line)


@pytest.mark.parametrize(
    "code",
    [
        "x --repeat",
        "q = 1; x -q",
        "f(' -q ')",
        "f(x)  # -q",
        "%run train.py --repeat 5",
        "del x",
        "if x",
        "print 'a'",
        "f(x, ' --repeat 5'",
    ],
)
def test_other_code_is_left_to_python(code):
    as_python = TransformerManager().transform_cell
    assert misplaced(code, ["-q", "--repeat"], ["repeat"], as_python) is None


def test_a_syntax_error_has_none_of_our_frames(shell):
    calls = [(shell.run_line_magic, magic, "model(x") for magic in MAGICS]
    calls += [(shell.run_cell_magic, magic, "", "y = = 2") for magic in (*MAGICS, "npubench")]
    for run, *arguments in calls:
        with pytest.raises(SyntaxError) as raised:
            run(*arguments)
        assert not any(map(is_ours, files_shown(raised.value)))


def test_one_that_comes_as_the_code_runs_keeps_the_users_frames(shell):
    cell = Cell(shell, "eval('1 +')", None, None)
    with pytest.raises(SyntaxError) as raised:
        plain_syntax_errors(cell.run)()
    assert files_shown(raised.value) == [__file__, cell.statements[0].co_filename]


@pytest.mark.parametrize(
    ("line", "is_late"),
    [("train.py --nproc 2", True), ("--nproc=1 train.py --nproc 2", False), ("train.py -q", False)],
)
def test_npurun_points_out_an_option_after_the_script(shell, monkeypatch, capsys, line, is_late):
    Path("train.py").touch()
    monkeypatch.setattr(LaunchedScript, "run", lambda launched: None)
    shell.run_line_magic("npurun", line)
    assert ["--nproc" in said for said in capsys.readouterr().err.splitlines()] == [True] * is_late


def test_npurun_suggests_the_script_and_no_option_that_it_lacks(shell):
    Path("train.py").touch()
    for name, said in {
        "trian.py": "is train.py",
        "train": "is train.py",
        "other.py": "current folder",
        "./infer": "asc-notebook run --msprof",
    }.items():
        with pytest.raises(UsageError, match=said):
            shell.run_line_magic("npurun", name)
