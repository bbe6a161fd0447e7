"""A new user's slips on the command line."""

import pickle

import pytest

from asc_notebook.cli import running
from tests.support.synthetic.allocator import GIB, Allocator


@pytest.mark.parametrize(
    ("line", "late"),
    [
        ("train.py --save late.npuprof", "--save"),
        ("train.py --save=late.npuprof --steps 3 --nproc 2", "--save, --nproc"),
        ("-m project.train --steps 3 --save late.npuprof", "--save"),
        ("-m project --steps 3 --save late.npuprof", "--save"),
        ("--save early.npuprof train.py --save weights.pt", None),
        ("--warmup 1 train.py --skip 2", None),
        ("train.py --epochs 1 -o out --batch-size 8 --help", None),
    ],
)
def test_our_options_after_the_script_are_pointed_out(command, tmp_path, monkeypatch, line, late):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/__init__.py").write_text("1 / 0")
    for name in ("train.py", "project/train.py", "project/__main__.py"):
        (tmp_path / name).write_text("OPTIONS = '--steps', '--save-every'")
    ran = []
    monkeypatch.setattr(running, "record_script", lambda script, *_: ran.append(script))
    status, _, error = command("run", *line.split())
    assert status == 0 and line.endswith(" ".join([ran[0].name, *ran[0].arguments]))
    assert [f" {late}, " in said for said in error.splitlines()] == ([True] if late else [])


@pytest.mark.parametrize(
    ("line", "form"),
    [
        ("compare a b", "compare --baseline A --current B"),
        ("compare --baseline a b", "compare --baseline A --current B"),
        ("what-if a", "what-if PATH --speedup 2"),
        ("summary", "summary [OPTIONS] PATH"),
    ],
)
def test_what_is_missing_comes_with_the_right_form(command, line, form):
    status, _, error = command(*line.split())
    assert status == 2 and f"asc-notebook {form}" in error and error.count("\n") == 1


def test_a_folder_without_a_capture_lists_the_files_that_open_by_name(command, tmp_path):
    (tmp_path / "inner").mkdir()
    (allocator := Allocator(GIB)).allocate(2**24)
    snapshot = allocator.dump(tmp_path / "inner")
    (tmp_path / "labels.pkl").write_bytes(pickle.dumps([1, 2]))
    (tmp_path / "empty.pkl").touch()
    (tmp_path / "before.npuprof").touch()
    status, _, error = command("summary", ".")
    assert status == 2 and f"inner/{snapshot.name}" in error and "before.npuprof" in error
    assert "labels.pkl" not in error and "empty.pkl" not in error
