"""Installing from the repository, into a new environment that has only torch."""

import os
import re
import shutil
import sys

import pytest

from tests.release.install import checks
from tests.release.install.environment import new_environment
from tests.support.requirements import ROOT


@pytest.fixture
def with_torch(tmp_path):
    with new_environment(tmp_path) as environment:
        environment.install_torch()
        yield environment


def test_a_git_url(with_torch, repository):
    torch = with_torch.installed()["torch"]
    # Older pips refuse a named requirement whose URL has no host.
    with_torch.install(f"asc_notebook[lab] @ git+file://localhost{repository}")
    assert with_torch.installed()["torch"] == torch
    checks.check_the_extension_is_enabled(with_torch)
    checks.check_a_cell_is_profiled(with_torch)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26 ends at Python 3.12")
def test_the_readmes_command_leaves_an_ascend_host_as_it_was(with_torch, repository, monkeypatch):
    def pinned():
        return {name: with_torch.installed()[name] for name in ("torch", "torch-npu", "numpy")}

    with_torch.install("ipykernel", "numpy==1.26.0", os.environ["ASC_NOTEBOOK_TORCH_NPU"])
    # There is no CANN here for torch_npu to load.
    monkeypatch.setenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    before = pinned()
    (command,) = re.findall(r"^pip install \. .*", (ROOT / "README.md").read_text(), re.MULTILINE)
    with_torch.run("sh", "-c", command, cwd=repository)
    assert pinned() == before
    checks.check_a_cell_is_profiled(with_torch)

    # As after a plain `pip install .`, and then the fix that `%npuinfo` gives.
    with_torch.install("--upgrade", "numpy", "scipy", "contourpy", "pandas", "pyarrow")
    assert pinned()["numpy"].startswith("2.")
    with_torch.install("numpy<2", "asc_notebook")
    assert pinned()["numpy"].startswith("1.26.")
    checks.check_a_cell_is_profiled(with_torch)


def test_binder(with_torch, repository):
    home = shutil.copytree(repository, with_torch.work / "home")
    with_torch.run("binder/postBuild", cwd=home)
    checks.check_the_extension_is_enabled(with_torch)
    shown = with_torch.run("python", "run.py", "quickstart.ipynb", cwd=home / "notebooks")
    assert "aten::" in shown
