import shutil
import subprocess
import sys

import pytest

from tests.support.requirements import ROOT


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    command = ["git", *identity, "-c", "commit.gpgsign=false", "-C", folder, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The checkout's files as they are now, committed anew: its own .git may be absent."""
    folder = tmp_path_factory.mktemp("repository")
    git(folder, "init", "--quiet")
    git(folder, f"--work-tree={ROOT}", "add", "--all")
    git(folder, "commit", "--quiet", "--no-verify", "--message=The checkout")
    git(folder, "checkout", "--quiet", "--", ".")
    return folder


@pytest.fixture(scope="session")
def tracked(repository):
    return set(git(repository, "ls-files", "-z").split("\0")) - {""}


@pytest.fixture(scope="session")
def distributions(repository, tmp_path_factory):
    """The sdist, and the wheel that `build` makes from it."""
    folder = tmp_path_factory.mktemp("distributions")
    used = shutil.copytree(repository, folder / "checkout")
    # What a working checkout collects must stay out.
    for litter in (".venv/x.py", ".cache/x", "labextension/node_modules/x/x.js"):
        (used / litter).parent.mkdir(parents=True, exist_ok=True)
        (used / litter).touch()
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, used], check=True)
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    return sdist, wheel
