"""Runs the user's program: a script in this process, or any command under msprof."""

import runpy
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from asc_notebook.hardware.installation import find_msprof
from asc_notebook.record.options import OptionError
from asc_notebook.record.places.sources import OwnFiles
from asc_notebook.tables.errors import RecordingError


def check_script(script: str) -> None:
    path = Path(script)
    if not path.is_file():
        hint = " Leave `python` out." if path.name.startswith("python") else ""
        raise OptionError(f"There is no script {script}.{hint} Other programs need --msprof")
    try:
        compile(path.read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, OSError) as error:
        raise OptionError(f"{script} cannot be run as Python: {error}") from None


def run_script(script: str, arguments: Sequence[str]) -> None:
    """As `python script arguments` would. Leaving with status 0 is not an error."""
    path = Path(script).absolute()
    before = sys.argv, sys.path[:]
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise
    finally:
        sys.argv, sys.path[:] = before


def users_frames(error: BaseException, script: Path | None = None) -> TracebackType | None:
    """The traceback from where it enters the user's code. None if it never does."""
    frames, is_own = error.__traceback__, OwnFiles(())
    if script:
        is_own[str(script)] = True
    while frames and not is_own[frames.tb_frame.f_code.co_filename]:
        frames = frames.tb_next
    return frames


def msprof_command(command: Sequence[str]) -> list[str]:
    """Raises before anything runs if msprof or the program is missing."""
    msprof = find_msprof()
    if not msprof:
        raise RecordingError(
            "msprof was not found. It comes with the CANN toolkit: source its set_env.sh first."
        )
    if not command[0].startswith("-") and not shutil.which(command[0]):
        raise OptionError(f"{command[0]} is not a program that can be run")
    return [msprof, *command]


def run_under_msprof(command: Sequence[str], folder: Path) -> int:
    """Return msprof's exit status. It and the program print to standard error."""
    msprof, *rest = command
    try:
        run = subprocess.run([msprof, f"--output={folder}", *rest], stdout=2, check=False)
    except OSError as error:
        raise RecordingError(f"{msprof} cannot be run: {error.strerror}.") from None
    # As a shell reports a signal.
    return run.returncode if run.returncode >= 0 else 128 - run.returncode
