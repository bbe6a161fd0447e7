"""A user's new virtual environment, on a machine without Node."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.kernel import running_kernel

# The Makefile's pip arguments for torch, since the build to take depends on the machine.
TORCH = os.environ.get("ASC_NOTEBOOK_TORCH", "").split()
_HIDDEN = re.compile(
    r"node|nodejs|npm|npx|yarn|corepack|jlpm|asc-notebook|(pip|i?python|jupyter).*"
)
_JUPYTER_PLACES = ("JUPYTER_PATH", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")


class Environment:
    def __init__(self, folder):
        self.prefix, self.work = folder / "venv", folder / "work"
        self.python = self.prefix / "bin" / "python"

    def attempt(self, *command, cwd=None):
        return subprocess.run(command, cwd=cwd or self.work, capture_output=True, text=True)

    def run(self, *command, cwd=None):
        outcome = self.attempt(*command, cwd=cwd)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout + outcome.stderr

    def install(self, *arguments):
        self.run("pip", "install", "--quiet", *arguments)

    def install_torch(self):
        assert TORCH, "Run these tests with `make test-install`."
        self.install(*TORCH)

    def installed(self):
        """Versions by name."""
        listing = self.attempt("pip", "list", "--format=freeze").stdout
        return dict(line.lower().replace("_", "-").split("==") for line in listing.splitlines())

    def kernel(self):
        return running_kernel(self.work, self.python)


def _link_programs(folder):
    """Node lies among the system's programs, so its folder cannot just leave PATH."""
    folder.mkdir()
    for place in filter(Path.is_dir, map(Path, os.get_exec_path())):
        for program in place.absolute().iterdir():
            if not _HIDDEN.fullmatch(program.name) and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)


@contextmanager
def new_environment(folder):
    """It is active meanwhile, so that every process started sees it and nothing of the checkout."""
    environment = Environment(folder)
    environment.work.mkdir()
    subprocess.run([sys.executable, "-m", "venv", environment.prefix], check=True)
    _link_programs(folder / "programs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{environment.python.parent}{os.pathsep}{folder / 'programs'}")
        for name in ("PYTHONPATH", "VIRTUAL_ENV"):
            patch.delenv(name, raising=False)
        for name in _JUPYTER_PLACES:
            patch.setenv(name, str(folder / "jupyter"))
        # Compiling every module takes half of an install's time.
        patch.setenv("PIP_COMPILE", "no")
        assert not shutil.which("node")
        try:
            yield environment
        finally:
            # pytest would keep gigabytes of them.
            shutil.rmtree(environment.prefix)
