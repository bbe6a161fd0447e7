"""Installing from the repository, into a new environment that has only torch."""

import shutil

import pytest

from tests.release.install import checks
from tests.release.install.environment import new_environment


@pytest.fixture
def with_torch(tmp_path):
    with new_environment(tmp_path) as environment:
        environment.install_torch()
        yield environment


def test_a_git_url(with_torch, repository):
    torch = with_torch.installed()["torch"]
    with_torch.install(f"git+{repository.as_uri()}")
    assert with_torch.installed()["torch"] == torch
    checks.check_the_extension_is_enabled(with_torch)
    checks.check_a_cell_is_profiled(with_torch)


def test_binder(with_torch, repository):
    home = shutil.copytree(repository, with_torch.work / "home")
    with_torch.run("binder/postBuild", cwd=home)
    checks.check_the_extension_is_enabled(with_torch)
    shown = with_torch.run("python", "run.py", "quickstart.ipynb", cwd=home / "notebooks")
    assert "aten::" in shown
