import pytest

from tests.support.command import runner


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `asc-notebook` in this process, in `tmp_path`."""
    return runner(tmp_path, monkeypatch, capfd)
