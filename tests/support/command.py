"""The command line: in a new process, as a user runs it, or in this one."""

import subprocess
import sys
from typing import NamedTuple

import pytest

from asc_notebook.cli import main


def asc_notebook(*arguments, **options):
    command = [sys.executable, "-m", "asc_notebook", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def runner(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["asc-notebook", *map(str, arguments)])
        with pytest.raises(SystemExit) as leaving:
            main()
        return Outcome(leaving.value.code or 0, *capfd.readouterr())

    return run
