"""A torch that this process has not imported is asked in another process."""

import sys

import pytest

from asc_notebook.hardware.faults import Framework
from asc_notebook.record import torch_devices


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("class cuda:\n    device_count = lambda: 3", Framework(None, 0, 3)),
        ("import os; os._exit(7)", Framework("it crashed with status 7")),
    ],
)
def test_the_answer_comes_from_a_child_process(tmp_path, monkeypatch, source, expected):
    (tmp_path / "torch.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    assert torch_devices.ask() == expected
    assert "torch" not in sys.modules
