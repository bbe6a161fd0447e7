import pytest

from tests.support.command import runner
from tests.support.synthetic.awkward_names import awkward_profile


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return awkward_profile(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    return runner(tmp_path, monkeypatch, capfd)
