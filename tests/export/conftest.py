from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.command import runner
from tests.support.synthetic.awkward_names import awkward_profile


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return awkward_profile(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)


class _Threads(ThreadPoolExecutor):
    def __init__(self, workers, **options):
        super().__init__(1)

    def shutdown(self, kill_workers=False):
        super().shutdown()


@pytest.fixture(autouse=True)
def _ranks_in_this_process(monkeypatch):
    """Worker processes take seconds to start, and tests/api/cluster covers them."""
    monkeypatch.setattr("loky.ProcessPoolExecutor", _Threads)
