import pytest

from asc_notebook.hardware import installation
from tests.hardware.machine import StandInSmi

_VARIABLES = (
    *("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_RT_VISIBLE_DEVICES"),
    *("ASCEND_LAUNCH_BLOCKING", "PROFILING_MODE", "PROFILER_SAMPLECONFIG"),
)


@pytest.fixture
def smi(tmp_path, monkeypatch):
    """A machine that has npu-smi, and otherwise only what a test puts under `tmp_path`."""
    stand_in = StandInSmi(tmp_path)
    monkeypatch.setenv("PATH", stand_in.path)
    monkeypatch.setattr(installation, "ROOT", tmp_path / "Ascend")
    monkeypatch.setattr(installation, "DEVICE_FOLDER", tmp_path / "dev")
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return stand_in
