"""The command line without a new process, which would import torch again for every case."""

import sys
from typing import NamedTuple

import pytest

from asc_notebook.cli import main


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
